"""Writes a lock. After an interruption, either the old or the new pair of files is usable."""

import hashlib
from pathlib import Path
from typing import Any

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.engine.model import FittedModel, StepFit
from outlier_pipeline.engine.selection import build_steps
from outlier_pipeline.execution.lock.arrays import (
    ArraysByGroup,
    format_array_prefix,
    get_sidecar_path,
    list_sidecar_files,
    serialize_arrays,
)
from outlier_pipeline.execution.lock.baseline import serialize_baseline
from outlier_pipeline.execution.lock.canonical_json import render_lock
from outlier_pipeline.execution.lock.schema import (
    CHECKSUM_PLACEHOLDER,
    LOCK_DESCRIPTION,
    LOCK_FORMAT_VERSION,
    SECTION_SEPARATOR,
    SIGNATURE_BYTES,
    insert_checksum,
    is_lock,
    serialize_column_type,
)
from outlier_pipeline.execution.lock.staleness import get_rule_effects, get_rule_settings
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.permissions import InputAccess
from outlier_pipeline.io.storage.staging import check_overwrite_conflicts, open_staging_area
from outlier_pipeline.spec.models import Rule, Spec


def serialize_lock(spec: Spec, model: FittedModel) -> bytes:
    """Return the lock's JSON and its arrays as one byte string, for `deserialize_lock`."""
    return SECTION_SEPARATOR.join(_serialize_sections(spec, model))


def _serialize_sections(spec: Spec, model: FittedModel) -> tuple[bytes, bytes]:
    """Return the lock's JSON and its NumPy archive, which is empty if there are no arrays."""
    arrays, effects = _collect_arrays(spec, model), get_rule_effects(spec)
    archive = serialize_arrays(arrays) if arrays else b""
    sha256 = hashlib.sha256(archive).hexdigest()
    tree = {
        "about": LOCK_DESCRIPTION,
        "arrays": {"sha256": sha256, "size": len(archive)} if archive else None,
        **serialize_baseline(model.baseline),
        "checksum": CHECKSUM_PLACEHOLDER,
        "columns": {
            name: serialize_column_type(column_type)
            for name, column_type in model.column_types.items()
        },
        "format": LOCK_FORMAT_VERSION,
        "order": [rule.label for rule in spec.rules],
        "rules": {
            rule.label: _serialize_rule(spec, rule, effects[rule.index], model)
            for rule in spec.rules
        },
    }
    return insert_checksum(render_lock(tree)), archive


def save_lock(spec: Spec, model: FittedModel, path: Path, access: InputAccess) -> None:
    """Write the sidecar file, then the lock at `path`. `access` limits their permissions."""
    document, archive = _serialize_sections(spec, model)
    contents = (
        {get_sidecar_path(path, hashlib.sha256(archive).hexdigest()): archive} if archive else {}
    )
    contents[path] = document
    with translate_io_errors(f"write {path}"):
        _check_replaceable(spec, path)
        with open_staging_area(list(reversed(contents)), access) as staging:
            for target, content in contents.items():
                # The sidecar file's name changes with its content, but its permissions must not.
                permissions_source = (
                    path if target == path else next(iter(list_sidecar_files(path)), path)
                )
                temporary = staging.create_temporary_file(target, permissions_source)
                temporary.write_bytes(content)
                LocalPath(temporary).fsync()
            for target in contents:
                staging.publish_files([target])
                LocalPath(target).resolve_path().parent.fsync()
            for stale_path in set(list_sidecar_files(path)) - set(contents):
                stale_path.unlink()


def _check_replaceable(spec: Spec, path: Path) -> None:
    check_overwrite_conflicts(
        {"lock": path}, {"spec": spec.document.path} if spec.document.path else {}
    )
    # A file that is named like a lock is replaceable even if its content is unrecognizable.
    if path.exists() and not path.name.endswith(("lock.json", ".lock")):
        with path.open("rb") as file:
            start = file.read(SIGNATURE_BYTES)
        if start and not is_lock(start):
            message = f"the lock would overwrite {path}, which is not a lock"
            raise SpecError(message, hint="use a separate path, or remove that file")


def _collect_arrays(spec: Spec, model: FittedModel) -> ArraysByGroup:
    arrays = {}
    for rule in spec.rules:
        for step_index, step in enumerate(model.rule_fits[rule.label].step_fits):
            for group, group_arrays in enumerate(step.group_fit.arrays if step.group_fit else ()):
                arrays[format_array_prefix(rule.index, step_index, group)] = group_arrays
            for group_arrays in step.overall_fit.arrays if step.overall_fit else ():
                arrays[format_array_prefix(rule.index, step_index, None)] = group_arrays
    return {name: group_arrays for name, group_arrays in arrays.items() if group_arrays}


def _serialize_rule(
    spec: Spec, rule: Rule, effect: dict[str, Any], model: FittedModel
) -> dict[str, Any]:
    fit = model.rule_fits[rule.label]
    steps = zip(build_steps(rule, fit.columns), fit.step_fits, strict=True)
    return {
        "columns": fit.columns,
        "effect": effect,
        "settings": get_rule_settings(spec, rule),
        "steps": [
            {"column": step.column_label, **_serialize_step(step_fit)} for step, step_fit in steps
        ],
    }


def _serialize_step(fit: StepFit) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    if fit.group_fit is not None or fit.overall_fit is not None:
        schema = fit.combined_fit.stats.schema
        stored["fields"] = {name: str(dtype) for name, dtype in schema.items()}
    if fit.group_keys is not None and fit.group_fit is not None:
        stored["groups"] = fit.group_keys, fit.group_fit.stats
    if fit.overall_fit is not None:
        stored["overall"] = fit.overall_fit.stats
    if fit.transform_parameters is not None:
        stored["transform"] = fit.transform_parameters
    return stored
