"""The location of an input, which no output may overwrite and which must not change in a run."""

from abc import ABC, abstractmethod

from outlier_pipeline.core.errors import InputChangedError
from outlier_pipeline.io.storage.path import StoragePath


class InputLocation(ABC):
    """The files or the database that an input is read from."""

    @abstractmethod
    def find_overwrite_conflict(self, path: StoragePath) -> str | None:
        """Return the effect on the input of writing `path`, as in "would overwrite the input"."""

    def check_unchanged(self) -> None:
        """Raise `InputChangedError` if the input was modified after it was listed."""
        return


def build_input_changed_error(label: str) -> InputChangedError:
    message = f"the input {label} changed during the run, so nothing was written"
    return InputChangedError(message, hint="run again once it is complete")
