"""The errors that reach users. Code reads their attributes, never their text."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class SpecLocation:
    text: str
    """`spec.yaml:4:7`, or `spec.rules[0]` for a spec that has no file."""
    line: int | None = None


class PipelineError(Exception):
    """The pipeline could not run.

    Attributes:
        message: The cause, with the file, line or column of the data that it concerns.
        hint: How to correct it, if that is known.
        location: The part of the spec that it concerns, if any.
    """

    def __init__(
        self, message: str, *, hint: str | None = None, location: SpecLocation | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.location = location

    @property
    def problems(self) -> Sequence[PipelineError]:
        """The separate errors that this one reports."""
        return [self]

    def __str__(self) -> str:
        prefix = f"{self.location.text}: " if self.location else ""
        return append_hint(prefix + self.message, self.hint)


class SpecError(PipelineError):
    """The spec or its lock is invalid, or does not match the data's columns."""


class DataError(PipelineError):
    """The data cannot be read, judged or written as the spec requires."""


class SpecProblemsError(SpecError):
    """One or more errors at locations in a spec, reported together."""

    def __init__(self, problems: Sequence[SpecError], *, hint: str | None = None) -> None:
        super().__init__("\n".join(dict.fromkeys(map(str, problems))), hint=hint)
        self._problems = problems

    @property
    def problems(self) -> Sequence[SpecError]:
        return self._problems

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._problems,), self.__dict__


class ColumnNotFoundError(SpecError):
    column = ""
    """The name as the spec gives it."""


class InputChangedError(DataError):
    """The input was modified while the run was reading it."""


class InvalidValueError(ValueError):
    """A value in a spec is invalid. The spec's validation adds the location."""

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return append_hint(self.message, self.hint)


def append_hint(message: str, hint: str | None) -> str:
    return f"{message}\n  hint: {hint}" if hint else message


def suggest_close_match(
    word: str, valid: Iterable[str], *, min_similarity: float = 0.6
) -> str | None:
    by_folded = {name.casefold(): name for name in valid}
    closest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=min_similarity)
    return f'did you mean "{by_folded[closest[0]]}"?' if closest else None
