"""Detectors that fit statistical bounds to one column."""
