"""Switches a fit to its bounds for new data, where those differ from its training bounds."""

from dataclasses import replace

from outlier_pipeline.engine.model import FittedModel, StepFit
from outlier_pipeline.rules.detectors.base import Fit

_PREFIX = "locked_"


def apply_lock_bounds(fitted: FittedModel) -> FittedModel:
    """Replace each statistic `name` by `locked_name`, if the detector fitted one."""
    rules = {
        label: replace(rule, step_fits=tuple(map(_convert_step, rule.step_fits)))
        for label, rule in fitted.rule_fits.items()
    }
    return replace(fitted, rule_fits=rules)


def _convert_step(step: StepFit) -> StepFit:
    return replace(
        step, group_fit=_convert_fit(step.group_fit), overall_fit=_convert_fit(step.overall_fit)
    )


def _convert_fit(fit: Fit | None) -> Fit | None:
    if fit is None:
        return None
    names = [name for name in fit.stats.columns if name.startswith(_PREFIX)]
    if not names:
        return fit
    replacements = {name.removeprefix(_PREFIX): fit.stats[name] for name in names}
    return replace(fit, stats=fit.stats.drop(names).with_columns(**replacements))
