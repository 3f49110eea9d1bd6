"""Renders a merged spec as YAML that is equivalent to it in the spec's own directory."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from outlier_pipeline.spec.document import PlainScalar, SpecDocument, SpecPath

_NON_RELATIVE_PATH = re.compile(r"[/~]|\$\{|[A-Za-z][\w+]+://")
_SQLITE_PREFIX = "sqlite:///"
_STRING_TAG = "tag:yaml.org,2002:str"


class _TextDumper(yaml.SafeDumper):
    """Resolves no implicit type, so that a plain scalar such as 10 or `no` stays unquoted."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def render_resolved_spec(document: SpecDocument) -> str:
    def build_yaml_node(value: Any, spec_path: SpecPath) -> yaml.Node:
        if isinstance(value, dict):
            pairs = [
                (yaml.ScalarNode(_STRING_TAG, key), build_yaml_node(item, (*spec_path, key)))
                for key, item in value.items()
            ]
            return yaml.MappingNode("tag:yaml.org,2002:map", pairs)
        if isinstance(value, list):
            items = [build_yaml_node(item, (*spec_path, i)) for i, item in enumerate(value)]
            return yaml.SequenceNode("tag:yaml.org,2002:seq", items)
        style = None if isinstance(value, PlainScalar) else '"'
        return yaml.ScalarNode(_STRING_TAG, _rebase_value(value, spec_path, document), style=style)

    root = build_yaml_node(document.data, ())
    return str(yaml.serialize(root, Dumper=_TextDumper, allow_unicode=True, width=100))


def _rebase_value(text: str, spec_path: SpecPath, document: SpecDocument) -> str:
    """Return `text` relative to the spec's directory, if it is a relative path in a base file."""
    match spec_path:
        case ("input", "database") if text.startswith(_SQLITE_PREFIX):
            prefix = _SQLITE_PREFIX
        case (
            ("input" | "exceptions",)
            | ("input", "path")
            | ("exceptions", int())
            | ("checks", "suite")
            | ("rules", _, "values_from", "path")
        ):
            prefix = ""
        case _:
            return text
    path = text.removeprefix(prefix)
    directory = os.path.relpath(
        document.get_directory(spec_path).resolve(), document.get_directory(()).resolve()
    )
    if directory == "." or _NON_RELATIVE_PATH.match(path):
        return text
    return f"{prefix}{Path(directory).as_posix()}/{path}"
