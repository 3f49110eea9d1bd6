"""Checks whether a fit is usable, and whether its lock would disclose training rows."""

from collections.abc import Iterator

from outlier_pipeline.core.errors import DataError, SpecError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.execution.dask.result import AnyRunResult
from outlier_pipeline.spec.models import Spec


class UnusableFitError(DataError):
    """The training data has no values on which a rule can be fitted."""


def require_store_rows(spec: Spec) -> None:
    """Raise SpecError if a rule's lock would contain training rows without `store_rows: true`."""
    messages = [
        f"{spec.document.format_location(rule.get_spec_path())}: "
        f"a lock of the rule {quote_text(rule.label)} would "
        f"contain recoverable training rows, which {detector.name} scores against"
        for rule in spec.rules
        if (detector := rule.detector).tags.stores_training_rows
        if not dict(detector).get("store_rows")
    ]
    if messages:
        hint = (
            "set store_rows: true on the rule if every reader of the lock may see the data, "
            "or use mahalanobis or isolation_forest"
        )
        raise SpecError("\n".join(messages), hint=hint)


def check_lock_conflicts(spec: Spec, fitted_model: FittedModel) -> None:
    """Raise SpecError if a rule's fit cannot be applied to other rows."""
    for rule in spec.rules:
        for step_fit in fitted_model.rule_fits[rule.label].step_fits:
            if conflict := rule.detector.find_lock_conflict(step_fit.combined_fit, rule.order_by):
                raise SpecError(
                    f"the rule {quote_text(rule.label)} cannot be locked: {conflict}",
                    hint="set order_by to the column of times",
                    location=spec.document.get_location(rule.get_spec_path()),
                )


def iter_fit_errors(run_result: AnyRunResult) -> Iterator[str]:
    """Yield the reasons why the fit cannot judge rows, and so must not replace a lock."""
    spec, checks = run_result.spec, run_result.summary["checks"]
    if not run_result.result_store.run_counts.row_count:
        yield f"{run_result.reader.label} has no rows to fit on."
        return
    if {check["passed"] for check in checks if check["name"] == "max_unjudged"} == {True}:
        return
    for rule in spec.rules:
        step_results = [
            f for f in run_result.result_store.step_metadata if f.step.rule.index == rule.index
        ]
        empty_labels = [
            result.step.column_label for result in step_results if _is_empty_fit(result)
        ]
        # `columns: numeric` selects columns implicitly, so it fails only if all are empty.
        if empty_labels and (
            rule.named_columns is not None or len(empty_labels) == len(step_results)
        ):
            yield (
                f"{spec.document.format_location(rule.get_spec_path())}: "
                f"{quote_text(rule.label)} could fit nothing of "
                f"{format_list(map(quote_text, empty_labels))}; "
                "provide more data, or allow this with checks.max_unjudged."
            )


def _is_empty_fit(result: StepResult) -> bool:
    rule, stats = result.step.rule, result.fit.combined_fit.stats
    if rule.fits_transform and not result.fit.transform_parameters:
        return True
    fitted_group_count = stats["cause"].null_count() if "cause" in stats.columns else stats.height
    return rule.fits_groups and not fitted_group_count


def find_rules_storing_rows(run_result: AnyRunResult) -> list[str]:
    """Return the labels of the rules whose fitted arrays contain training rows."""
    return [
        rule.label
        for result in run_result.result_store.step_metadata
        if (rule := result.step.rule).detector.tags.stores_training_rows
        and any(result.fit.combined_fit.arrays)
    ]
