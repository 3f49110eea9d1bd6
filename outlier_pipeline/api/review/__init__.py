"""Appends a spec's undecided flags to a review file."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from outlier_pipeline.api.overwrite_check import check_requested_paths
from outlier_pipeline.api.review.flag_collector import UndecidedFlagCollector
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.core.column_names import Header, deduplicate_names
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError, InputChangedError
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.execution.exemption_loading import load_exemptions, open_review_file
from outlier_pipeline.execution.run_result import evaluate_spec
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.registry import resolve_format
from outlier_pipeline.io.formats.review_file import (
    DECISION_COLUMNS,
    ENTRY_COLUMNS,
    MATCHED_COLUMNS,
    ReviewFile,
    write_review_file,
)
from outlier_pipeline.io.parsing.typed_columns import cast_to_text
from outlier_pipeline.io.storage.staging import open_staging_area
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.models import Spec


@dataclass(frozen=True)
class ReviewResult:
    added_count: int
    undecided_count: int
    """The file's rows without a decision, including the added ones."""
    keyless_count: int
    """The flags that were omitted because their row has no key."""
    is_listed: bool
    """Whether the spec's `exceptions` names the file."""
    is_lock_missing: bool
    """Whether no rule was evaluated, because `fit` has yet to write the spec's `lock`."""


def update_review_file(spec_file: SpecFile, path: Path, progress: ProgressCallback) -> ReviewResult:
    """Create the file `path`, or append the flags that it does not list yet."""
    pipeline = spec_file.get_pipeline()
    spec, file_format = pipeline.spec, resolve_format(path)
    if not spec.settings.key:
        message = "a review file identifies rows by key, and this spec has none"
        raise spec.document.build_error(SpecProblem((), message, "add key: with the id column"))
    is_listed = path.resolve() in map(Path.resolve, spec.list_review_paths().values())
    run_outputs = dict.fromkeys(("output", "audit", "report"))
    access = check_requested_paths(
        {"review file": path}, [spec_file], protect_review_files=False, run_outputs=run_outputs
    )
    with translate_io_errors(f"write {path}"), open_staging_area([path], access) as staging:
        previous = open_review_file(path) if path.exists() else None

        def open_file(other: Path) -> ReviewFile | None:
            if other.resolve() == path.resolve():
                return previous
            return open_review_file(other) if other.exists() else None

        items = spec.settings.exceptions + (() if is_listed else (str(path.absolute()),))
        settings = spec.settings.model_copy(update={"checks": None, "exceptions": items})
        spec = replace(spec, settings=settings)
        spec = replace(spec, exemptions=load_exemptions(spec, open_file))
        reader, collector = pipeline.open_reader(spec_file.input_path), UndecidedFlagCollector()
        # `fit` requires the review file, so creating that file cannot require the lock.
        is_lock_missing = is_listed and previous is None and _is_lock_missing(spec_file)
        if not is_lock_missing:
            evaluate_spec(spec, reader, pipeline.fitted_model, [collector], progress)
        flags = collector.build_frame()
        new_flags = flags.drop_nulls("key").unique(
            MATCHED_COLUMNS, keep="first", maintain_order=True
        )
        pending_count = 0
        if previous is not None:
            pending = (
                previous.decode_entries().filter(pl.col("decision").is_null()).drop_nulls("key")
            )
            pending_count = pending.height
            new_flags = new_flags.join(
                pending, on=MATCHED_COLUMNS, how="anti", nulls_equal=True, maintain_order="left"
            )
        if previous is None or new_flags.height:
            _check_rewritable(previous)
            new_rows = _build_rows(new_flags, spec, reader)
            write_review_file(previous, new_rows, staging.create_temporary_file(path), file_format)
            if previous is not None:
                previous.reader.check_unchanged()
            elif path.exists():
                raise InputChangedError(f"{path} was created by another process during the run")
            staging.publish_files([path])
    added_count = new_flags.height
    undecided_count, keyless_count = pending_count + added_count, flags["key"].null_count()
    return ReviewResult(added_count, undecided_count, keyless_count, is_listed, is_lock_missing)


def _is_lock_missing(spec_file: SpecFile) -> bool:
    """Return whether the run would use the spec's `lock`, and that file does not exist."""
    spec = spec_file.pipeline.spec
    if spec_file.lock_path or spec.settings.lock is None:
        return False
    return not spec.resolve_path(spec.settings.lock, "lock").exists()


def _check_rewritable(file: ReviewFile | None) -> None:
    """Raise DataError if rewriting the table of `file` would discard other content."""
    if file is not None and (content := file.find_unpreserved_content()):
        message = f"{file.label} has {content}, which appending flags would discard"
        hint = "keep only a table of values in it, or pass a new --output and list both files"
        raise DataError(message, hint=f"{hint} under exceptions:")


def _build_rows(flags: pl.DataFrame, spec: Spec, reader: Reader) -> pl.DataFrame:
    """Return `flags` with empty decisions, and with the other input columns of their rows."""
    header, reserved = Header(reader.column_names), Header(ENTRY_COLUMNS)
    key_names = {match for name in spec.settings.key for match in header.find_matches(name)}
    names, rows = [name for name in reader.column_names if name not in key_names], flags["row"]
    columns = [
        *flags.select(MATCHED_COLUMNS),
        *(pl.Series(name, [None] * len(rows), pl.String) for name in DECISION_COLUMNS),
    ]
    frames: list[pl.DataFrame] = []
    for batch in reader.iter_batches(names) if names else ():
        start, stop = rows.search_sorted(
            pl.Series([batch.first_row, batch.first_row + batch.row_count])
        )
        if start < stop or not frames:
            frames.append(batch.read_frame(names)[rows[start:stop] - batch.first_row])
    reader.check_unchanged()
    labels = deduplicate_names(f"input.{n}" if reserved.find_matches(n) else n for n in names)
    context = zip(pl.concat(frames) if frames else (), labels, strict=True)
    return pl.DataFrame(
        [*columns, *(cast_to_text(column).alias(label) for column, label in context)]
    )
