"""Resolves the column names of a spec against a header, and decides how each column is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from outlier_pipeline.core.column import ColumnRequirement
from outlier_pipeline.core.column_names import Header, deduplicate_names
from outlier_pipeline.core.errors import suggest_close_match
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.spec.dependencies import (
    ColumnReference,
    get_added_column_names,
    get_text_requirement,
    iter_expression_references,
    iter_rule_references,
    iter_settings_references,
    list_rule_inputs,
)
from outlier_pipeline.spec.document import SpecPath, SpecProblem
from outlier_pipeline.spec.models import Rule, Spec

# Each hint compares one name with the whole header.
_MAX_HINTS = 20
_PARSE_PRECEDENCE = (None, "if_number", "inferred", "date", "number")


@dataclass(frozen=True, eq=False)
class Plan:
    requirements: Mapping[str, ColumnRequirement]
    """By column name, in header order. No other column is read."""
    column_names: Mapping[str, str]
    """Maps each name in the spec to the input, derived or added column that it refers to."""
    is_text_input: bool
    """False if the input has its own types, so that its text columns are not parsed."""


def build_plan(
    spec: Spec,
    header: Sequence[str],
    locked_columns: Mapping[str, Sequence[str]],
    *,
    is_text_input: bool,
) -> Plan:
    """Raise SpecError unless every name in `spec` matches one column.

    `locked_columns` holds a lock's columns for each rule with `columns: numeric`.
    """
    planner = _Planner(header)
    for name, expression in spec.settings.derive.items():
        planner.resolve_references(iter_expression_references(expression, ("derive", name)))
        planner.declare_column(name, ("derive", name))
        planner.derived_names.add(name)
    for rule in spec.rules:
        columns = locked_columns.get(rule.label, rule.named_columns)
        if rule.selects_all_columns:
            columns = planner.require_all_columns(rule, columns)
        else:
            planner.resolve_references(iter_rule_references(rule, columns))
            planner.check_repeats(columns or (), rule.get_spec_path("columns"))
        if columns is None:
            columns = planner.require_numeric_candidates(
                [*spec.settings.key, *rule.group_by, *rule.excluded]
            )
        for column in ["_".join(columns)] if rule.flags_rows or not columns else columns:
            for key, name in get_added_column_names(rule, column).items():
                planner.declare_column(name, rule.get_spec_path(key))
    planner.resolve_references(iter_settings_references(spec))
    for name in spec.settings.checks.max_missing if spec.settings.checks else ():
        planner.require_missing_count(name, ("checks", "max_missing", name))
    planner.check_batch_columns(spec)
    if planner.problems:
        raise spec.document.build_error(*planner.problems)
    requirements = {
        name: planner.requirements[name]
        for name in planner.input_names
        if name in planner.requirements
    }
    return Plan(requirements, planner.column_names, is_text_input)


class _Planner:
    def __init__(self, header: Sequence[str]) -> None:
        self.input_names = deduplicate_names(header)
        self.header = Header(
            original or unique for original, unique in zip(header, self.input_names, strict=True)
        )
        self.derived_names: set[str] = set()
        self.requirements: dict[str, ColumnRequirement] = {}
        self.column_names: dict[str, str] = {}
        self.problems: list[SpecProblem] = []

    def declare_column(self, name: str, path: SpecPath) -> None:
        if name in self.header.find_matches(name):
            message = f"there is already a column {quote_text(name)}"
            self.problems.append(SpecProblem(path, message, "choose another name"))
        else:
            self.header.add_name(name)
            self.column_names[name] = name

    def resolve_references(self, references: Iterator[ColumnReference]) -> None:
        for reference in references:
            matches = self.header.find_matches(reference.name)
            if len(matches) != 1:
                self.problems.append(self._describe_mismatch(reference, matches))
            elif reference.is_edited and matches[0] in self.derived_names:
                message = f"{quote_text(reference.name)} is derived, so its cells cannot be edited"
                hint = "use drop or keep, or apply the rule to its source column"
                self.problems.append(SpecProblem(reference.spec_path, message, hint))
            else:
                self.column_names[reference.name] = matches[0]
                self._add_requirement(matches[0], reference.requirement)

    def require_missing_count(self, name: str, path: SpecPath) -> None:
        """Read the input column `name`: as text, unless a rule already reads it."""
        if (resolved_name := self.column_names.get(name)) is None:
            return
        if resolved_name not in self.input_names:
            message = f"{quote_text(name)} is not an input column"
            self.problems.append(SpecProblem(path, message, "name its source column"))
            return
        if self.requirements.get(resolved_name, ColumnRequirement()).parse_as in (
            None,
            "if_number",
        ):
            self._add_requirement(resolved_name, ColumnRequirement(keep_text=True))
        self.requirements[resolved_name] = replace(
            self.requirements[resolved_name], counts_missing=True
        )

    def check_batch_columns(self, spec: Spec) -> None:
        """Require that the columns of `max_age` and `max_drift` exist before the first rule."""
        if (checks := spec.settings.checks) is None:
            return
        drift_names = checks.max_drift if isinstance(checks.max_drift, dict) else {}
        for key, names in (("max_age", checks.max_age), ("max_drift", drift_names)):
            for name in names:
                if (resolved_name := self.column_names.get(name)) in (None, *self.input_names):
                    continue
                # A lock records an expression, and can detect its change, only if a rule uses it.
                is_locked = any(
                    Header(list_rule_inputs(spec, rule)).find_matches(name) for rule in spec.rules
                )
                if resolved_name not in self.derived_names or (
                    key == "max_drift" and not is_locked
                ):
                    message = f"{quote_text(name)} is not an input column"
                    path = ("checks", key, name)
                    self.problems.append(SpecProblem(path, message, "name its source column"))

    def check_repeats(self, names: Sequence[str], path: SpecPath) -> None:
        first_names: dict[str, str] = {}
        for index, name in enumerate(names):
            if (other := first_names.setdefault(self.column_names.get(name, name), name)) != name:
                message = f"{quote_text(other)} and {quote_text(name)} are the same column"
                self.problems.append(SpecProblem((*path, index), message, "name it once"))

    def require_all_columns(self, rule: Rule, locked_columns: Sequence[str] | None) -> list[str]:
        """Return the columns of `columns: all`, which must be the same as in the lock."""
        columns = self._list_inputs_except([*rule.group_by, *rule.excluded])
        self.resolve_references(iter_rule_references(rule))
        for name in columns:
            self._add_requirement(name, get_text_requirement(rule))
        if locked_columns is not None and (changed := sorted({*columns} ^ {*locked_columns})):
            names = format_list(map(quote_text, changed))
            message = f"columns: all differs from the columns in the lock by {names}"
            hint = "run `run-pipeline fit` again, or list the columns"
            self.problems.append(SpecProblem(rule.get_spec_path("columns"), message, hint))
        return columns

    def _list_inputs_except(self, excluded: Sequence[str]) -> list[str]:
        skipped = {match for name in excluded for match in self.header.find_matches(name)}
        return [name for name in self.input_names if name not in skipped]

    def require_numeric_candidates(self, excluded: Sequence[str]) -> list[str]:
        candidates = self._list_inputs_except(excluded)
        for name in candidates:
            self._add_requirement(name, ColumnRequirement("if_number"))
        return candidates

    def _add_requirement(self, name: str, requirement: ColumnRequirement) -> None:
        if requirement == ColumnRequirement():
            return
        previous = self.requirements.get(name, requirement)
        parse_as = max(previous.parse_as, requirement.parse_as, key=_PARSE_PRECEDENCE.index)
        keep_text = previous.keep_text or requirement.keep_text
        parse_as = "inferred" if keep_text and parse_as == "if_number" else parse_as
        self.requirements[name] = replace(
            previous,
            parse_as=parse_as,
            keep_text=keep_text,
            keep_untrimmed_text=previous.keep_untrimmed_text or requirement.keep_untrimmed_text,
            is_low_cardinality=previous.is_low_cardinality or requirement.is_low_cardinality,
        )

    def _describe_mismatch(self, reference: ColumnReference, matches: list[str]) -> SpecProblem:
        name, path = reference.name, reference.spec_path
        if matches:
            message = f"{len(matches)} columns are called {quote_text(name)}"
            return SpecProblem(path, message, "rename one in the data, or spell it exactly")
        hint = self._suggest_column(name, path) if len(self.problems) < _MAX_HINTS else None
        return SpecProblem(path, f"no column {quote_text(name)}", hint, missing_column=name)

    def _suggest_column(self, name: str, path: SpecPath) -> str:
        hint = suggest_close_match(name, self.header.names)
        if name in ("all", "*", "numeric") and {"column", "columns"} & {*path}:
            hint = "for every numeric column, write columns: numeric"
        hint = hint or f"the columns are {format_list(map(quote_text, self.header.names))}"
        if path[-1] in ("where", "fit_where", "when") or path[0] == "derive":
            hint += " (in SQL, text goes in 'single quotes')"
        if path[0] == "derive":
            hint += "; derive can use the input's columns and those derived above it"
        return hint
