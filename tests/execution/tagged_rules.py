"""Minimal detectors and actions for the tag combinations. Cluster workers import this module."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import SetCells
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionTags
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags

REPAIR_OUTPUTS = frozenset({"expected", "repair"})


class Lowercase(Detector):
    """Text edit: expects upper case, and is certain only of values without a digit."""

    names = ("test_lowercase",)
    tags = DetectorTags(kinds=("text",), outputs=REPAIR_OUTPUTS, requires_fit=False)

    def detect(self, fit, sample: Sample, *, score_all=False):
        text = sample.columns[0].to_text().cast(pl.String)
        rows = np.flatnonzero((text != text.str.to_uppercase()).to_numpy())
        expected = text.gather(rows).str.to_uppercase()
        is_certain = ~expected.str.contains(r"\d").to_numpy()
        return Detections(rows, expected=expected, repairable_mask=is_certain)


class FarCell(Detector):
    """Joint cell edit: flags each cell that is over 100 from its column's fitted median."""

    names = ("test_far_cell",)
    tags = DetectorTags(
        column_mode="joint", outputs=REPAIR_OUTPUTS | {"score"}, missing_policy="include"
    )

    def fit(self, sample: Sample):
        medians = np.array([np.nanmedian(column.numbers) for column in sample.columns])
        return Fit(pl.DataFrame({"count": [sample.row_count]}), [{"medians": medians}])

    def detect(self, fit, sample: Sample, *, score_all=False):
        medians = fit.arrays[0]["medians"]
        scores = np.column_stack([column.numbers for column in sample.columns]) - medians
        rows, columns = np.nonzero(np.abs(scores) > 100)
        return Detections(
            rows,
            score=scores[rows, columns],
            column_indices=columns,
            expected=np.round(medians[columns]),
            repairable_mask=np.ones(len(rows), dtype=bool),
            all_scores=scores if score_all else None,
        )


class Unlisted(Detector):
    """Fitted arrays on one column: flags the values that its group has fewer than 3 times."""

    names = ("test_unlisted",)

    def fit(self, sample: Sample):
        arrays = []
        for group in range(sample.group_count):
            values, counts = np.unique(
                sample.values[sample.group_indices == group], return_counts=True
            )
            arrays.append({"common": values[counts >= 3]})
        return Fit(pl.DataFrame({"count": sample.group_sizes}), arrays)

    def detect(self, fit, sample: Sample, *, score_all=False):
        pairs = zip(sample.values, sample.group_indices, strict=True)
        return Detections(np.flatnonzero([x not in fit.arrays[g]["common"] for x, g in pairs]))


def iter_predecessors(sample: Sample):
    """Yield each row with the one before it in its group's order, if there is one."""
    order = np.lexsort([sample.auxiliary_columns["order_by"].numbers, sample.group_indices])
    for previous, row in pairwise(order):
        if sample.group_indices[previous] == sample.group_indices[row]:
            yield row, previous


class Decrease(Detector):
    """Ordered group without a fit: flags a value below its predecessor."""

    names = ("test_decrease",)
    tags = DetectorTags(row_context="ordered_group", requires_fit=False)

    def detect(self, fit, sample: Sample, *, score_all=False):
        rows = [
            row
            for row, before in iter_predecessors(sample)
            if sample.values[row] < sample.values[before]
        ]
        return Detections(np.array(sorted(rows), dtype=np.intp))


class Repeated(Detector):
    """Table-wide context: flags a row whose values an earlier row has."""

    names = ("test_repeated",)
    tags = DetectorTags(
        kinds=("text",),
        column_mode="joint",
        granularity="row",
        row_context="equal_values",
        requires_fit=False,
    )

    def detect(self, fit, sample: Sample, *, score_all=False):
        first_rows = {}
        cells = zip(*(column.to_text() for column in sample.columns), strict=True)
        firsts = np.array([first_rows.setdefault(key, row) for row, key in enumerate(cells)])
        rows = np.flatnonzero(firsts != np.arange(sample.row_count))
        return Detections(rows, note=sample.describe_rows(firsts[rows]))


class WriteExpected(Action):
    """Writes the expected value where the detector is certain of it."""

    name = "test_write_expected"
    tags = ActionTags(effect="set_cells", required_outputs=REPAIR_OUTPUTS)

    def apply(self, flags: ActionInput):
        if not len(flags.detections.flagged_rows):
            return []
        certain = flags.detections.filter_rows(flags.detections.repairable_mask)
        return [SetCells(flags.column.name, certain.flagged_rows, certain.expected, self.name)]


class CopyPrevious(Action):
    """Row context in an action: writes the predecessor's value."""

    name = "test_copy_previous"
    tags = ActionTags(effect="set_cells", kinds=("number",))

    def get_row_context(self):
        return "ordered_group"

    def compute_fill_values(self, sample: Sample, detections: Detections, fit, tags):
        previous = dict(iter_predecessors(sample))
        return replace(
            detections,
            fill_values=sample.values[[previous[row] for row in detections.flagged_rows]],
        )

    def apply(self, flags: ActionInput):
        detections = flags.detections
        if not len(detections.flagged_rows):
            return []
        return [
            SetCells(flags.column.name, detections.flagged_rows, detections.fill_values, self.name)
        ]


DETECTORS = {cls.names[0]: cls for cls in (Lowercase, FarCell, Unlisted, Decrease, Repeated)}
ACTIONS = {cls.name: cls for cls in (WriteExpected, CopyPrevious)}
