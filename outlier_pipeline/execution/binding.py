"""Resolves what a spec refers to outside itself, once at the start of a run."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError, suggest_close_match
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.execution.exemption_loading import load_exemptions
from outlier_pipeline.io.formats.registry import open_file_reader
from outlier_pipeline.io.parsing.typed_columns import cast_to_text, is_text_dtype
from outlier_pipeline.rules.context import RunContext
from outlier_pipeline.spec.models import Rule, Spec
from outlier_pipeline.spec.read_options import ReadOptions


def bind_spec(spec: Spec) -> Spec:
    """Return `spec` with today's date fixed, and with its reference tables and exceptions read."""
    spec = replace(spec, as_of=spec.today)
    spec = replace(spec, exemptions=spec.exemptions or load_exemptions(spec))
    return replace(spec, rules=tuple(_bind_rule(spec, rule) for rule in spec.rules))


def list_reference_paths(spec: Spec) -> dict[str, Path]:
    """Return the reference tables and review files by role, so that no output replaces one."""
    review_paths = {f"review file {path}": path for path in spec.list_review_paths().values()}
    return review_paths | {
        f"reference table of {quote_text(rule.label)}": _resolve_reference_path(spec, rule, key)
        for rule in spec.rules
        for key in rule.detector.get_references()
    }


def _resolve_reference_path(spec: Spec, rule: Rule, key: str) -> Path:
    path = rule.detector.get_references()[key].path
    return spec.resolve_path(path, *rule.get_spec_path(key, "path"))


def _bind_rule(spec: Spec, rule: Rule) -> Rule:
    values = {}
    for key, reference in rule.detector.get_references().items():
        with spec.document.attach_spec_location(rule.get_spec_path(key)):
            values[key] = _read_column(_resolve_reference_path(spec, rule, key), reference.column)
    detector = rule.detector.bind(RunContext(spec.today, values))
    return rule if detector is rule.detector else rule.model_copy(update={"detector": detector})


def _read_column(path: Path, name: str) -> pl.Series:
    """Return the column `name` of the file at `path` as text."""
    with translate_io_errors(f"read {path}"):
        reader = open_file_reader(path, ReadOptions.model_construct(), [name])
        names = reader.column_names
        if len(matches := Header(names).find_matches(name)) != 1:
            hint = (
                suggest_close_match(name, names)
                or f"its columns are {format_list(map(quote_text, names))}"
            )
            raise DataError(f"{path} has no single column {quote_text(name)}", hint=hint)
        cells = pl.concat(
            batch.read_frame(matches).to_series() for batch in reader.iter_batches(matches)
        )
    cells = cells.alias("value")
    text = cells.cast(pl.String) if is_text_dtype(cells.dtype) else cast_to_text(cells)
    if text.null_count() == len(text):
        raise DataError(f"the column {quote_text(name)} of {path} has no values")
    return text
