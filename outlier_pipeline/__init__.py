"""Clean outliers from a YAML spec, with an audit of every decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from outlier_pipeline.core.errors import DataError, PipelineError, SpecError
from outlier_pipeline.core.version import __version__

if TYPE_CHECKING:
    from outlier_pipeline.api.pipeline import Pipeline
    from outlier_pipeline.api.result import Result

__all__ = ["DataError", "Pipeline", "PipelineError", "Result", "SpecError", "__version__"]


def __getattr__(name: str) -> Any:
    # These import Polars, which `run-pipeline --help` must not wait for.
    if name in ("Pipeline", "Result"):
        return getattr(import_module(f"{__name__}.api.{name.lower()}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
