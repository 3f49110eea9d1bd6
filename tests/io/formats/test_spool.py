import weakref
from contextlib import contextmanager

import pytest

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.storage import spool

resource = pytest.importorskip("resource")


@contextmanager
def limit_file_size():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("size", [200, 1 << 20])
def test_spool_reports_full_temporary_directory_and_recovers(monkeypatch, size):
    monkeypatch.setattr(spool, "_MAX_MEMORY_BYTES", 100)
    monkeypatch.setattr(spool, "_stores", weakref.WeakSet())
    content = b"x" * size
    with pytest.raises(DataError, match="temporary directory") as failure, limit_file_size():
        spool.SpilledBytes([content])
    assert spool.SpilledBytes([content]).read_bytes(0, size) == content
    assert "TMPDIR" in str(failure.value)
