"""Gets a trace: launches the target, resolves names, reads the format."""
