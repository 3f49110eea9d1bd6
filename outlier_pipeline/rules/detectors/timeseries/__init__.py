"""Detectors for ordered series."""
