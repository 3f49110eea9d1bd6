"""Detectors, actions, and the statistics and SQL expressions that they use."""
