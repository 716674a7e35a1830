"""A profiler and auto-tuner for Intel SGX applications."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "Analysis",
    "BundleFinding",
    "CallFinding",
    "Disagreement",
    "Finding",
    "Platform",
    "SgxtuneError",
    "analyze",
    "load",
    "load_chunks",
]

if TYPE_CHECKING:
    from sgxtune.api import (
        Analysis,
        BundleFinding,
        CallFinding,
        Disagreement,
        Finding,
        Platform,
        SgxtuneError,
        analyze,
        load,
        load_chunks,
    )
else:

    def __getattr__(name: str) -> object:
        """The API needs numpy, which `sgxtune --help` must not wait for."""
        if name not in __all__:
            raise AttributeError(f"module 'sgxtune' has no attribute '{name}'")
        return getattr(importlib.import_module("sgxtune.api"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
