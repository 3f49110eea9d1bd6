"""Spills data to anonymous temporary files, so that even a killed run leaves no file behind."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from threading import Lock
from typing import IO

import polars as pl

from outlier_pipeline.core.errors import DataError

_MAX_MEMORY_BYTES = 16 << 20
_MAX_STORE_BYTES = 256 << 20


class _Store:
    """One file for many spills, since an input can have more files than the descriptor limit."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, _close_file, self.file)
        self.mutex = Lock()
        self.size = 0
        self._pid = os.getpid()

    @property
    def has_capacity(self) -> bool:
        return self.size < _MAX_STORE_BYTES and self._pid == os.getpid()

    def write(self, start: int, block: bytes | memoryview) -> int:
        try:
            with self.mutex:
                self.file.seek(start)
                written_count = self.file.write(block)
                self.file.flush()
        except OSError as error:
            # The file's state is now unknown, so a later spill must use a new store.
            self.size = _MAX_STORE_BYTES
            directory = tempfile.gettempdir()
            message = f"cannot write to the temporary directory {directory}: {error.strerror}"
            raise DataError(message, hint="free disk space there, or set TMPDIR") from error
        return written_count


def _close_file(file: IO[bytes]) -> None:
    # Closing retries a failed write.
    with suppress(OSError):
        file.close()


_stores: weakref.WeakSet[_Store] = weakref.WeakSet()
_append_mutex = Lock()


class SpilledBytes:
    """The concatenated blocks of `content`, in a temporary file."""

    def __init__(self, content: Iterable[bytes | memoryview]) -> None:
        with _append_mutex:
            self._store = store = next((store for store in _stores if store.has_capacity), _Store())
            _stores.add(store)
            self._offset, self.size = store.size, 0
            for block in content:
                self.size += store.write(self._offset + self.size, block)
            store.size += self.size

    def read_bytes(self, start: int, stop: int) -> bytes:
        with self._store.mutex:
            self._store.file.seek(self._offset + start)
            return self._store.file.read(max(min(stop, self.size) - start, 0))


def spill_to_disk[Item](item: Item) -> Callable[[], Item]:
    """Pickle `item` to a temporary file, and return a function that loads it in this process."""
    spilled = SpilledBytes([pickle.dumps(item, pickle.HIGHEST_PROTOCOL)])
    return lambda: pickle.loads(spilled.read_bytes(0, spilled.size))


class FrameSpool:
    """A sequence of spilled frames. An empty frame is kept only as the first, for its schema."""

    def __init__(self) -> None:
        self._spilled_frames: list[SpilledBytes] = []

    def append(self, frame: pl.DataFrame) -> None:
        if frame.height or not self._spilled_frames:
            buffer = BytesIO()
            frame.write_ipc(buffer, compression="lz4")
            self._spilled_frames.append(SpilledBytes([buffer.getbuffer()]))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (
            pl.read_ipc(spilled.read_bytes(0, spilled.size)) for spilled in self._spilled_frames
        )

    def spool_second_items[Item](
        self, pairs: Iterable[tuple[Item, pl.DataFrame]]
    ) -> Iterator[Item]:
        """Yield the first item of each of `pairs`, and append the second to this spool."""
        for first, second in pairs:
            self.append(second)
            yield first
