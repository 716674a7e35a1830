"""Wires switchless calls into a project's build."""
