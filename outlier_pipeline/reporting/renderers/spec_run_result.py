"""The result of running one spec, which is the input of the CI reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.reporting.summary import SUMMARY_FORMAT_VERSION, Summary


@dataclass(frozen=True)
class SpecRunResult:
    path: str
    summary: Summary
    rule_lines: Mapping[str, int] = field(default_factory=dict)
    problems: Sequence[PipelineError] = ()
    """The errors that prevented the run."""

    @classmethod
    def from_error(cls, path: str, error: PipelineError) -> SpecRunResult:
        summary: Summary = {
            "format": SUMMARY_FORMAT_VERSION,
            "status": "error",
            "error": str(error),
            "spec": {"path": path},
        }
        return cls(path, summary, problems=error.problems)

    @property
    def status(self) -> str:
        return self.summary["status"]

    @property
    def error(self) -> str | None:
        return self.summary.get("error")

    @property
    def checks(self) -> list[dict[str, Any]]:
        return list(self.summary.get("checks", ()))

    def get_check_line(self, check: Mapping[str, Any]) -> int | None:
        """Return the spec line of the rule that `check` names, or else of `check` itself."""
        return self.rule_lines.get(check["rule"]) or check["line"]

    def format_check_message(self, check: Mapping[str, Any]) -> str:
        """Return the message of `check`, followed by its rule's reason."""
        reasons = {step["name"]: step["reason"] for step in self.summary["rules"]}
        reason = reasons.get(check["rule"])
        return f"{check['message']}\nThe rule's reason: {reason}" if reason else check["message"]
