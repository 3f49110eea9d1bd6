"""Which samples a rule is fitted on, and the fit of each. Executors only supply the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Mask
from outlier_pipeline.engine.apply import attach_row_location
from outlier_pipeline.engine.detect import detect_on_side, get_min_fit_rows
from outlier_pipeline.engine.model import StepFit, concat_fits
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.rules.actions.base import map_error_rows
from outlier_pipeline.rules.detectors.base import Fit, Sample
from outlier_pipeline.spec.models import Rule

type FitScope = Literal["groups", "overall", "column"]
"""Each group by itself, all groups pooled, or the whole column for a transform.

Only a `groups` sample may be split, between whole groups.
"""


def list_fit_scopes(rule: Rule) -> list[FitScope]:
    scopes: dict[FitScope, bool] = {
        "groups": rule.fits_groups and bool(rule.group_by),
        "overall": rule.fits_groups and (not rule.group_by or rule.small_groups == "overall"),
        "column": rule.fits_transform,
    }
    return [scope for scope, is_needed in scopes.items() if is_needed]


def select_training_rows(selection: StepSelection, scope: FitScope) -> Mask:
    """Return the rows to fit on. Raise DataError if one is outside a transform's domain."""
    if scope != "column":
        return selection.training_mask
    values = selection.sample.values
    training_mask = selection.scope.training_mask & ~np.isnan(values)
    with attach_row_location(selection), map_error_rows(training_mask):
        selection.step.rule.action.check_domain(values[training_mask])
    return training_mask


def fit_sample(rule: Rule, scope: FitScope, sample: Sample, keys: pl.DataFrame | None) -> StepFit:
    """Fit the part of a StepFit that `scope` names. `keys` are those of the sample's groups."""
    if scope == "column":
        return StepFit(
            transform_parameters=rule.action.fit_column(sample.values) if sample.row_count else None
        )
    if scope == "groups":
        assert keys is not None
        return _fit_groups(rule, sample, keys)
    if sample.row_count < get_min_fit_rows(rule):
        return StepFit()
    return StepFit(overall_fit=_fit_rule(rule, replace(sample, group_indices=None, group_count=1)))


def merge_fits(rule: Rule, parts: Sequence[StepFit]) -> StepFit:
    """Combine the results of `fit_sample` for one step, with the groups in key order."""
    grouped = [
        (p.group_keys, p.group_fit)
        for p in parts
        if p.group_keys is not None and p.group_fit is not None
    ]
    keys, groups = grouped[0] if grouped else (None, None)
    if len(grouped) > 1:
        keys, groups = pl.concat(k for k, _ in grouped), concat_fits([fit for _, fit in grouped])
        order = keys.select(pl.arg_sort_by(keys.columns)).to_series()
        arrays = [groups.arrays[index] for index in order] if groups.arrays else ()
        keys, groups = keys[order], Fit(groups.stats[order], arrays)
    overall = next((part.overall_fit for part in parts if part.overall_fit is not None), None)
    transform = next(
        (part.transform_parameters for part in parts if part.transform_parameters is not None), None
    )
    if rule.is_transform and not rule.fits_transform:
        transform = {}
    return StepFit(keys, groups, overall, transform)


def _fit_groups(rule: Rule, sample: Sample, keys: pl.DataFrame) -> StepFit:
    assert sample.group_indices is not None
    is_large = sample.group_sizes >= max(rule.min_group_size, get_min_fit_rows(rule))
    if not is_large.any():
        return StepFit()
    if not is_large.all():
        sample = sample.filter_rows(is_large[sample.group_indices])
        indices = np.cumsum(is_large, dtype=np.int32) - 1
        sample = replace(
            sample, group_indices=indices[sample.group_indices], group_count=int(is_large.sum())
        )
    keys, fit = keys.filter(is_large), _fit_rule(rule, sample)
    if rule.small_groups == "overall" and not rule.detector.tags.requires_fit:
        # A group whose every value is flagged has none to impute from, however large it is.
        is_usable = fit.stats["cause"].is_null()
        keys, fit = keys.filter(is_usable), Fit(fit.stats.filter(is_usable))
    return StepFit(keys, fit) if keys.height else StepFit()


def _fit_rule(rule: Rule, sample: Sample) -> Fit:
    fit = rule.detector.fit(sample)
    detect = partial(detect_on_side, rule, fit)
    return rule.action.fit_groups(sample, fit, rule.detector.tags, detect)
