"""Drafts a spec from a profile of the data."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from outlier_pipeline.api.suggest.input_detection import OpenedInput, open_input_without_spec
from outlier_pipeline.api.suggest.paths import check_draft_path
from outlier_pipeline.api.suggest.planner import plan_draft
from outlier_pipeline.api.suggest.profile import profile_input
from outlier_pipeline.api.suggest.yaml_writer import render_draft
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import SpecError, suggest_close_match
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.io.formats.base import AmbiguousRecordError
from outlier_pipeline.io.storage.staging import write_atomically
from outlier_pipeline.io.writers.access import read_input_access

_MAX_OPTION_REVISIONS = 5


def suggest_spec(
    data: str,
    options: Mapping[str, Any],
    *,
    spec_path: Path | None = None,
    target: str | None = None,
) -> str:
    """Return a commented draft spec.

    Args:
        data: The path, glob or URL of the input.
        options: Options of the spec's `input`.
        spec_path: A new file to write the draft to. The draft's paths are relative to it.
        target: A column that no rule may use.
    """
    if spec_path is not None and spec_path.exists(follow_symlinks=False):
        raise SpecError(f"{spec_path} already exists", hint="choose another name, or remove it")
    if "table" in options and "://" not in data:
        data = f"sqlite:///{data}"
    detected_options: dict[str, Any] = {}
    revision_count = 0
    while True:
        try:
            opened_input = open_input_without_spec(data, dict(options), detected_options)
            return _write_draft(opened_input, spec_path, target)
        except AmbiguousRecordError as error:
            # The draft excludes totals and footnotes, but never overrides a given option.
            revision_count += 1
            if revision_count > _MAX_OPTION_REVISIONS or error.options.keys() & options.keys():
                raise
            detected_options |= error.options


def _write_draft(opened_input: OpenedInput, spec_path: Path | None, target: str | None) -> str:
    if spec_path is not None:
        check_draft_path(opened_input, spec_path)
    with translate_io_errors(f"read {opened_input.reader.label}"):
        draft = _build_draft(opened_input, spec_path, _resolve_target(opened_input, target))
    if spec_path is not None:
        with translate_io_errors(f"write {spec_path}"):
            # The draft quotes values and statistics, so it inherits the input's permissions.
            access = read_input_access(opened_input.reader.input_location)
            write_atomically(spec_path, draft.encode(), access)
    return draft


def _resolve_target(opened_input: OpenedInput, target: str | None) -> str | None:
    if target is None:
        return None
    names = opened_input.reader.column_names
    if len(matches := Header(names).find_matches(target)) != 1:
        hint = (
            suggest_close_match(target, names)
            or f"the columns are {format_list(map(quote_text, names))}"
        )
        raise SpecError(f"--target: no column {quote_text(target)}", hint=hint)
    return matches[0]


def _build_draft(opened_input: OpenedInput, spec_path: Path | None, target: str | None) -> str:
    reader, profile = opened_input.reader, profile_input(opened_input)
    name_counts = Counter(reader.header)
    unusable = profile.parse_errors | {
        name: "several columns have this name; rename them in the data"
        for header_name, name in zip(reader.header, reader.column_names, strict=True)
        if header_name and name_counts[header_name] > 1
    }
    blank_columns = {
        name
        for header_name, name in zip(reader.header, reader.column_names, strict=True)
        if not header_name
        and name in profile.sample
        and profile.sample[name].get_missing_mask().all()
    }
    plan, unusable = plan_draft(opened_input, profile, target, unusable, blank_columns)
    reader.check_unchanged()
    return render_draft(opened_input, spec_path, profile, plan, unusable)
