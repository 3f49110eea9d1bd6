"""Conditions and derived columns: row-wise Polars SQL, corrected where it is silently wrong."""

from outlier_pipeline.rules.sql.expression import Expression, Sql

__all__ = ["Expression", "Sql"]
