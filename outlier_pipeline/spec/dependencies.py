"""Which columns a spec reads and adds, as far as the spec alone determines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from outlier_pipeline.core.column import ColumnRequirement
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.document import SpecPath
from outlier_pipeline.spec.models import Rule, Spec

_NAME_ONLY = ColumnRequirement()
_TEXT = ColumnRequirement(keep_text=True)
_GROUP_KEY = ColumnRequirement(keep_text=True, is_low_cardinality=True)


@dataclass(frozen=True, eq=False)
class ColumnReference:
    """One occurrence of a column name in a spec."""

    name: str
    requirement: ColumnRequirement
    spec_path: SpecPath
    is_edited: bool = False


def get_added_column_names(rule: Rule, column: str) -> dict[str, str]:
    """Return the columns that `rule` adds for `column`, by the option that names each."""
    into = rule.action.get_output_template()
    templates = {"into": into, "flag_column": rule.flag_column, "score_column": rule.score_column}
    return {key: name.replace("{column}", column) for key, name in templates.items() if name}


def get_expected_columns(spec: Spec) -> list[str]:
    """Return the names that the input's header must contain, which identify the header row."""
    references, generated = list(iter_settings_references(spec)), {*spec.settings.derive}
    for rule in spec.rules:
        references += iter_rule_references(rule)
        for column in rule.named_columns or [""]:
            generated.update(get_added_column_names(rule, column).values())
    return list(
        dict.fromkeys(reference.name for reference in references if reference.name not in generated)
    )


def list_rule_inputs(spec: Spec, rule: Rule) -> list[str]:
    """Return the names that `rule` reads, including the sources of its derived columns."""
    names = [
        reference.name
        for reference in iter_rule_references(rule)
        if reference.requirement != _NAME_ONLY
    ]
    header = Header(names)
    # A derived column can use only those defined before it.
    for derived, expression in reversed(spec.settings.derive.items()):
        if header.find_matches(derived):
            for name, _ in expression.get_column_requirements():
                header.add_name(name)
    return header.names


def get_text_requirement(rule: Rule) -> ColumnRequirement:
    is_untrimmed = rule.detector.tags.text_view == "untrimmed"
    return ColumnRequirement(keep_text=True, keep_untrimmed_text=is_untrimmed)


def iter_expression_references(expression: Expression, path: SpecPath) -> Iterator[ColumnReference]:
    for name, requirement in expression.get_column_requirements():
        yield ColumnReference(name, requirement, path)


def iter_settings_references(spec: Spec) -> Iterator[ColumnReference]:
    """Yield the references outside the rules."""
    settings = spec.settings
    for index, name in enumerate(settings.key):
        yield ColumnReference(name, _TEXT, ("key", index))
    for name, expression in settings.derive.items():
        yield from iter_expression_references(expression, ("derive", name))
    if checks := settings.checks:
        for name in checks.max_total_change:
            path = ("checks", "max_total_change", name)
            yield ColumnReference(name, ColumnRequirement("number"), path)
        for name in checks.max_missing:
            yield ColumnReference(name, _NAME_ONLY, ("checks", "max_missing", name))
        for index, names in enumerate(checks.unique):
            yield from (ColumnReference(name, _TEXT, ("checks", "unique", index)) for name in names)
        for name in checks.max_age:
            yield ColumnReference(name, ColumnRequirement("date"), ("checks", "max_age", name))
        for name in checks.max_drift if isinstance(checks.max_drift, dict) else ():
            path = ("checks", "max_drift", name)
            yield ColumnReference(name, ColumnRequirement("inferred"), path)
    for name in settings.input.types:
        yield ColumnReference(name, _NAME_ONLY, ("input", "types", name))


def iter_rule_references(
    rule: Rule, columns: Sequence[str] | None = None
) -> Iterator[ColumnReference]:
    """Yield the references of `rule`. `columns` are a lock's for `columns: numeric`."""
    match rule.accepted_kinds:
        case _ if rule.reads_text:
            requirement = get_text_requirement(rule)
        case ("number" | "date" as kind,):
            requirement = ColumnRequirement(kind, keep_text=rule.needs_exact_digits)
        case _:
            requirement = ColumnRequirement("inferred", keep_text=rule.needs_exact_digits)
    for index, name in enumerate(columns or rule.named_columns or ()):
        path = rule.get_spec_path("column" if rule.column else "columns", index)
        yield ColumnReference(name, requirement, path, rule.edits_cells)
    for index, name in enumerate(rule.excluded):
        yield ColumnReference(name, _NAME_ONLY, rule.get_spec_path("except", index))
    for index, name in enumerate(rule.group_by):
        yield ColumnReference(name, _GROUP_KEY, rule.get_spec_path("group_by", index))
    filters = {"where": rule.where, "fit_where": rule.fit_where}
    for key, source in (filters | rule.auxiliary_columns).items():
        if isinstance(source, Expression):
            yield from iter_expression_references(source, rule.get_spec_path(key))
        elif source is not None:
            yield ColumnReference(source, ColumnRequirement("inferred"), rule.get_spec_path(key))
