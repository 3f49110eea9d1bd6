"""Detectors for text and categories. They work on distinct values, not on rows."""
