"""Fits a spec file and saves its lock."""

from dataclasses import dataclass

from outlier_pipeline.api.overwrite_check import check_requested_paths
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.execution.lock import validation
from outlier_pipeline.execution.lock.arrays import list_sidecar_files
from outlier_pipeline.io.dataset.inputs import resolve_local_path
from outlier_pipeline.reporting.summary import Summary


@dataclass(frozen=True)
class LockFitResult:
    training_summary: Summary
    summary: Summary
    """`training_summary` with the lock's files, or with the status `failed` if it has none."""
    messages: list[str]
    """Warnings or, if the lock was not written, the reason."""
    is_saved: bool


def fit_and_save_lock(
    spec_file: SpecFile, lock_path: str | None, cluster: str | None, progress: ProgressCallback
) -> LockFitResult:
    """Save the lock at `lock_path`, at the spec's `lock`, or else next to the spec."""
    pipeline = spec_file.get_pipeline()
    spec = pipeline.spec
    path = resolve_local_path(spec, lock_path, spec.settings.lock, "lock")
    path = path or spec_file.default_lock_path
    check_requested_paths({"lock": path}, [spec_file], protect_locks=False)
    validation.require_store_rows(spec)
    run_result = pipeline.run_fit(spec_file.input_path, cluster=cluster, progress=progress)
    try:
        pipeline.with_fit(run_result).save(path)
    except validation.UnusableFitError as error:
        summary = run_result.summary | {"status": "failed"}
        return LockFitResult(run_result.summary, summary, [str(error)], is_saved=False)

    paths = map(str, (path, *list_sidecar_files(path)))
    outputs = dict(zip(("lock", "arrays"), paths, strict=False))
    warnings = []
    if not run_result.passed:
        warnings.append("warning: the training data fails the checks above. The lock was written.")
    if labels := validation.find_rules_storing_rows(run_result):
        warnings.append(
            f"warning: {outputs['arrays']} holds training rows, for "
            f"{format_list(map(quote_text, labels))}. Share it only with readers of the data."
        )
    summary = run_result.summary | {"outputs": outputs, "rules_holding_rows": labels}
    return LockFitResult(run_result.summary, summary, warnings, is_saved=True)
