"""Parses YAML into a document, with limits on its size, node count and depth."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import yaml

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.text_encoding import detect_encoding, find_utf8_sequence
from outlier_pipeline.spec.document import (
    MAX_NESTING_DEPTH,
    PlainScalar,
    SpecDocument,
    SpecPath,
    SpecProblem,
    TextPosition,
)
from outlier_pipeline.spec.hints import DATA_FILE_HINT, NUMBER_HINT

MAX_SPEC_BYTES = 1_000_000
MAX_YAML_NODES = 100_000

_GROUPED_NUMBER = re.compile(r"[\[ ](-?\d{1,3}(?:,\d{3})+(?:\.\d+)?)(?=, |\s*\])")
# Under these keys null is text: a column name, a cell, or a mistake that gets a hint.
_LITERAL_NULL_KEYS = ("column", "missing", "action", "with")
_YAML_HINT = "check the indentation, and quote text that contains a colon or starts with a quote"


def read_document(path: Path) -> SpecDocument:
    try:
        with path.open("rb") as file:
            return parse_document(file.read(MAX_SPEC_BYTES + 1), path)
    except OSError as error:
        raise SpecError(f"cannot read the spec {path}: {error.strerror}") from None


def parse_document(content: bytes, path: Path, label: str | None = None) -> SpecDocument:
    """Parse `content`. `path` is the base of the spec's relative paths, and is not opened."""
    digest = hashlib.sha256(content).hexdigest()
    document = SpecDocument(None, path.absolute(), label or str(path), digest)
    document.byte_count = len(content)
    if len(content) > MAX_SPEC_BYTES:
        message = f"{document.label}: a spec may not be over 1 MB"
        raise SpecError(message, hint=DATA_FILE_HINT)
    if (encoding := detect_encoding(content)) is None:
        message = f"{document.label}: expected a YAML spec, found a file that is not text"
        raise SpecError(message, hint=DATA_FILE_HINT)
    if encoding == "cp1252" and (offset := find_utf8_sequence(content)) is not None:
        line_number = content.count(b"\n", 0, offset) + 1
        message = f"{document.label}: line {line_number} has UTF-8 text, but the file is not UTF-8"
        raise SpecError(message, hint="save the whole file as UTF-8")
    text = content.decode(encoding, "replace")
    try:
        document.data = _Composer(document, text).compose()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line, column = (mark.line, mark.column) if mark else (0, 0)
        has_tab = "\t" in "".join(text.splitlines()[line : line + 1])
        hint = "indent with spaces, not tabs" if has_tab else _YAML_HINT
        message = f"not valid YAML: {error.problem}"
        problem = SpecProblem((), message, hint, position=(line + 1, column + 1))
        raise document.build_error(problem) from None
    except yaml.YAMLError as error:
        raise SpecError(f"{document.label}: not valid YAML: {str(error).splitlines()[0]}") from None
    return document


class _Composer:
    """Builds the tree from parser events, so that the limits apply before memory is allocated."""

    def __init__(self, document: SpecDocument, text: str) -> None:
        self.document = document
        self.text = text
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        self.events: Iterator[Any] = yaml.parse(text, Loader=loader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.node_count = 0
        self.max_depth = 0

    def compose(self) -> Any:
        trees: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                if trees and getattr(event, "value", None) != "":
                    self._raise_error(event, "expected one YAML document, found a second after ---")
                trees.append(self._compose_node(event, ()))
        self.document.node_count = self.node_count
        return trees[0] if trees else None

    def _raise_error(self, event: Any, message: str) -> NoReturn:
        raise self.document.build_error(SpecProblem((), message, position=_get_position(event)))

    def _check_limits(self, event: Any, node_count: int, depth: int) -> None:
        self.node_count += node_count
        self.max_depth = max(self.max_depth, depth)
        if self.node_count > MAX_YAML_NODES:
            self._raise_error(event, f"a spec may not have over {MAX_YAML_NODES:,} YAML nodes")
        if depth > MAX_NESTING_DEPTH:
            self._raise_error(
                event, f"a spec may not be nested over {MAX_NESTING_DEPTH} levels deep"
            )

    def _compose_node(self, event: Any, spec_path: SpecPath) -> Any:
        self.document.value_positions.setdefault(spec_path, _get_position(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self._raise_error(event, f"no anchor &{event.anchor} comes before this alias")
            value, node_count, height = self.anchors[str(event.anchor)]
            self._check_limits(event, node_count, len(spec_path) + height)
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            message = "a spec is plain data and takes no YAML tag; quote text that starts with !"
            self._raise_error(event, message)
        previous_count, previous_depth, self.max_depth = self.node_count, self.max_depth, 0
        self._check_limits(event, 1, len(spec_path))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else PlainScalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            children = enumerate(self._iter_children())
            value = [self._compose_node(child, (*spec_path, index)) for index, child in children]
            if spec_path[-1:] == ("values",) and event.flow_style:
                self._check_grouped_number(event, spec_path)
        else:
            value = self._compose_mapping(spec_path)
        if event.anchor:
            height = self.max_depth - len(spec_path)
            self.anchors[event.anchor] = value, self.node_count - previous_count, height
        self.max_depth = max(self.max_depth, previous_depth)
        return value

    def _check_grouped_number(self, event: Any, spec_path: SpecPath) -> None:
        """Reject a thousands separator in a flow sequence: YAML reads [1,000] as 1 and 0."""
        start = event.start_mark.index
        if match := _GROUPED_NUMBER.search(self.text, start, self.text.find("]", start) + 1):
            message = f"{match[1]} may be one number or several"
            hint = f"put a space after each comma, or {NUMBER_HINT}"
            self.document.problems.append(SpecProblem(spec_path, message, hint))

    def _iter_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _compose_mapping(self, spec_path: SpecPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for event in self._iter_children():
            if not isinstance(event, yaml.ScalarEvent):
                self._raise_error(event, "expected a scalar as a key")
            key, key_path = event.value, (*spec_path, event.value)
            self._check_limits(event, 1, len(key_path))
            value = self._compose_node(next(self.events), key_path)
            if key == "<<":
                for base in reversed(value if isinstance(value, list) else [value]):
                    if not isinstance(base, dict):
                        self._raise_error(event, "expected a mapping to merge")
                    merged |= base
            elif key in explicit:
                line = self.document.key_positions[key_path][0]
                message = f"the key {quote_text(key)} is given twice, first on line {line}"
                self.document.problems.append(
                    SpecProblem(key_path, message, position=_get_position(event))
                )
            else:
                explicit[key] = value
                self.document.key_positions[key_path] = _get_position(event)
        entries = merged | explicit
        if spec_path[-1:] == ("mapping",):
            # A null replacement empties the cell, as an empty one does.
            return {key: "" if _is_null(value) else value for key, value in entries.items()}
        null_keys = {k for k, v in entries.items() if k not in _LITERAL_NULL_KEYS and _is_null(v)}
        self.document.null_paths.update((*spec_path, key) for key in null_keys)
        return {key: value for key, value in entries.items() if key not in null_keys}


def _is_null(value: Any) -> bool:
    return isinstance(value, PlainScalar) and value in ("null", "~")


def _get_position(event: Any) -> TextPosition:
    return event.start_mark.line + 1, event.start_mark.column + 1
