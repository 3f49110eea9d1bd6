"""`checks.schema`: the input's columns, and their kinds in the first rows of each file."""

from collections.abc import Iterator, Mapping

import polars as pl

from outlier_pipeline.core.column import KIND_PLURALS, Kind
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.engine.baseline import ColumnKinds
from outlier_pipeline.io.dataset.multi_file import MultiFileReader
from outlier_pipeline.io.formats.base import HEAD_ROWS, Reader
from outlier_pipeline.io.formats.column_loader import build_parse_options
from outlier_pipeline.io.parsing import ParseOptions
from outlier_pipeline.io.parsing.candidates import count_kinds, parse_sample
from outlier_pipeline.io.parsing.typed_columns import get_column_type, is_text_dtype
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.spec.models import Spec

_SPEC_PATH = ("checks", "schema")
# The majority of a column that mixes kinds, such as codes like 12 and A7, varies between batches.
_MIN_TRAINING_FRACTION = 0.9

type KindsByFile = Mapping[str | None, ColumnKinds]
"""The key is None for an input that is not a set of files."""


def infer_kinds_by_file(spec: Spec, reader: Reader, *, is_training: bool) -> KindsByFile:
    """Return the columns of each file of `reader`, if the spec has a `schema` check."""
    required = spec.settings.checks and spec.settings.checks.required_schema
    if required != "locked":
        return {None: dict.fromkeys(reader.column_names)} if required else {}
    readers: dict[str | None, Reader] = {None: reader}
    if isinstance(reader, MultiFileReader):
        readers = dict(zip((file.name for file in reader.files), reader.file_readers, strict=True))
    min_fraction = _MIN_TRAINING_FRACTION if is_training else 0.5
    return {name: _infer_file_kinds(spec, item, min_fraction) for name, item in readers.items()}


def _infer_file_kinds(spec: Spec, reader: Reader, min_fraction: float) -> ColumnKinds:
    options = build_parse_options(reader, spec.settings.input, {})
    has_types = reader.format in ("parquet", "arrow")
    kinds = {
        cells.name: options.declared_kinds.get(cells.name)
        or _infer_kind(cells.alias("text"), options, min_fraction, has_types=has_types)
        for cells in reader.read_head().head(HEAD_ROWS)
    }
    # A separator at the end of each line makes a column with no name and no value.
    names = zip(reader.column_names, reader.header, strict=True)
    return {name: kinds[name] for name, header_name in names if header_name or kinds[name]}


def _infer_kind(
    cells: pl.Series, options: ParseOptions, min_fraction: float, *, has_types: bool
) -> Kind | None:
    if cells.null_count() == len(cells):
        return None
    if not is_text_dtype(cells.dtype):
        return get_column_type(cells.dtype).kind
    result = count_kinds(text := cells.cast(pl.String), options)
    if not result.nonmissing_count:
        return None
    # A typed format has a numeric type, so digits in a string column are text.
    kinds: list[Kind] = ["date"] if has_types else ["date", "number", "boolean"]
    # `count_kinds` gives upper bounds: 30.06.2026 matches the pattern of a number.
    counts = {
        kind: result.kind_counts[kind] and parse_sample(text, kind, options).kind_counts[kind]
        for kind in kinds
    }
    kind = max(kinds, key=counts.__getitem__)
    fraction = counts[kind] / result.nonmissing_count
    return kind if fraction > min_fraction else "text" if 1 - fraction >= min_fraction else None


def merge_training_kinds(kinds_by_file: KindsByFile) -> ColumnKinds:
    """Return each column's kind, or None if the files disagree on it."""
    files = list(kinds_by_file.values())
    observed = {name: {kinds.get(name) for kinds in files} - {None} for name in files[0]}
    return {name: kinds.pop() if len(kinds) == 1 else None for name, kinds in observed.items()}


def check_schema(
    expected: ColumnKinds, kinds_by_file: KindsByFile, *, is_locked: bool
) -> CheckResult:
    """Compare the input with `expected`. It may have other columns unless `is_locked`."""
    header = Header(next(iter(kinds_by_file.values())))
    matches = {name: header.find_matches(name) for name in expected}
    missing = [name for name in expected if not matches[name]]
    matched = {match for name in expected for match in matches[name]}
    added = [name for name in header.names if name not in matched] if is_locked else []
    changes = dict(_iter_kind_changes(expected, kinds_by_file))
    problems = [
        f"{state} {'columns' if len(names) > 1 else 'column'} {format_list(map(quote_text, names))}"
        for state, names in (("missing", missing), ("new", added))
        if names
    ]
    problems += [format_list(changes.values(), limit=10)] if changes else []
    columns = format_count(len(expected), "column")
    message = f"the input has the {columns} " + (
        "of the training data" if is_locked else "required"
    )
    limit = "locked" if is_locked else ", ".join(expected)
    count = len(missing) + len(added) + len(changes)
    return CheckResult(
        "schema", limit, count, not count, "; ".join(problems) or message, _SPEC_PATH
    )


def _iter_kind_changes(
    expected: ColumnKinds, kinds_by_file: KindsByFile
) -> Iterator[tuple[str, str]]:
    """Yield the name and the description of each column of another kind, the first file last."""
    for file_name, kinds in reversed(list(kinds_by_file.items())):
        header, location = Header(kinds), f" in {quote_text(file_name)}" if file_name else ""
        for name, old in expected.items():
            for new in (kinds[match] for match in header.find_matches(name)):
                if old and new and old != new:
                    change = f"holds {KIND_PLURALS[new]}{location}, not {KIND_PLURALS[old]}"
                    yield name, f"{quote_text(name)} {change}"
