"""Detectors that test values against fixed constraints."""
