"""A spec as a tree of text, with the line and column of every key and value.

Scalars stay text until a field's type converts them, so YAML's implicit typing never changes `no`,
`010` or `1e6`.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from outlier_pipeline.core.errors import (
    ColumnNotFoundError,
    DataError,
    SpecError,
    SpecLocation,
    SpecProblemsError,
)

MAX_NESTING_DEPTH = 50

type SpecPath = tuple[str | int, ...]
"""The keys and indices from the root of a spec to one of its values."""
type TextPosition = tuple[int, int]
type SourceFile = tuple[str, str | None]
"""The label and the absolute path of a spec file. A spec given in Python has no path."""


class PlainScalar(str):
    """An unquoted scalar, for the few values whose type is inferred from their text."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class SpecProblem:
    """An error at `spec_path`: at its key if `at_key`, else at its value or `position`."""

    spec_path: SpecPath
    message: str
    hint: str | None = None
    at_key: bool = False
    position: TextPosition | None = None
    missing_column: str | None = None


@dataclass
class SpecDocument:
    """A spec's unvalidated `data`, its source positions, and the `problems` found in parsing."""

    data: Any = None
    path: Path | None = None
    label: str = "spec"
    sha256: str = ""
    key_positions: dict[SpecPath, TextPosition] = field(default_factory=dict)
    value_positions: dict[SpecPath, TextPosition] = field(default_factory=dict)
    problems: list[SpecProblem] = field(default_factory=list)
    null_paths: set[SpecPath] = field(default_factory=set, compare=False)
    """The keys whose value is null. They are absent from `data`, and unset an inherited key."""
    byte_count: int = field(default=0, compare=False)
    node_count: int = field(default=0, compare=False)
    sources: dict[SpecPath, SourceFile] = field(default_factory=dict)
    """After merging, the file of each value, to which its positions refer."""
    base_paths: list[str] = field(default_factory=list)
    disabled_rules: list[str] = field(default_factory=list)
    ignores_drop_decisions: bool = False
    """Set for prediction, which returns every row: an exception's `drop` acts as `keep`."""

    def get_source(self, spec_path: SpecPath) -> SourceFile:
        """Return the file that holds `spec_path` or, if it is absent, its nearest ancestor."""
        own_file = self.label, str(self.path) if self.path else None
        return next(filter(None, map(self.sources.get, _list_ancestors(spec_path))), own_file)

    def is_inherited(self, spec_path: SpecPath) -> bool:
        return self.get_source(spec_path)[0] != self.label

    def get_directory(self, spec_path: SpecPath) -> Path:
        """Return the directory from which a relative path at `spec_path` is resolved."""
        _, path = self.get_source(spec_path)
        return Path(path).parent if path else Path()

    def expand_variables(self, text: str, spec_path: SpecPath) -> str:
        """Replace each `${NAME}` in `text`, the value at `spec_path`, with its environment value.

        Callers expand a path only when they use it, so that `validate` needs no secret.
        """

        def get_variable(match: re.Match[str]) -> str:
            if not os.environ.get(match[1]):
                message = f"the environment variable {match[1]} is not set"
                raise self.build_error(SpecProblem(spec_path, message))
            return os.environ[match[1]]

        return re.sub(r"\$\{([^}]*)\}", get_variable, text)

    def resolve_path(self, path: str, spec_path: SpecPath) -> Path:
        """Resolve `path` from its file's directory; relative if under the working directory."""
        expanded = os.path.expanduser(self.expand_variables(path, spec_path))  # noqa: PTH111
        joined = self.get_directory(spec_path) / expanded
        resolved = Path(os.path.realpath(joined.parent), joined.name)
        cwd = Path.cwd()
        return resolved.relative_to(cwd) if resolved.is_relative_to(cwd) else resolved

    def find_position(self, spec_path: SpecPath) -> TextPosition | None:
        """Return the position of `spec_path` in the spec's own file: `extends`, if inherited."""
        if self.is_inherited(spec_path):
            return self.value_positions.get(("extends",))
        return self._find_source_position(spec_path)

    def _find_source_position(
        self, spec_path: SpecPath, *, at_key: bool = False
    ) -> TextPosition | None:
        """Return the position of `spec_path`, or of its nearest ancestor, in its source file."""
        if at_key and spec_path in self.key_positions:
            return self.key_positions[spec_path]
        for ancestor in _list_ancestors(spec_path):
            if ancestor in self.value_positions or ancestor in self.sources:
                return self.value_positions.get(ancestor)
        return None

    def format_location(self, spec_path: SpecPath, position: TextPosition | None = None) -> str:
        label, _ = self.get_source(spec_path)
        if position := position or self._find_source_position(spec_path):
            return f"{label}:{position[0]}:{position[1]}"
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in spec_path)
        return label + "".join(steps)

    @contextmanager
    def attach_spec_location(self, spec_path: SpecPath) -> Iterator[None]:
        """Set the location of `spec_path` on any error in the block that has no location."""
        try:
            yield
        except (SpecError, DataError) as error:
            if error.problems[0].location is None:
                error.location = self.get_location(spec_path)
            raise

    def get_location(
        self, spec_path: SpecPath, position: TextPosition | None = None
    ) -> SpecLocation:
        position = position or self._find_source_position(spec_path)
        # `SpecLocation.line` refers to the spec's own file.
        line = position[0] if position and not self.is_inherited(spec_path) else None
        return SpecLocation(self.format_location(spec_path, position), line)

    def build_error(self, *problems: SpecProblem) -> SpecError:
        """Return one error that reports all `problems`, in source order."""
        located = [
            (p.position or self._find_source_position(p.spec_path, at_key=p.at_key), p)
            for p in problems
        ]
        located.sort(key=lambda pair: (self.get_source(pair[1].spec_path)[0], pair[0] or (0, 0)))
        errors: list[SpecError] = []
        for position, problem in located:
            location = self.get_location(problem.spec_path, position)
            error_type = SpecError if problem.missing_column is None else ColumnNotFoundError
            errors.append(
                error := error_type(problem.message, hint=problem.hint, location=location)
            )
            if isinstance(error, ColumnNotFoundError):
                error.column = problem.missing_column or ""
        return SpecProblemsError(errors)


def _list_ancestors(spec_path: SpecPath) -> list[SpecPath]:
    """Return `spec_path` and its prefixes, longest first."""
    return [spec_path[:length] for length in range(len(spec_path), -1, -1)]


def build_document(mapping: Mapping[str, Any]) -> SpecDocument:
    """Convert `mapping`, a spec given in Python, to the tree that its YAML would produce."""
    null_paths: set[SpecPath] = set()

    def convert_node(value: Any, spec_path: SpecPath) -> Any:
        if len(spec_path) > MAX_NESTING_DEPTH:
            raise SpecError(f"spec: a spec may not be nested over {MAX_NESTING_DEPTH} levels deep")
        if isinstance(value, Mapping):
            if spec_path[-1:] == ("mapping",):
                value = {k: "" if v is None else v for k, v in value.items()}
            null_paths.update((*spec_path, str(k)) for k, v in value.items() if v is None)
            return {
                str(k): convert_node(v, (*spec_path, str(k)))
                for k, v in value.items()
                if v is not None
            }
        if isinstance(value, list | tuple):
            return [convert_node(item, (*spec_path, i)) for i, item in enumerate(value)]
        if isinstance(value, bool | int | float):
            return PlainScalar(str(value).lower())
        return PlainScalar("null") if value is None else str(value)

    data = convert_node(mapping, ())
    digest = hashlib.sha256(json.dumps(data).encode()).hexdigest()
    return SpecDocument(data, sha256=digest, null_paths=null_paths)
