"""A profiler and auto-tuner for Intel SGX applications."""

__version__ = "0.1.0"
