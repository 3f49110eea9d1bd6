"""A drawn chart, and the captions and markers that all kinds of chart share."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from outlier_pipeline.reporting.renderers.html.axis_scale import AxisScale
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest


@dataclass(frozen=True)
class Chart:
    title: str
    image_url: str
    legend_keys: Sequence[str]
    """Each has a `key-` class in report.css."""
    captions: Sequence[str]


def list_captions(
    digest: StepDigest | None, *scales: AxisScale, is_truncated: bool = False
) -> list[str]:
    """Return the captions for `scales`. `digest` is None for a chart that uses no sample."""
    is_sampled = digest and max(digest.passed_sample.weight, digest.flagged_sample.weight) > 1
    captions = {
        "Logarithmic scale.": any(scale.is_logarithmic for scale in scales),
        "The shaded margin compresses extreme values.": any(s.has_overflow_margin for s in scales),
        "Axis times are in UTC.": any(scale.column_type.time_zone for scale in scales),
        "Sampled; the most severe rows are included.": is_sampled or is_truncated,
    }
    return [caption for caption, applies in captions.items() if applies]


def get_marker_rows(digest: StepDigest) -> pl.DataFrame:
    """Return the sampled and the most severe flagged rows, which are drawn as points."""
    rows = pl.concat([digest.flagged_sample.frame, digest.top_flagged_sample.frame], how="diagonal")
    # On a cluster, rows of different files can have the same index.
    return rows.unique(rows.drop("rank").columns, maintain_order=True)
