"""Detectors, which flag cells or rows and never modify data."""
