"""The audit note that names the columns that contribute most to a flag."""

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices, format_canonical
from outlier_pipeline.core.formatting import format_number, quote_text
from outlier_pipeline.rules.detectors.multivariate.encoding import FrequencyEncoder, get_text_values
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.univariate.fences import build_masked_text

_MAX_COLUMNS = 3
_MIN_RELATIVE_CONTRIBUTION = 0.15
_MAX_TEXT_LENGTH = 60


def sum_by_column(features: FeatureEncoder, per_feature: Floats) -> Floats:
    totals = np.zeros((len(features.columns), per_feature.shape[1]))
    for column_index, feature_values in zip(features.column_indices, per_feature, strict=True):
        totals[column_index] += feature_values
    return totals


def rank_contributing_columns(contributions: Floats) -> Indices:
    """Return each point's column indices by descending `contributions`, padded with -1."""
    column_indices = np.argsort(-contributions, axis=0, kind="stable")[:_MAX_COLUMNS]
    top_contributions = np.take_along_axis(contributions, column_indices, axis=0)
    is_negligible = top_contributions[1:] <= _MIN_RELATIVE_CONTRIBUTION * top_contributions[0]
    column_indices[1:][is_negligible] = -1
    return column_indices


def format_explanations(
    features: FeatureEncoder, rows: Indices, column_indices: Indices
) -> pl.Series:
    """Format one note per row, such as `weight is 100 (usually 165); height is 72 (usually 68)`."""
    clauses = pl.repeat(None, column_indices.size, dtype=pl.String, eager=True)
    for column_index in np.unique(column_indices[column_indices >= 0]):
        cells = np.flatnonzero(column_indices == column_index)
        clauses.scatter(cells, _format_clauses(features, column_index, rows[cells % len(rows)]))
    ranks = {
        str(rank): clauses.slice(rank * len(rows), len(rows)) for rank in range(len(column_indices))
    }
    joined = pl.concat_str(pl.all(), separator="; ", ignore_nulls=True)
    return pl.DataFrame(ranks).select(joined).to_series()


def _format_clauses(features: FeatureEncoder, column_index: int, rows: Indices) -> pl.Series:
    column, encoding = features.columns[column_index], features.encodings[column_index]
    if isinstance(encoding, FrequencyEncoder):
        values = '"' + get_text_values(column, rows).str.head(_MAX_TEXT_LENGTH) + '"'
        expected = quote_text(next(iter(encoding.counts), ""))
    else:
        values = format_canonical(column.numbers[rows], column.column_type)
        median = features.column_medians[[column_index]]
        if column.column_type.kind == "number":
            expected = format_number(median[0])
        else:
            expected = format_canonical(median, column.column_type)[0]
    # A value that equals the expected one contributes through its relation to the other columns.
    suffixes = build_masked_text((values == expected).to_numpy(), " (as usual)")
    return f"{column.name} is " + values + suffixes.fill_null(f" (usually {expected})")
