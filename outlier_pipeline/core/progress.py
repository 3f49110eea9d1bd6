"""The callback through which a long operation reports its progress."""

from collections.abc import Callable

type ProgressCallback = Callable[[str, float], None]
"""Takes the name of the current stage, and the fraction of it that is complete."""


def ignore_progress(stage: str, fraction: float) -> None:
    return
