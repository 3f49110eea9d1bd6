"""Compares the results of two specs on the same data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from outlier_pipeline.api.diff.comparison import SpecDiff, compare_runs
from outlier_pipeline.api.diff.git_revision import GitCommit
from outlier_pipeline.api.diff.runner import DiffSide, copy_input_location, open_reader_pair
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.core.errors import SpecError, SpecProblemsError
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.execution.lock import load_lock
from outlier_pipeline.spec.models import Spec


def diff_specs(
    baseline: SpecFile | str, new_file: SpecFile, progress: ProgressCallback, *, refit: bool
) -> SpecDiff:
    """Run two specs on the input of `new_file`, and compare their audits.

    Args:
        baseline: The old spec, or the git revision at which to read `new_file`.
        new_file: The new spec.
        progress: Receives the progress of each run.
        refit: Whether to ignore both specs' locks.
    """

    def load_model(spec: Spec, load: Callable[[Spec, Path], FittedModel]) -> FittedModel | None:
        if refit or spec.settings.lock is None:
            return None
        try:
            return load(spec, spec.resolve_path(spec.settings.lock, "lock"))
        except SpecError as error:
            hint = "--refit compares the two specs without their locks"
            raise SpecProblemsError([error], hint=hint) from None

    new = new_file.get_pipeline().spec
    if isinstance(baseline, str):
        commit = GitCommit(baseline, Path(new_file.path))
        old = replace(commit.read_spec(), as_of=new.as_of)
        old = replace(old, exemptions=commit.read_exemptions(old))
        old_model = load_model(old, commit.read_lock)
    else:
        old_model = load_model(old := baseline.get_pipeline().spec, load_lock)
    new_model = load_model(new, load_lock)
    old = replace(copy_input_location(old, new), as_of=new.as_of)
    new = copy_input_location(new, old)
    old_reader, new_reader = open_reader_pair(old, new, new_file.input_path)
    return compare_runs(
        DiffSide(old, old_model, old_reader, progress),
        DiffSide(new, new_model, new_reader, progress),
    )
