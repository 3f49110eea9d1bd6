"""A spec file together with a command's overrides of its input and lock."""

from pathlib import Path

from outlier_pipeline.api.pipeline import Pipeline
from outlier_pipeline.core.errors import PipelineError


class SpecFile:
    """Loads the spec at `path` once, and defers any error to `get_pipeline`.

    A command writes its CI reports for an invalid spec too, so it must first check their paths.

    Attributes:
        input_path: Overrides the spec's `input`.
        lock_path: Overrides the spec's `lock`.
        pipeline: The spec's pipeline or, if the spec is invalid, one without rules.
        error: Why the spec is invalid, if it is.
    """

    def __init__(
        self,
        path: str,
        input_path: str | None,
        lock_path: str | None = None,
        as_of: str | None = None,
    ) -> None:
        self.path, self.input_path, self.lock_path = path, input_path, lock_path
        self.error: PipelineError | None = None
        try:
            self.pipeline = Pipeline.from_yaml(path).with_as_of(as_of)
        except PipelineError as error:
            self.pipeline, self.error = Pipeline.from_dict({"rules": []}), error

    @property
    def default_lock_path(self) -> Path:
        path = Path(self.path)
        return path.parent / f"{path.stem}.lock.json"

    def get_pipeline(self) -> Pipeline:
        """Return the pipeline, with `lock_path` loaded. Raises the spec's or the lock's error."""
        if self.error:
            raise self.error
        return self.pipeline.with_lock(self.lock_path) if self.lock_path else self.pipeline
