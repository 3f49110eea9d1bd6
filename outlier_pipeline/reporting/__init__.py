"""Checks, advice, the run summary and its renderers."""
