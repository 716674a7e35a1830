"""Trace in, typed findings out. Nothing here prints."""
