"""The Python API, which the command line also calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeGuard, Unpack, overload

from outlier_pipeline.api.result import Result
from outlier_pipeline.api.spec_pickling import deserialize_spec_document, serialize_spec_document
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.progress import ProgressCallback, ignore_progress
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.execution.binding import list_reference_paths
from outlier_pipeline.execution.dask.result import AnyRunResult
from outlier_pipeline.execution.publishing import publish_outputs, stage_local_outputs
from outlier_pipeline.execution.run_result import RunResult, evaluate_spec
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.dataset.inputs import (
    FilePath,
    list_input_files,
    open_input,
    resolve_local_path,
)
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.dataframes import open_frame
from outlier_pipeline.io.storage.permissions import InputAccess
from outlier_pipeline.io.writers import is_table_output, open_writer, write_standalone_file
from outlier_pipeline.io.writers.access import read_input_access
from outlier_pipeline.io.writers.base import Writer
from outlier_pipeline.io.writers.file_writer import FileWriter
from outlier_pipeline.spec.document import SpecProblem, build_document
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.models import Spec
from outlier_pipeline.spec.yaml_parser import read_document

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

type PolarsData = pl.DataFrame | pl.LazyFrame | FilePath | None
type Data = PolarsData | pd.DataFrame


class CheckOptions(TypedDict, total=False):
    report: FilePath | None
    cluster: str | None
    as_of: date | str | None
    progress: ProgressCallback


class RunOptions(CheckOptions, total=False):
    output: FilePath | None
    audit: FilePath | None


class Pipeline:
    """A validated spec, optionally with a fit. Create one with `from_yaml` or `from_dict`.

    A pipeline is immutable: `fit` and `with_lock` return a new one. A pickle of it holds the
    spec as plain data and the fit in the lock format, including any training rows.

    Attributes:
        spec: The validated spec.
    """

    # A pickle refers to the class by its public import path.
    __module__ = "outlier_pipeline"

    _fit_errors: Sequence[str] = ()
    """The reasons why the fit must not be saved."""
    _fit_access: InputAccess | None = None
    """The permissions of the training data."""

    def __init__(
        self, spec: Spec, fitted_model: FittedModel | None = None, lock_path: Path | None = None
    ) -> None:
        if not isinstance(spec, Spec):
            raise TypeError("make a pipeline with Pipeline.from_yaml(path) or .from_dict(spec)")
        self.spec, self._fitted_model, self._lock_path = spec, fitted_model, lock_path

    @classmethod
    def from_yaml(cls, path: FilePath) -> Self:
        """Load and validate a YAML spec.

        Args:
            path: The spec file. Relative paths in it are resolved from its directory.

        Returns:
            A pipeline for the spec.

        Raises:
            SpecError: The file is unreadable or invalid. The error lists every problem.
        """
        return cls(load_spec(read_document(Path(path))))

    @classmethod
    def from_dict(cls, spec: Mapping[str, Any]) -> Self:
        """Validate a spec that is given as a mapping.

        Args:
            spec: The keys of a YAML spec. Relative paths are resolved from the working directory.

        Returns:
            A pipeline for the spec.

        Raises:
            SpecError: `spec` is invalid. The error lists every problem.
        """
        return cls(load_spec(build_document(spec)))

    @overload
    def run(
        self, data: PolarsData = None, **options: Unpack[RunOptions]
    ) -> Result[pl.DataFrame]: ...
    @overload
    def run(self, data: pd.DataFrame, **options: Unpack[RunOptions]) -> Result[pd.DataFrame]: ...
    def run(
        self,
        data: Data = None,
        *,
        output: FilePath | None = None,
        audit: FilePath | None = None,
        report: FilePath | None = None,
        cluster: str | None = None,
        as_of: date | str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Result[Any]:
        """Apply the rules and the checks to `data`, and write the outputs.

        A run on a frame writes only `report`, if that is given. A failed check raises nothing:
        `Result.passed` is false, and the cleaned and dropped rows are not written.

        Args:
            data: A pandas DataFrame, a Polars DataFrame or LazyFrame, the path or S3 URL of a
                file, directory or glob, or None for the spec's `input`. It is never modified.
            output: The path or S3 URL of the cleaned data. Overrides the spec's `output`.
            audit: The path or S3 URL of the audit. Overrides the spec's `audit`.
            report: The local path of the HTML report. Overrides the spec's `report`.
            cluster: The address of a Dask scheduler, or "local" to start one. Requires files.
            as_of: The date of `today`, `CURRENT_DATE` and `until`. Default: the local date.
            progress: Called with the name of the current stage and its completed fraction.

        Returns:
            The cleaned rows, dropped rows, audit and summary.

        Raises:
            SpecError: The spec or lock does not match the data, or an output path is invalid.
            DataError: The data cannot be read, judged or written, or changed during the run.
            PipelineError: Another run is writing the output, or the cluster failed.
            TypeError: `data` has another type, or is a frame while `output` or `audit` is given.
        """
        if not _is_path_or_none(data):
            if output or audit:
                raise TypeError("a run on a frame writes nothing; write result.cleaned yourself")
            return self.check(data, report=report, cluster=cluster, as_of=as_of, progress=progress)
        spec, model = self.spec, self._get_model_for_checks()
        report = resolve_local_path(spec, report, spec.settings.report, "report")
        observers, render_report = _prepare_report() if report else ([], None)
        source = self._open_source(data, cluster, writes_tables=is_table_output(spec, output))
        with open_writer(
            spec, source, self.dependency_paths, output=output, audit=audit, report=report
        ) as writer:
            result = self.with_as_of(as_of)._evaluate(
                source, model, observers, cluster, progress, writer
            )
            publish_outputs(writer, result, render_report)
        return Result(result)

    @overload
    def check(
        self, data: PolarsData = None, **options: Unpack[CheckOptions]
    ) -> Result[pl.DataFrame]: ...
    @overload
    def check(
        self, data: pd.DataFrame, **options: Unpack[CheckOptions]
    ) -> Result[pd.DataFrame]: ...
    def check(
        self,
        data: Data = None,
        *,
        report: FilePath | None = None,
        cluster: str | None = None,
        as_of: date | str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Result[Any]:
        """Apply the rules and the checks to `data`, without writing the outputs.

        Args:
            data: The input, as for `run`.
            report: The local path of an HTML report to write. The spec's `report` is ignored.
            cluster: The address of a Dask scheduler, or "local" to start one. Requires files.
            as_of: The date of `today`, `CURRENT_DATE` and `until`. Default: the local date.
            progress: Called with the name of the current stage and its completed fraction.

        Returns:
            The result that `run` would return. A failed check sets `Result.passed` to false.

        Raises:
            SpecError: The spec or lock does not match the data, or `report` is an invalid path.
            DataError: The data cannot be read or judged, or the report cannot be written.
            PipelineError: The cluster failed.
            TypeError: `data` has an unsupported type.
        """
        path, model = (
            resolve_local_path(self.spec, report, None, "report"),
            self._get_model_for_checks(),
        )
        observers, render_report = _prepare_report() if path else ([], None)
        result = self.with_as_of(as_of)._evaluate(
            self._open_source(data, cluster), model, observers, cluster, progress
        )
        if path and render_report:
            content, input_location = render_report(result).encode(), result.reader.input_location
            write_standalone_file(path, "report", content, input_location, self.dependency_paths)
        return Result(result)

    def fit(
        self,
        data: Data = None,
        *,
        cluster: str | None = None,
        as_of: date | str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        """Fit the rules on `data`, ignoring any lock. Nothing is written.

        Args:
            data: The training data, in any form that `run` accepts.
            cluster: The address of a Dask scheduler, or "local" to start one. Requires files.
            as_of: The date of `today`, `CURRENT_DATE` and `until`. Default: the local date.
            progress: Called with the name of the current stage and its completed fraction.

        Returns:
            A new pipeline that applies this fit to any data, without refitting.

        Raises:
            SpecError: The spec does not match the data.
            DataError: The data cannot be read or judged.
            PipelineError: The cluster failed.
            TypeError: `data` has an unsupported type.
        """
        return self.with_fit(
            self.with_as_of(as_of).run_fit(data, cluster=cluster, progress=progress)
        )

    def save(self, path: FilePath) -> None:
        """Write the fit as a lock, atomically. Fitted arrays go to an `.npz` file beside it.

        Args:
            path: The local path of the lock's JSON file.

        Raises:
            SpecError: There is no fit, a rule needs `store_rows`, or `path` is invalid.
            DataError: A rule had no data to fit on, or the file cannot be written.
        """
        from outlier_pipeline.execution.lock import save_lock, validation

        if (model := self.fitted_model) is None:
            raise SpecError("there is no fit to save; save the pipeline that fit() returns")
        if self._fit_errors:
            messages = [*self._fit_errors, f"{path} was not written."]
            raise validation.UnusableFitError("\n".join(messages))
        validation.require_store_rows(self.spec)
        save_lock(self.spec, model, Path(path), self._fit_access or self._read_lock_access())

    def _read_lock_access(self) -> InputAccess:
        """A copy of a lock is restricted like the original and its sidecar file."""
        paths = (path for role, path in self.dependency_paths.items() if role.startswith("lock"))
        return InputAccess.from_paths(path for path in paths if path.exists())

    def with_lock(self, path: FilePath) -> Self:
        """Load a saved fit.

        Args:
            path: A lock that `save` or `run-pipeline fit` wrote. Overrides the spec's `lock`.

        Returns:
            A new pipeline that applies that fit to any data, without refitting.

        Raises:
            SpecError: The lock is unreadable or corrupt, or is stale for this spec.
        """
        from outlier_pipeline.execution.lock import load_lock

        return type(self)(self.spec, load_lock(self.spec, Path(path)), Path(path))

    @overload
    def run_fit(self, data: Data = None) -> RunResult: ...
    @overload
    def run_fit(
        self, data: Data, *, cluster: str | None, progress: ProgressCallback
    ) -> AnyRunResult: ...
    def run_fit(
        self,
        data: Data = None,
        *,
        cluster: str | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> AnyRunResult:
        """Internal: return the run that `fit` performs, with the same parameters and errors."""
        return self._evaluate(self._open_source(data, cluster), None, (), cluster, progress)

    def with_as_of(self, as_of: date | str | None) -> Self:
        """Internal: return a pipeline whose runs take `as_of`, if it is given, as today's date."""
        if as_of is None:
            return self
        try:
            day = date.fromisoformat(as_of if isinstance(as_of, str) else as_of.isoformat()[:10])
        except ValueError:
            raise SpecError(
                f"as_of: expected a date such as 2027-06-30, found {quote_text(str(as_of))}"
            ) from None
        return type(self)(replace(self.spec, as_of=day), self._fitted_model, self._lock_path)

    def with_fit(self, result: AnyRunResult) -> Self:
        """Internal: return a new pipeline with the fit of `result`, which `run_fit` returned."""
        from outlier_pipeline.execution.lock.validation import check_lock_conflicts, iter_fit_errors

        check_lock_conflicts(self.spec, result.fitted_model)
        pipeline = type(self)(self.spec, result.fitted_model)
        pipeline._fit_errors = tuple(iter_fit_errors(result))
        pipeline._fit_access = read_input_access(result.reader.input_location)
        return pipeline

    @property
    def fitted_model(self) -> FittedModel | None:
        """Internal: the fit to apply, or None if each run fits.

        The spec's `lock` is read on each access, since `run-pipeline fit` may replace it. That
        raises the errors of `with_lock`.
        """
        if self._fitted_model is None and (lock := self.spec.settings.lock) is not None:
            return self.with_lock(self.spec.resolve_path(lock, "lock")).fitted_model
        return self._fitted_model

    def _get_model_for_checks(self) -> FittedModel | None:
        """Return `fitted_model`. Raise SpecError if there is none, and a check needs a baseline."""
        model, checks = self.fitted_model, self.spec.settings.checks
        if model is None and checks and (names := checks.list_baseline_checks()):
            message = "{} compares the input with the training data, so it needs a lock"
            hint = "run `run-pipeline fit` on the training data, then set lock: or pass --lock"
            raise self.spec.document.build_error(
                *(
                    SpecProblem(("checks", name), message.format(name), hint, at_key=True)
                    for name in names
                )
            )
        return model

    @property
    def dependency_paths(self) -> dict[str, Path]:
        """Internal: the files that a run reads besides the input, by role."""
        spec, checks = self.spec, self.spec.settings.checks
        paths = {
            "spec": spec.document.path,
            "lock": resolve_local_path(spec, self._lock_path, spec.settings.lock, "lock"),
        }
        paths |= {f"base spec {path}": Path(path) for path in spec.document.base_paths}
        paths |= list_reference_paths(spec)
        if checks and checks.suite:
            paths["suite"] = spec.resolve_path(checks.suite, "checks", "suite")
        if lock := paths["lock"]:
            from outlier_pipeline.execution.lock.arrays import list_sidecar_files

            paths |= {f"lock's sidecar file {path.name}": path for path in list_sidecar_files(lock)}
        return {role: path for role, path in paths.items() if path is not None}

    def open_reader(self, data: Data = None) -> Reader:
        """Internal: return a reader of `data`, with the parameter and the errors of `check`."""
        return open_input(self.spec, data) if _is_path_or_none(data) else open_frame(data)

    def _open_source(
        self, data: Data, cluster: str | None, *, writes_tables: bool = False
    ) -> Reader | FileListing:
        """Return a reader or, for a `cluster`, the listing of the files that its workers open."""
        if cluster is None:
            return self.open_reader(data)
        listing = list_input_files(self.spec, data) if _is_path_or_none(data) else None
        if listing is None or writes_tables:
            raise SpecError("a cluster reads and writes files, not frames or database tables")
        return listing

    def _evaluate(
        self,
        source: Reader | FileListing,
        model: FittedModel | None,
        observers: Sequence[Observer],
        cluster: str | None,
        progress: ProgressCallback,
        writer: Writer | None = None,
    ) -> AnyRunResult:
        """Run the spec on `source`, and stage the rows and the audit if `writer` is given."""
        if isinstance(source, Reader):
            result = evaluate_spec(self.spec, source, model, observers, progress)
            if writer:
                stage_local_outputs(writer, result, progress)
            return result
        from outlier_pipeline.execution.dask.runner import evaluate_on_cluster

        assert cluster is not None and isinstance(writer, FileWriter | None)
        return evaluate_on_cluster(cluster, self.spec, source, model, observers, writer, progress)

    def __getstate__(self) -> dict[str, Any]:
        from outlier_pipeline.execution.lock import serialize_lock

        model, access = self._fitted_model, self._fit_access
        return {
            "spec": serialize_spec_document(self.spec),
            "lock": model and serialize_lock(self.spec, model),
            "lock_path": self._lock_path,
            "fit_errors": self._fit_errors,
            "fit_access": access and (access.file_readers, access.private_directories),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        from outlier_pipeline.execution.lock import deserialize_lock

        self.spec = deserialize_spec_document(state["spec"])
        self._fitted_model = state["lock"] and deserialize_lock(self.spec, state["lock"])
        self._lock_path, self._fit_errors = state["lock_path"], state["fit_errors"]
        self._fit_access = state["fit_access"] and InputAccess(*state["fit_access"])


def _prepare_report() -> tuple[Sequence[Observer], Callable[[AnyRunResult], str]]:
    """Return the observers that collect the HTML report's data, and the function to render it."""
    from outlier_pipeline.reporting.renderers.html import ReportCollector, render_report

    collector = ReportCollector()
    return [collector], lambda run: render_report(run.summary, collector, run.iter_audit_frames())


def _is_path_or_none(data: object) -> TypeGuard[FilePath | None]:
    return isinstance(data, str | PathLike | None)
