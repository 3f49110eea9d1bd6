"""gzip and zstd streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from outlier_pipeline.core.errors import DataError

COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd"}
_BY_SIGNATURE = {
    b"\x1f\x8b\x08": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    # A zstd stream may start with a skippable frame, as pzstd's output does.
    **{(0x184D2A50 + variant).to_bytes(4, "little"): "zstd" for variant in range(16)},
}


def detect_compression(prefix: bytes) -> str | None:
    """Return the compression of a file that starts with `prefix`, or None."""
    return next((name for magic, name in _BY_SIGNATURE.items() if prefix.startswith(magic)), None)


def iter_decompressed_blocks(
    path: Path, compression: str | None, block_size: int
) -> Iterator[bytes]:
    """Yield the decompressed content of `path` in blocks of `block_size` bytes."""
    with path.open("rb") as file:
        stream: Any = file
        error_types: tuple[type[Exception], ...] = (EOFError, OSError)
        if compression == "gzip":
            from isal import igzip, isal_zlib

            stream, error_types = igzip.IGzipFile(fileobj=file), (*error_types, isal_zlib.error)
        elif compression:
            from compression import zstd

            # The default limit of 128 MB rejects what `zstd --long` writes.
            window_parameter = zstd.DecompressionParameter.window_log_max
            stream = zstd.open(file, options={window_parameter: window_parameter.bounds()[1]})
            error_types = (*error_types, zstd.ZstdError)
        try:
            while block := stream.read(block_size):
                yield block
        except error_types as error:
            if not compression or getattr(error, "errno", None):
                raise
            message = f"{path}: the {compression} stream is truncated or corrupt ({error})"
            raise DataError(message, hint="copy or download the file again") from None


@contextmanager
def open_compressed_writer(path: Path, compression: str | None) -> Iterator[Any]:
    """Yield a binary stream to `path`, whose bytes depend on neither its name nor the time."""
    # ext4 flushes a truncated file on close, even if the file was empty.
    with path.open("wb" if path.exists() and path.stat().st_size else "ab") as file:
        if compression == "gzip":
            from isal import igzip

            # Eight times as fast as zlib's level 3, for files that are 5% larger.
            with igzip.IGzipFile("", "wb", compresslevel=2, fileobj=file, mtime=0) as stream:
                yield stream
        elif compression:
            from compression import zstd

            with zstd.open(file, "wb", level=1) as stream:
                yield stream
        else:
            yield file
