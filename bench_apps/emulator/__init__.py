"""A stand-in for the SGX SDK, for machines without it."""
