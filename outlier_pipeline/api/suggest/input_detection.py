"""Opens an input that has no spec, and infers the `input` options that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from outlier_pipeline.io.dataset.inputs import open_input
from outlier_pipeline.io.formats.base import FileReader, NoHeaderError, Reader
from outlier_pipeline.io.formats.structure.header import is_label_sequence
from outlier_pipeline.spec.document import build_document
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.models import Spec


@dataclass(frozen=True, eq=False)
class OpenedInput:
    location: str
    options: dict[str, Any]
    spec: Spec
    reader: Reader
    detected_keys: frozenset[str] = frozenset()
    """The keys of `options` that were inferred from the data, and not given by the user."""

    @classmethod
    def from_location(
        cls, data: str, options: dict[str, Any], header_names: Sequence[str] = ()
    ) -> OpenedInput:
        """Open `data`. `header_names` confirm a header that would otherwise be detected as data."""
        key_setting = {"key": list(header_names)} if header_names else {}
        database = {"database": data} if "table" in options else {}
        spec = load_spec(build_document({"input": options | database, "rules": []} | key_setting))
        return cls(data, options, spec, open_input(spec, None if database else data))


def open_input_without_spec(
    data: str, options: dict[str, Any], detected_options: dict[str, Any] | None = None
) -> OpenedInput:
    """Open `data` with the user's `options` and any `detected_options`."""
    opened_input = _open_with_column_names(data, options | (detected_options or {}))
    return replace(opened_input, detected_keys=frozenset(opened_input.options.keys() - options))


def _open_with_column_names(data: str, options: dict[str, Any]) -> OpenedInput:
    """Open `data`, and generate column names if it has no header."""
    try:
        return OpenedInput.from_location(data, options)
    except NoHeaderError as error:
        if is_label_sequence(error.cells):
            return OpenedInput.from_location(data, options, error.cells)
        opened_input = OpenedInput.from_location(
            data, options | {"columns": _generate_column_names(len(error.cells))}
        )
        # The other files of a multi-file input may have a header.
        if not isinstance(opened_input.reader, FileReader):
            raise
        return opened_input


def _generate_column_names(column_count: int) -> list[str]:
    return [f"column_{number}" for number in range(1, column_count + 1)]
