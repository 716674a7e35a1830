"""Measures this machine into a platform."""
