"""Exact and robust statistics of grouped samples."""
