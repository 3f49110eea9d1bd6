"""Applies a step's fit: determines which rows can be judged, and runs the detector on them."""

from dataclasses import replace

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices, Mask, build_null_texts, expand_by_mask
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.engine.model import StepFit
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.rules.detectors.base import MIN_FIT_ROWS, Detections, Fit, Sample
from outlier_pipeline.spec.models import Rule


def get_min_fit_rows(rule: Rule) -> int:
    return MIN_FIT_ROWS if rule.detector.tags.requires_fit else 1


def detect_on_side(rule: Rule, fit: Fit, sample: Sample) -> Detections:
    detections = rule.detector.detect(fit, sample, score_all=rule.score_column is not None)
    if rule.side == "both" or not len(detections.flagged_rows):
        return detections
    assert detections.lower is not None and detections.upper is not None
    by_column = np.array([column.numbers[detections.flagged_rows] for column in sample.columns])
    indices = 0 if detections.column_indices is None else detections.column_indices
    values = by_column[indices, np.arange(len(detections.flagged_rows))]
    if rule.side == "upper":
        return replace(detections.filter_rows(values > detections.upper), lower=None)
    return replace(detections.filter_rows(values < detections.lower), upper=None)


def detect_step(
    selection: StepSelection, fit: StepFit, *, is_locked: bool, needs_all_bounds: bool = False
) -> Detections:
    rule, sample = selection.step.rule, selection.sample
    if needs_all_bounds:
        sample = replace(sample, needs_all_bounds=True)
    training_mask = selection.training_mask if rule.fits_groups and not is_locked else None
    return detect_rows(
        rule,
        fit,
        sample,
        selection.group_keys,
        selection.eligible_mask,
        training_mask,
        is_locked=is_locked,
    )


def detect_rows(
    rule: Rule,
    fit: StepFit,
    sample: Sample,
    group_keys: pl.DataFrame | None,
    eligible_mask: Mask,
    training_mask: Mask | None,
    *,
    is_locked: bool,
) -> Detections:
    """Run the detector on `eligible_mask`. The result's row indices are those of `sample`.

    Rows in `training_mask` are unjudged if their group is too small to exceed the threshold.
    """
    rows, unjudged_rows = eligible_mask, dict[str, Indices]()
    if rule.fits_groups:
        fit_indices = fit.find_fit_indices(group_keys)
        if "cause" in fit.combined_fit.stats.columns or (fit_indices < 0).any():
            rows = _exclude_groups(
                rows,
                _explain_unusable_groups(rule, fit, fit_indices, is_locked),
                rows,
                sample,
                unjudged_rows,
            )
        if training_mask is not None and rule.fit_where is None and fit.combined_fit.stats.height:
            undersized_causes = rule.detector.find_undersized_groups(fit.combined_fit)
            if undersized_causes is not None:
                rows = _exclude_groups(
                    rows,
                    undersized_causes[np.maximum(fit_indices, 0)],
                    training_mask,
                    sample,
                    unjudged_rows,
                )
        if sample.group_indices is not None and not np.array_equal(
            fit_indices, np.arange(len(fit_indices))
        ):
            sample = replace(sample, group_indices=fit_indices[sample.group_indices])
        sample = replace(sample, group_count=fit.combined_fit.stats.height)
    judged_count = int(np.count_nonzero(rows))
    if not (judged_count and rule.has_detector):
        return Detections(np.empty(0, dtype=np.intp), unjudged_rows=unjudged_rows)
    tags = rule.detector.tags
    is_unfiltered = (
        tags.accepts_unfiltered_rows
        and rule.row_context == "none"
        and 2 * judged_count > sample.row_count
    )
    sample = sample if is_unfiltered else sample.filter_rows(rows)
    detections = detect_on_side(rule, fit.combined_fit, sample)
    detections = rule.action.compute_fill_values(sample, detections, fit.combined_fit, tags)
    if judged_count < len(rows):
        detections = _restore_rows(detections, rows, is_unfiltered=is_unfiltered)
    return replace(detections, unjudged_rows={**unjudged_rows, **detections.unjudged_rows})


def _restore_rows(detections: Detections, judged_mask: Mask, *, is_unfiltered: bool) -> Detections:
    """Return results for the rows of `judged_mask` only, indexed among all rows."""
    detections = detections.map_row_arrays(
        lambda array: expand_by_mask(array[judged_mask] if is_unfiltered else array, judged_mask)
    )
    if is_unfiltered:
        unjudged_rows = {
            cause: rows[judged_mask[rows]] for cause, rows in detections.unjudged_rows.items()
        }
        detections = detections.filter_rows(judged_mask[detections.flagged_rows])
    else:
        unjudged_rows = {
            cause: _expand_indices(rows, judged_mask)
            for cause, rows in detections.unjudged_rows.items()
        }
        detections = replace(
            detections, flagged_rows=_expand_indices(detections.flagged_rows, judged_mask)
        )
    return replace(detections, unjudged_rows=unjudged_rows)


def _explain_unusable_groups(
    rule: Rule, fit: StepFit, fit_indices: np.typing.NDArray[np.int32], is_locked: bool
) -> pl.Series:
    """Return why each group of the table cannot be judged, or null."""
    min_row_count = get_min_fit_rows(rule)
    if not rule.group_by or rule.small_groups == "overall":
        no_fit_cause = f"a fit needs {min_row_count} or more values; check where and fit_where"
        no_fit_cause = no_fit_cause if rule.where or rule.fit_where else no_fit_cause.split(";")[0]
    elif is_locked:
        no_fit_cause = (
            "the lock has no fit for their group, which was absent or too small; "
            "fit on more data, or set small_groups: overall"
        )
    else:
        size_hint = "lower min_group_size, or " if rule.min_group_size > min_row_count else ""
        min_group_size = format_count(max(rule.min_group_size, min_row_count), "value")
        no_fit_cause = (
            f"their group has fewer than {min_group_size} "
            f"to fit on; {size_hint}set small_groups: overall"
        )
    stats = fit.combined_fit.stats
    causes = stats.get_column("cause", default=build_null_texts(stats.height))
    return pl.concat([pl.Series([no_fit_cause]), causes.cast(pl.String)]).gather(fit_indices + 1)


def _exclude_groups(
    rows: Mask,
    causes: pl.Series,
    candidate_mask: Mask,
    sample: Sample,
    unjudged_rows: dict[str, Indices],
) -> Mask:
    """Move the rows of `candidate_mask` whose group has a cause from `rows` to `unjudged_rows`."""
    has_cause = causes.is_not_null().to_numpy()
    if not has_cause.any():
        return rows
    excluded_mask = rows & candidate_mask
    if sample.group_indices is not None:
        excluded_mask &= has_cause[sample.group_indices]
    excluded_rows = np.flatnonzero(excluded_mask)
    groups = (
        np.zeros_like(excluded_rows)
        if sample.group_indices is None
        else sample.group_indices[excluded_rows]
    )
    by_row = pl.DataFrame({"cause": causes.gather(groups), "row": excluded_rows, "group": groups})
    by_cause = by_row.group_by("cause").agg("row", pl.col("group").min()).sort("group")
    for cause, cause_rows in zip(by_cause["cause"], by_cause["row"], strict=True):
        unjudged_rows[cause] = cause_rows.to_numpy()
    return rows & ~excluded_mask


def _expand_indices(indices: Indices, selected_mask: Mask) -> Indices:
    """Convert indices among the selected rows to indices among all, without listing the former."""
    unselected = np.flatnonzero(~selected_mask)
    return indices + np.searchsorted(unselected - np.arange(len(unselected)), indices, side="right")
