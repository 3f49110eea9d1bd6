from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.core.sampling import compute_sampling_level, sample_row_indices
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags

_PROBE_ROWS = 10_000


class Duplicate(Detector):
    """Flags rows that repeat another row's values in `columns`.

    Values are compared as keys are. A row with no value in any of the columns is never flagged.
    """

    names = ("duplicate",)
    tags = DetectorTags(
        kinds=("text",),
        column_mode="joint",
        granularity="row",
        row_context="equal_values",
        category="constraint",
        missing_policy="include",
        requires_fit=False,
    )

    keep: Literal["first", "last", "none"] = Field(
        "first", description="The row of each set that is not flagged, in the order of order_by."
    )

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        rows = _find_candidates(sample)
        cells = _gather_keys(sample, rows)
        has_value = pl.any_horizontal(pl.col(cells.columns).is_not_null())
        if sample.group_indices is not None:
            cells = cells.with_columns(group=pl.Series(sample.group_indices[rows]))
        keys = cells.columns
        cells = cells.with_columns(row=pl.Series(rows))
        if (order := sample.auxiliary_columns.get("order_by")) is not None:
            times = (
                order.to_text().cast(pl.String) if order.values is None else pl.Series(order.values)
            )
            cells = cells.with_columns(time=times.gather(rows)).sort("time", maintain_order=True)
        retained = pl.col("row").last() if self.keep == "last" else pl.col("row").first()
        sets = cells.filter(has_value).group_by(keys).agg("row", retained=retained, count=pl.len())
        repeats = (
            sets.filter(pl.col("count") > 1)
            .select("row", "retained", "count")
            .explode("row")
            .sort("row")
        )
        if self.keep == "none":
            notes = "one of " + repeats["count"].cast(pl.String) + " equal rows"
        else:
            assert sample.describe_rows is not None
            repeats = repeats.filter(pl.col("row") != pl.col("retained"))
            notes = "duplicate of " + sample.describe_rows(repeats["retained"].to_numpy())
        return Detections(repeats["row"].to_numpy(), note=notes)


def _find_candidates(sample: Sample) -> Indices:
    """Return the rows whose hash is not unique, which include every duplicate.

    The column with the most distinct values is hashed alone first. If it is an identifier or a
    timestamp, few rows remain for the other columns.
    """
    row_count = len(sample.columns[0])
    probe_rows = sample_row_indices(0, row_count, compute_sampling_level(row_count, _PROBE_ROWS))
    most_distinct = max(
        sample.columns, key=lambda column: column.gather_text(probe_rows).n_unique()
    )
    rows = _find_repeated_hashes(pl.DataFrame(normalize_keys(most_distinct.to_text())))
    if len(sample.columns) == 1:
        return rows
    return rows[_find_repeated_hashes(_gather_keys(sample, rows))]


def _gather_keys(sample: Sample, rows: Indices) -> pl.DataFrame:
    return pl.DataFrame(
        {
            str(index): normalize_keys(column.gather_text(rows))
            for index, column in enumerate(sample.columns)
        }
    )


def _find_repeated_hashes(keys: pl.DataFrame) -> Indices:
    hashes = keys.hash_rows().to_numpy()
    ordered = np.sort(hashes)
    repeated = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    return pl.Series(hashes).is_in(repeated.implode()).arg_true().to_numpy().astype(np.intp)
