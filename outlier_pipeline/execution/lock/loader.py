"""Reads and validates a lock, which is untrusted input."""

from codecs import BOM_UTF8
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import polars as pl
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import from_json

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import escape_control_characters, quote_text
from outlier_pipeline.engine.model import FittedModel, RuleFit, StepFit
from outlier_pipeline.engine.selection import build_steps
from outlier_pipeline.execution.lock.arrays import (
    ArraysByGroup,
    deserialize_arrays,
    format_array_prefix,
    read_sidecar_file,
)
from outlier_pipeline.execution.lock.baseline import deserialize_baseline
from outlier_pipeline.execution.lock.canonical_json import canonicalize_lock
from outlier_pipeline.execution.lock.schema import (
    LOCK_FORMAT_VERSION,
    SECTION_SEPARATOR,
    SIGNATURE_BYTES,
    StoredArrays,
    StoredLock,
    StoredRule,
    StoredStep,
    deserialize_column_type,
    has_valid_checksum,
    is_lock,
)
from outlier_pipeline.execution.lock.staleness import check_lock_staleness
from outlier_pipeline.execution.lock.statistics import parse_group_keys, parse_statistics
from outlier_pipeline.rules.detectors.base import Fit
from outlier_pipeline.spec.models import Rule, Spec

_REFIT_HINT = "write it with `run-pipeline fit`"
_MALFORMED_LOCK_ERRORS = (
    *(ValueError, TypeError, AttributeError, OverflowError, EOFError, RuntimeError),
    *(BadZipFile, pl.exceptions.PolarsError),
)


def load_lock(spec: Spec, path: Path) -> FittedModel:
    """Read the lock at `path`. Raises SpecError if it is missing, invalid or stale for `spec`."""
    try:
        with path.open("rb") as file:
            document = file.read(SIGNATURE_BYTES)
            if is_lock(document):
                document += file.read()
        return parse_lock(spec, document, str(path), partial(read_sidecar_file, path))
    except OSError as error:
        raise SpecError(
            f"cannot read the lock {path}: {error.strerror}", hint=_REFIT_HINT
        ) from None


def deserialize_lock(spec: Spec, content: bytes) -> FittedModel:
    """Invert `serialize_lock`. Raises SpecError if `content` is corrupt or stale for `spec`."""
    document, _, archive = content.partition(SECTION_SEPARATOR)
    return parse_lock(spec, document, "<pickle>", lambda _: archive)


def parse_lock(
    spec: Spec, document: bytes, label: str, read_archive: Callable[[StoredArrays], bytes]
) -> FittedModel:
    """Parse a lock's JSON `document`. Errors refer to it as `label`.

    `read_archive` returns the content of the sidecar file, and is called only if there is one.
    """
    try:
        stored = _parse_document(document, label)
        check_lock_staleness(spec, stored, label)
        arrays = (
            deserialize_arrays(read_archive(stored.arrays), stored.arrays) if stored.arrays else {}
        )
        rules = {
            rule.label: _restore_rule_fit(rule, stored.rules[rule.label], arrays)
            for rule in spec.rules
        }
    except _MALFORMED_LOCK_ERRORS as error:
        message = f"the lock {label} is corrupt: {_describe_error(error)}"
        raise SpecError(message, hint=f"restore it, or {_REFIT_HINT}") from None
    column_types = {
        name: deserialize_column_type(column_type) for name, column_type in stored.columns.items()
    }
    return FittedModel(column_types, rules, deserialize_baseline(stored.baseline))


def _describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        return escape_control_characters(
            f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
        )
    return escape_control_characters(str(error).partition("\n")[0])


def _parse_document(document: bytes, label: str) -> StoredLock:
    if not is_lock(document):
        raise SpecError(f"{label} is not a lock, or is corrupt", hint=_REFIT_HINT)
    # Git may change the line endings. Restoring them avoids canonicalizing the whole lock.
    content = document.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
    tree = from_json(content, allow_inf_nan=False)
    if isinstance(tree.get("format"), int) and tree["format"] > LOCK_FORMAT_VERSION:
        message = f"the lock {label} has format {tree['format']}, expected {LOCK_FORMAT_VERSION}"
        raise SpecError(message, hint=f"upgrade outlier_pipeline, or {_REFIT_HINT}")
    if not has_valid_checksum(content):
        content = canonicalize_lock(tree)
        if not has_valid_checksum(content):
            raise ValueError("it was edited or merged, and no longer matches its checksum")
        tree = from_json(content)
    stored = StoredLock.model_validate(tree)
    if sorted(stored.order) != sorted(stored.rules):
        raise ValueError("its order does not list its rules")
    return stored


def _restore_rule_fit(rule: Rule, stored: StoredRule, arrays: ArraysByGroup) -> RuleFit:
    column_labels = [step.column_label for step in build_steps(rule, stored.columns)]
    has_same_columns = rule.named_columns in (None, stored.columns)
    if not has_same_columns or column_labels != [step.column for step in stored.steps]:
        raise ValueError(f"its columns are not those of the rule {quote_text(rule.label)}")
    steps = (
        _restore_step_fit(rule, step_index, step, arrays)
        for step_index, step in enumerate(stored.steps)
    )
    return RuleFit(stored.columns, tuple(steps))


def _restore_step_fit(
    rule: Rule, step_index: int, stored: StoredStep, arrays: ArraysByGroup
) -> StepFit:
    keys = groups = overall = None
    if stored.groups is not None:
        if not (rule.group_by and stored.groups):
            raise ValueError(f"its groups are not those of the rule {quote_text(rule.label)}")
        keys = parse_group_keys(list(stored.groups), len(rule.group_by))
        group_indices = range(keys.height if arrays else 0)
        prefixes = [format_array_prefix(rule.index, step_index, index) for index in group_indices]
        group_arrays = _get_arrays(arrays, prefixes)
        groups = Fit(parse_statistics(list(stored.groups.values()), stored.fields), group_arrays)
    if stored.overall is not None:
        group_arrays = _get_arrays(arrays, [format_array_prefix(rule.index, step_index, None)])
        overall = Fit(parse_statistics([stored.overall], stored.fields), group_arrays)
    transform = None if stored.transform is None else _TransformParameters(stored.transform)
    return StepFit(keys, groups, overall, transform)


def _get_arrays(arrays: ArraysByGroup, prefixes: list[str]) -> list[Mapping[str, NDArray[Any]]]:
    """Return one mapping per prefix, or none if no prefix has an array."""
    arrays_by_prefix = [arrays.get(name, {}) for name in prefixes]
    return arrays_by_prefix if any(arrays_by_prefix) else []


class _TransformParameters(dict[str, float]):
    """Reports a missing parameter on access, since only the transform knows which it needs."""

    def __missing__(self, name: str) -> float:
        message = f"the lock is corrupt: a transform has no {quote_text(name)}"
        raise SpecError(message, hint=_REFIT_HINT)
