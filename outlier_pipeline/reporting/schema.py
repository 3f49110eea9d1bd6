"""The types of a run summary, which is plain JSON data in format 1."""

from typing import Any, Literal, NotRequired, Self, TypedDict

type NoteCode = Literal["unjudged", "quota", "other"]


class Note(str):
    """A note's text, with attributes for code that needs its meaning. JSON keeps only the text."""

    code: NoteCode
    detail: str
    """For an `unjudged` note, the cause."""

    def __new__(cls, text: str, code: NoteCode = "other", detail: str = "") -> Self:
        note = super().__new__(cls, text)
        note.code, note.detail = code, detail
        return note


class Bounds(TypedDict):
    lower: float | str | None
    upper: float | str | None
    """Dates are ISO 8601 text."""
    periods: NotRequired[list[int] | None]
    """From a seasonal detector: in sampling intervals, or None if it could not be fitted."""


class StepEntry(Bounds):
    """One of a summary's `rules`: a rule on one column, or on all its columns jointly."""

    name: str
    column: str | None
    detector: str | None
    action: str
    reason: str
    judged: int
    missing: int
    skipped: int
    unjudged: int
    flagged: int
    excepted: int
    groups: NotRequired[int]
    group_bounds: NotRequired[list[dict[str, Any]]]
    transformed: NotRequired[int]
    notes: NotRequired[list[str]]
    """Always present. Each is a `Note`, unless the summary was read from JSON."""


class DistributionBin(TypedDict):
    """A range or a category in a `max_drift` check, with its fraction of each sample's values."""

    label: str
    baseline: float
    batch: float


type CountKey = Literal["judged", "missing", "skipped", "unjudged", "flagged", "transformed"]


class Summary(TypedDict, total=False):
    """The record of a run. If it could not run: only `format`, `status`, `error` and `spec`."""

    format: int
    status: str
    error: str
    rows: dict[str, int]
    flagged_rows: int
    rules: list[StepEntry]
    columns: dict[str, dict[str, float | None]]
    exceptions: list[dict[str, Any]]
    review_files: list[dict[str, Any]]
    checks: list[dict[str, Any]]
    input: dict[str, Any]
    as_of: str
    spec: dict[str, str | None]
    versions: dict[str, str]
    advice: list[dict[str, Any]]
    # The writers and the fit command add the following keys.
    outputs: dict[str, str]
    files: Any
    conversions: list[dict[str, str]]
    input_location: Any
    rules_holding_rows: Any
