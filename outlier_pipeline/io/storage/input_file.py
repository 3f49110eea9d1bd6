"""A local input file, with its hash and the detection of changes to it."""

from pathlib import Path
from threading import Lock

from outlier_pipeline.io.storage.input_location import build_input_changed_error
from outlier_pipeline.io.storage.local import LocalPath


class InputFile:
    """A local file that must not change for the duration of a run."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, LocalPath(path)
        self._state = self._read_state()
        self._digest: str | None = None
        self._digest_mutex = Lock()

    def _read_state(self) -> object:
        """The version omits the inode, which can differ between the hosts of a cluster."""
        return self._file.get_version(), self._file.get_identities()

    def compute_sha256(self) -> str:
        """Return the file's SHA-256, which is computed once, on the first thread that asks."""
        with self._digest_mutex:
            self._digest = self._digest or self._file.compute_checksum()
            return self._digest

    def check_unchanged(self) -> None:
        """Raise InputChangedError if the file was modified, replaced or removed."""
        if self._read_state() != self._state:
            raise build_input_changed_error(format(self.path))
