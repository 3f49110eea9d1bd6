"""Merges a spec's documents, and keeps the source file and position of every value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.spec.document import SpecDocument, SpecPath, SpecProblem
from outlier_pipeline.spec.hints import suggest_spec_term
from outlier_pipeline.spec.validation import describe_value

_UNINHERITED_KEYS = ("output", "audit", "report", "lock")
_INPUT_LOCATION_KEYS = frozenset({"path", "database", "table", "query"})
_COLUMN_KEYS = frozenset({"column", "columns"})


@dataclass
class _Node:
    """A scalar, or a dict or list of nodes, at `spec_path` of `document`."""

    value: Any
    document: SpecDocument
    spec_path: SpecPath

    def get_scalar(self, key: str) -> str | None:
        child = self.value.get(key) if isinstance(self.value, dict) else None
        return child.value if child and isinstance(child.value, str) else None

    def remove_keys(self, keys: Sequence[str] | frozenset[str]) -> None:
        self.value = {key: child for key, child in self.value.items() if key not in keys}

    def build_error(self, message: str, hint: str | None = None) -> SpecError:
        return self.document.build_error(SpecProblem(self.spec_path, message, hint))


def merge_documents(documents: Sequence[SpecDocument]) -> SpecDocument:
    """Return one document, in which each of `documents` overrides those before it."""
    root = documents[-1]
    tree = _Node({}, root, ())
    for document in documents:
        node = _build_node(document.data, document, ())
        node.remove_keys(["extends", *(() if document is root else _UNINHERITED_KEYS)])
        _merge_top_level(tree, node)
    merged = SpecDocument(None, root.path, root.label, root.sha256)
    merged.base_paths = [str(document.path) for document in documents[:-1]]
    merged.disabled_rules = _remove_disabled_rules(tree)
    merged.data = _flatten_node(tree, (), merged)
    if position := root.value_positions.get(("extends",)):
        merged.value_positions["extends",] = position
    return merged


def _build_node(value: Any, document: SpecDocument, spec_path: SpecPath) -> _Node:
    if isinstance(value, dict):
        value = {key: _build_node(item, document, (*spec_path, key)) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_build_node(item, document, (*spec_path, i)) for i, item in enumerate(value)]
    return _Node(value, document, spec_path)


def _flatten_node(node: _Node, spec_path: SpecPath, merged: SpecDocument) -> Any:
    """Return the plain data of `node`, and record its sources in `merged` under `spec_path`."""
    source = node.document
    merged.sources[spec_path] = source.get_source(())
    if position := source.find_position(node.spec_path):
        merged.value_positions[spec_path] = position
    if position := source.key_positions.get(node.spec_path):
        merged.key_positions[spec_path] = position
    if isinstance(node.value, dict):
        return {k: _flatten_node(v, (*spec_path, k), merged) for k, v in node.value.items()}
    if isinstance(node.value, list):
        return [_flatten_node(v, (*spec_path, i), merged) for i, v in enumerate(node.value)]
    return node.value


def _remove_null_keys(base: _Node, override: _Node) -> None:
    null_paths = override.document.null_paths
    base.remove_keys([key for key in base.value if (*override.spec_path, key) in null_paths])


def _merge_top_level(tree: _Node, override: _Node) -> None:
    _remove_null_keys(tree, override)
    for key, node in override.value.items():
        base = tree.value.get(key)
        if key == "rules":
            node = _merge_rules(base, node)
        elif base and key == "exceptions":
            node = replace(node, value=[*_list_items(base), *_list_items(node)])
        elif base and key == "input":
            node = _merge_input(base, node)
        elif base and key in ("checks", "derive"):
            node = _merge_mappings(base, node)
        tree.value[key] = node


def _list_items(node: _Node) -> list[_Node]:
    return node.value if isinstance(node.value, list) else [node]


def _merge_mappings(base: _Node, override: _Node) -> _Node:
    """Merge two mappings by key, recursively. Any other `override` replaces `base`."""
    if not (isinstance(base.value, dict) and isinstance(override.value, dict)):
        return override
    _remove_null_keys(base, override)
    for key, node in override.value.items():
        base.value[key] = _merge_mappings(base.value[key], node) if key in base.value else node
    return replace(override, value=base.value)


def _merge_input(base: _Node, override: _Node) -> _Node:
    """Merge the read options by key, and replace the location as a whole."""
    base, override = (
        replace(node, value={"path": node}) if isinstance(node.value, str) else node
        for node in (base, override)
    )
    if not (isinstance(base.value, dict) and isinstance(override.value, dict)):
        return override
    given_keys = _INPUT_LOCATION_KEYS & override.value.keys()
    # A table or a query alone selects other rows of the inherited database.
    keeps_database = given_keys.isdisjoint({"path", "database"})
    if given_keys:
        base.remove_keys(
            _INPUT_LOCATION_KEYS - {"database"} if keeps_database else _INPUT_LOCATION_KEYS
        )
    # A relative input path is resolved from the source file of the `input` node.
    return replace(
        base if keeps_database else override, value=_merge_mappings(base, override).value
    )


def _merge_rules(base: _Node | None, override: _Node) -> _Node:
    if not isinstance(override.value, list):
        raise override.build_error(
            f"expected a list of rules, found {describe_value(override.value)}"
        )
    rules = base.value if base else []
    inherited = {name: rule for rule in rules if (name := rule.get_scalar("name"))}
    inherited_names = list(inherited)
    for rule in override.value:
        name = rule.get_scalar("name")
        if name and (target := inherited.pop(name, None)):
            _remove_null_keys(target, rule)
            if _COLUMN_KEYS & rule.value.keys():
                target.remove_keys(_COLUMN_KEYS)
            target.value |= rule.value
        elif name and base and not rule.value.keys() & {"action", "detector"}:
            if name in inherited_names:
                raise rule.value["name"].build_error(f"another rule is named {quote_text(name)}")
            hint = suggest_spec_term(name, inherited_names) or "a new rule needs an action"
            message = f"no inherited rule has the name {quote_text(name)}"
            raise rule.value["name"].build_error(message, hint)
        else:
            rules.append(rule)
    return replace(override, value=rules)


def _remove_disabled_rules(tree: _Node) -> list[str]:
    """Remove the rules with `enabled: false` and their inline exceptions. Return their names."""
    if (rules := tree.value.get("rules")) is None:
        return []
    enabled_rules, disabled_names = [], []
    for rule in rules.value:
        flag = rule.value.pop("enabled", None) if isinstance(rule.value, dict) else None
        if flag is None or _parse_enabled(flag):
            enabled_rules.append(rule)
        elif name := rule.get_scalar("name"):
            disabled_names.append(name)
    rules.value = enabled_rules
    removed_names = {*disabled_names} - {rule.get_scalar("name") for rule in enabled_rules}
    if (entries := tree.value.get("exceptions")) and isinstance(entries.value, list):
        entries.value = [e for e in entries.value if e.get_scalar("rule") not in removed_names]
    return disabled_names


def _parse_enabled(node: _Node) -> bool:
    try:
        return TypeAdapter(bool).validate_python(node.value)
    except ValidationError:
        message = f"enabled: expected true or false, found {describe_value(node.value)}"
        raise node.build_error(message) from None
