"""Adapts a spec to training, and to prediction, which has no target and drops no row."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.execution.exemption_loading import load_exemptions
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.dependencies import get_added_column_names
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.models import Spec

# Each adapted spec is loaded from an edited document, because a pickle stores only the document.


def build_training_spec(spec: Spec, features: list[str], target: str | None) -> Spec:
    """Exclude `target` from `columns: numeric`. Raises SpecError if a rule would leak it."""
    if target is None:
        return spec
    if problems := list(_find_target_leaks(spec, features, target)):
        raise spec.document.build_error(*problems)
    data = deepcopy(spec.document.data)
    for rule in spec.rules:
        if rule.named_columns is None and target not in rule.excluded:
            data["rules"][rule.index]["except"] = [*rule.excluded, target]
    return load_spec(replace(spec.document, data=data))


def _find_target_leaks(spec: Spec, features: list[str], target: str) -> Iterator[SpecProblem]:
    header, dependent_names = Header([*features, target, *spec.settings.derive]), {target}

    def reads_target(source: str | Expression | None) -> bool:
        if isinstance(source, Expression):
            return any(reads_target(name) for name, _ in source.get_column_requirements())
        return source is not None and not dependent_names.isdisjoint(header.find_matches(source))

    for name, expression in spec.settings.derive.items():
        if reads_target(expression):
            dependent_names.add(name)
    for rule in spec.rules:
        context = [rule.where, *rule.group_by, *rule.auxiliary_columns.values()]
        is_conditioned = any(map(reads_target, context))
        target_mask = [reads_target(name) for name in rule.named_columns or ()]
        edits_feature = rule.writes_values and not (target_mask and all(target_mask))
        if rule.is_transform and any(target_mask):
            message = f"transforming the target {quote_text(target)} changes the predictions' units"
            hint = "use scikit-learn's TransformedTargetRegressor"
            yield SpecProblem(rule.get_spec_path("action"), message, hint)
        elif (is_conditioned and edits_feature) or (
            (is_conditioned or any(target_mask)) and get_added_column_names(rule, "")
        ):
            message = f"this rule would leak the target {quote_text(target)} into the features"
            hint = "a rule that reads the target may drop rows, keep them, or edit only the target"
            yield SpecProblem(rule.get_spec_path(), message, hint)


def build_prediction_spec(spec: Spec) -> Spec:
    """Disable the checks, which concern the training set, and the dropping of rows."""
    data = deepcopy(spec.document.data)
    data.pop("checks", None)
    for rule in spec.rules:
        if rule.drops_rows:
            data["rules"][rule.index]["on_apply"] = "keep"
    return load_spec(replace(spec.document, data=data, ignores_drop_decisions=True))


def check_no_drop_rules(spec: Spec) -> None:
    """Raise SpecError at each rule and exception of `spec` that drops rows."""
    message = "OutlierTransformer cannot drop rows, since y would no longer match X"
    hint = "use CleanedEstimator(spec, estimator), or an action that edits cells, such as cap"
    spec_paths = [rule.get_spec_path("action") for rule in spec.rules if rule.drops_rows]
    if (exemptions := load_exemptions(spec)).has_active_entries:
        drops = exemptions.entries.filter(decision="drop", is_expired=False)
        spec_paths += [("exceptions", index) for index in drops["item_index"].unique()]
    if spec_paths:
        raise spec.document.build_error(*(SpecProblem(path, message, hint) for path in spec_paths))
