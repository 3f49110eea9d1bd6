"""Runs two specs on the same data."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from outlier_pipeline.api.result import Result
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.execution.exemption_loading import load_exemptions
from outlier_pipeline.execution.run_result import evaluate_spec
from outlier_pipeline.io.dataset.inputs import open_input
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.reporting.summary import Summary
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.dependencies import get_expected_columns
from outlier_pipeline.spec.io_options import Input
from outlier_pipeline.spec.models import Spec
from outlier_pipeline.spec.read_options import ReadOptions

EXEMPTION_REASON_MARKER = ""
"""Replaces the reason of each `keep` exemption, to identify its audit rows. No rule has it."""


def copy_input_location(spec: Spec, other: Spec) -> Spec:
    """Return `spec` with the input location of `other`, keeping its own read options."""
    location_keys = Input.model_fields.keys() - ReadOptions.model_fields.keys()
    location = {key: getattr(other.settings.input, key) for key in location_keys}
    if not any(location.values()):
        return spec
    settings = spec.settings.model_copy(
        update={"input": spec.settings.input.model_copy(update=location)}
    )
    # The location is relative to the file of `other` that holds it.
    document = spec.document
    sources = {
        spec_path: (document.get_source(spec_path)[0], other.document.get_source(spec_path)[1])
        for spec_path in (("input",), ("input", "database"))
    }
    return replace(
        spec, settings=settings, document=replace(document, sources=document.sources | sources)
    )


def open_reader_pair(old: Spec, new: Spec, input_path: str | None) -> tuple[Reader, Reader]:
    """Open the input of each spec.

    Specs with the same read options share one reader, and thus its index, hash or snapshot.
    """
    old_reader = open_input(old, input_path)
    has_same_columns = get_expected_columns(old) == get_expected_columns(new)
    can_share = has_same_columns and old.settings.input == new.settings.input
    return old_reader, old_reader if can_share else open_input(new, input_path)


@dataclass(frozen=True)
class DiffSide:
    """One of the two compared specs. It runs on first use."""

    spec: Spec
    fitted_model: FittedModel | None
    reader: Reader
    progress: ProgressCallback

    @cached_property
    def _result(self) -> Result:
        return self._run_spec(())

    @property
    def summary(self) -> Summary:
        return self._result.summary

    @property
    def audit(self) -> pl.DataFrame:
        return self._result.audit

    def compute_totals(self, other: DiffSide) -> dict[str, float | None]:
        """Return the sums after the rules, including the columns that only `other` reads."""
        totals = self.summary["columns"]
        other_totals = {
            name: total["total_before"]
            for name, total in other.summary["columns"].items()
            if name not in totals and name in other.summary["input"]["columns"]
        }
        if other_totals and self.summary["rows"]["dropped"]:
            totals = self._run_spec(other_totals).summary["columns"]
        return other_totals | {name: total["total_after"] for name, total in totals.items()}

    def _run_spec(self, summed_columns: Iterable[str]) -> Result:
        """Run the spec without its checks. `max_total_change` only selects the columns to sum."""
        settings = self.spec.settings
        limits = settings.checks.max_total_change if settings.checks else {}
        checks = Checks.model_validate(
            {"max_total_change": dict.fromkeys([*limits, *summed_columns], "100%")}
        )
        exemptions = self.spec.exemptions or load_exemptions(self.spec)
        if exemptions.has_active_entries:
            marker = pl.lit(EXEMPTION_REASON_MARKER)
            reason = pl.when(decision="keep").then(marker).otherwise("reason")
            exemptions = replace(exemptions, entries=exemptions.entries.with_columns(reason=reason))
        settings = settings.model_copy(update={"checks": checks})
        spec = replace(self.spec, settings=settings, exemptions=exemptions)
        return Result(evaluate_spec(spec, self.reader, self.fitted_model, progress=self.progress))
