"""A stand-in for the SGX SDK, for machines without it."""

from sgxtune.bench_apps.emulator.installer import install

__all__ = ["install"]
