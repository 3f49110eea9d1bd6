"""The result of one check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from outlier_pipeline.core.formatting import format_count, format_percent
from outlier_pipeline.reporting.schema import DistributionBin
from outlier_pipeline.spec.document import SpecPath
from outlier_pipeline.spec.models import Spec

type Outcome = Literal["failed", "warning", "passed"]
OUTCOMES: tuple[Outcome, ...] = ("failed", "warning", "passed")


@dataclass(frozen=True, eq=False)
class CheckResult:
    name: str
    limit: str
    actual: int | float | None
    passed: bool
    message: str
    """The observation, worded to be valid whether the check passed or failed."""
    spec_path: SpecPath
    """The part of the spec that set the limit."""
    rule: str | None = None
    column: str | None = None
    file: str | None = None
    """The input file that it concerns, with `per_file`."""
    distribution: Sequence[DistributionBin] = ()

    def for_file(self, file: str) -> CheckResult:
        """Return this result as that of `file`. Only a failure keeps its distribution."""
        distribution = () if self.passed else self.distribution
        return replace(
            self, message=f"{file}: {self.message}", file=file, distribution=distribution
        )

    def is_advisory(self, spec: Spec) -> bool:
        """Whether `checks.warn` or a rule's `severity` makes its failure a warning."""
        match self.spec_path:
            case ("checks", name, *_):
                return spec.settings.checks is not None and name in spec.settings.checks.warn
            case ("rules", int(index), "max_flagged"):
                return spec.rules[index].severity == "warn"
        return False

    @classmethod
    def from_zero(
        cls,
        name: str,
        message: str,
        path: SpecPath,
        rule: str | None = None,
        column: str | None = None,
    ) -> CheckResult:
        """Return the failure of a check that expected at least one row or value."""
        return cls(name, "1 or more", 0, False, message, path, rule, column)


def get_outcome(check: Mapping[str, Any]) -> Outcome:
    """Classify `check`, an entry of a summary's `checks`."""
    if check["passed"]:
        return "passed"
    return "warning" if check.get("severity") == "warn" else "failed"


def sort_by_outcome(checks: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(checks, key=lambda check: OUTCOMES.index(get_outcome(check)))


def format_row_fraction(count: int, row_count: int) -> str:
    """Return `count` with its percentage of `row_count`, such as "2 rows (0.20%)"."""
    return format_count(count, "row") + (f" ({format_percent(count, row_count)})" if count else "")
