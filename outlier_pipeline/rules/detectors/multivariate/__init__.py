"""The multivariate detectors, their models and their shared code.

Throughout, `points` is a matrix with one row per scaled feature and one column per data row.
"""
