"""Resolves an input to its files and opens them as one table."""
