"""Centered windows over ordered series, and their medians and MADs."""
