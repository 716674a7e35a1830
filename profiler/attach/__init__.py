"""Traces a process that is already running, with uprobes and eBPF."""
