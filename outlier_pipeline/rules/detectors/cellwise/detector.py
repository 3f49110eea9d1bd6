"""The detector's options, and its interface to the engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Column, Indices
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.options import NameList, OptionError
from outlier_pipeline.core.parallel import map_blocks
from outlier_pipeline.rules.detectors.base import (
    Detections,
    Detector,
    Fit,
    Sample,
    concatenate_flags,
)
from outlier_pipeline.rules.detectors.cellwise.group_model import (
    GroupModel,
    fit_group_model,
    load_group_model,
)
from outlier_pipeline.rules.detectors.cellwise.inference import CellErrors
from outlier_pipeline.rules.detectors.cellwise.training import MIN_VALUE_COUNT
from outlier_pipeline.rules.detectors.multivariate.array_validation import Arrays, check_lock_array
from outlier_pipeline.rules.detectors.multivariate.base import iter_groups
from outlier_pipeline.rules.detectors.tags import DetectorTags

_MAX_FIT_ROWS = 20_000
_BLOCK_ROWS = 48_000
_MIN_REPAIR_CONFIDENCE = 0.85
_MIN_NOTE_CONFIDENCE = 0.5
_STATS_SCHEMA = pl.Schema({"count": pl.Int64, "cause": pl.String, "note": pl.String})


class Cellwise(Detector):
    """Flags the cell that contradicts the rest of its row, and finds its original value."""

    names = ("cellwise",)
    tags = DetectorTags(
        column_mode="joint",
        outputs=frozenset({"bounds", "score", "expected", "repair"}),
        missing_policy="include",
        accepts_missing_auxiliary=True,
        fits_on_sample=True,
    )

    given: NameList | tuple[()] = Field(
        (),
        description="Numeric or categorical columns that help to predict, and are never flagged.",
    )

    def check_columns(self, names: tuple[str, ...] | None) -> None:
        for name in self.given:
            if names is not None and name in names:
                message = f"{quote_text(name)} is in both columns and given"
                raise OptionError("given", message, hint="remove it from one of them")

    def get_auxiliary_columns(self) -> dict[str, str]:
        return {f"given[{index}]": name for index, name in enumerate(self.given)}

    def select_fit_rows(self, count: int) -> Indices:
        if count <= _MAX_FIT_ROWS:
            return np.arange(count)
        return np.sort(np.random.default_rng(count).choice(count, _MAX_FIT_ROWS, replace=False))

    @np.errstate(all="ignore")
    def fit(self, sample: Sample) -> Fit:
        columns, given = _sort_columns(sample), self._get_given_columns(sample)
        stats: list[dict[str, object]] = []
        arrays: list[Arrays] = []
        for _, members, count in iter_groups(sample):
            rows = self.select_fit_rows(count)
            model = fit_group_model(columns, given, rows if members is None else members[rows])
            if model is None:
                cause = f"cellwise needs {MIN_VALUE_COUNT} values in a column; fit on more rows"
                hint = ", or use given instead of group_by" * (members is not None)
                stats.append({"count": len(rows), "cause": cause + hint})
                arrays.append({})
                continue
            notes = _describe_model(model, columns, given)
            if len(rows) < (total := sample.population_size or count):
                notes.append(f"Fitted on a seeded sample of {len(rows):,} of {total:,} rows.")
            stats.append({"count": len(rows), "note": " ".join(notes) or None})
            arrays.append(model.to_arrays())
        return Fit(pl.DataFrame(stats, _STATS_SCHEMA), arrays)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        check_lock_array(len(fit.arrays) == len(fit.stats), "parameters")
        columns, given = _sort_columns(sample), self._get_given_columns(sample)
        names = [column.name for column in sample.columns]
        all_scores = np.full((sample.row_count, len(names)), np.nan) if score_all else None

        @np.errstate(all="ignore")
        def detect_block(model: GroupModel, members: Indices | None, block: slice) -> Detections:
            rows = np.arange(block.start, block.stop) if members is None else members[block]
            values, context = model.encode_rows(columns, given, rows)
            indices = np.argsort(names)[model.parameters.column_indices]
            errors = model.parameters.population.find_errors(values, context)
            if all_scores is not None:
                scores = model.parameters.population.compute_scores(values, context)
                scores[errors.columns, errors.rows] = errors.scores
                all_scores[np.ix_(rows, indices)] = scores.T
            return _build_detections(errors, rows, indices, names)

        parts = []
        for group, members, count in iter_groups(sample):
            model = load_group_model(fit.arrays[group], len(columns), len(given))
            parts += map_blocks(partial(detect_block, model, members), count, _BLOCK_ROWS)
        flags = concatenate_flags(parts) if any(len(p.flagged_rows) for p in parts) else parts[0]
        return replace(flags, all_scores=all_scores)

    def _get_given_columns(self, sample: Sample) -> list[Column]:
        return [sample.auxiliary_columns[key] for key in self.get_auxiliary_columns()]


def _sort_columns(sample: Sample) -> list[Column]:
    """Sort by name, so that a fit does not depend on the order of the file's columns."""
    return sorted(sample.columns, key=lambda column: column.name)


def _describe_model(
    model: GroupModel, columns: Sequence[Column], given: Sequence[Column]
) -> list[str]:
    fitted = [quote_text(columns[index].name) for index in model.parameters.column_indices]
    numeric = (item for item, texts in zip(given, model.levels, strict=True) if texts is None)
    names = [*fitted, *(quote_text(column.name) for column in numeric)]
    notes = [
        f"An exact {'product' if identity.is_product else 'sum'} relates "
        f"{format_list(names[index] for index in sorted(identity.members))}."
        for identity in model.parameters.population.majority.identities
    ]
    if skipped := [name for item in columns if (name := quote_text(item.name)) not in fitted]:
        notes.append(f"Ignored, with under {MIN_VALUE_COUNT} values: {format_list(skipped)}.")
    return notes


def _build_detections(
    errors: CellErrors, rows: Indices, column_indices: Indices, names: Sequence[str]
) -> Detections:
    """Convert the model's row and column indices to the sample's, and decide on each repair."""
    is_repairable = errors.confidences > _MIN_REPAIR_CONFIDENCE
    swap_notes = np.array([f"swapped with {names[index]}" for index in column_indices], object)
    notes = np.where(errors.partners >= 0, swap_notes[errors.partners], errors.notes)
    notes = np.where(is_repairable, notes, "possibly " + notes)
    notes[errors.confidences <= _MIN_NOTE_CONFIDENCE] = None
    return Detections(
        rows[errors.rows],
        lower=errors.lower,
        upper=errors.upper,
        score=errors.scores,
        note=pl.Series(notes.tolist(), dtype=pl.String),
        column_indices=column_indices[errors.columns],
        expected=np.where(is_repairable, errors.corrections, errors.expected),
        repairable_mask=is_repairable,
    )
