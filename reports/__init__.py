"""Renders findings. Nothing here computes."""
