"""The plan, and the patches that carry it out."""
