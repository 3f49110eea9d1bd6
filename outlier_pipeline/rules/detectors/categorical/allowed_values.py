from collections.abc import Mapping
from typing import Self

import polars as pl
from pydantic import Field, PrivateAttr, model_validator

from outlier_pipeline.core.keys import match_keys, normalize_keys
from outlier_pipeline.core.options import OptionError, TextList
from outlier_pipeline.rules.context import ReferenceColumn, RunContext
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.categorical.distinct import find_rows, list_distinct_values
from outlier_pipeline.rules.detectors.categorical.neighbors import find_neighbors, fold_text
from outlier_pipeline.rules.detectors.tags import DetectorTags

# In a shorter value, one different character is no sign of a typo.
_MIN_NEIGHBOR_LENGTH = 3


class AllowedValues(Detector):
    """Flags values that are not among `values`, or not in a column of a reference table.

    Values are compared as keys are, so 007 is not 7. The note gives a close allowed value.
    """

    names = ("allowed_values",)
    tags = DetectorTags(
        kinds=("text",), category="constraint", requires_fit=False, accepts_unfiltered_rows=True
    )

    values: TextList = Field((), description="The allowed values.")
    values_from: ReferenceColumn | None = Field(
        None, description="A file and its column of allowed values."
    )
    _reference_values: pl.Series | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if bool(self.values) == bool(self.values_from):
            raise OptionError("detector", "allowed_values needs either values or values_from")
        return self

    def get_references(self) -> Mapping[str, ReferenceColumn]:
        return {"values_from": self.values_from} if self.values_from else {}

    def bind(self, context: RunContext) -> Self:
        bound = self.model_copy()
        bound._reference_values = context.reference_values.get("values_from")
        return bound

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        allowed = self._reference_values if self.values_from else pl.Series(self.values)
        assert allowed is not None, "values_from was not read"
        allowed = normalize_keys(allowed).drop_nulls()
        distinct = list_distinct_values(sample)
        rejected = distinct.filter(~match_keys(distinct, allowed))
        rows, entries = find_rows(
            sample, pl.DataFrame({"value": rejected, "note": _describe_nearest(rejected, allowed)})
        )
        return Detections(rows, note=entries["note"])


def _describe_nearest(rejected: pl.Series, allowed: pl.Series) -> pl.Series:
    """Name for each rejected value an allowed one that is equal when folded, or one edit away."""
    if rejected.is_empty():
        return rejected
    queries, choices = fold_text(rejected), fold_text(allowed)
    equal = (
        queries.to_frame("text")
        .with_row_index("query")
        .join(
            choices.to_frame("text").with_row_index("choice"),
            on="text",
            maintain_order="left_right",
        )
    )
    neighbors = find_neighbors(queries, choices)
    neighbors = neighbors.filter(
        choices.gather(neighbors["choice"]).str.len_chars() >= _MIN_NEIGHBOR_LENGTH
    )
    pairs = (
        pl.concat([equal.select("query", "choice"), neighbors])
        .unique("query", keep="first")
        .sort("query")
    )
    notes = 'the nearest allowed value is "' + allowed.gather(pairs["choice"]) + '"'
    return rejected.clear(len(rejected)).scatter(pairs["query"], notes)
