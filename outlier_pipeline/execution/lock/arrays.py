"""The sidecar file: a lock's arrays as an uncompressed NumPy archive, without pickle.

Its name contains its hash, so a new file never replaces the one that the old lock references.
"""

import glob
import hashlib
import io
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.execution.lock.schema import StoredArrays

type ArraysByGroup = Mapping[str, Mapping[str, NDArray[Any]]]
"""Arrays by their group's prefix, then by name."""

_HASH_DIGITS = 12


def format_array_prefix(rule_index: int, step_index: int, group_index: int | None) -> str:
    return f"{rule_index}/{step_index}/{'overall' if group_index is None else group_index}"


def get_sidecar_path(lock_path: Path, sha256: str) -> Path:
    lock_path = _resolve_symlink(lock_path)
    return lock_path.with_name(f"{lock_path.stem}.{sha256[:_HASH_DIGITS]}.npz")


def list_sidecar_files(lock_path: Path) -> list[Path]:
    """Return the existing sidecar files. There are several only after an interrupted `fit`."""
    lock_path = _resolve_symlink(lock_path)
    pattern = f"{glob.escape(lock_path.stem)}.{'[0-9a-f]' * _HASH_DIGITS}.npz"
    return sorted(lock_path.parent.glob(pattern))


def _resolve_symlink(lock_path: Path) -> Path:
    return lock_path.resolve() if lock_path.is_symlink() else lock_path


def serialize_arrays(arrays: ArraysByGroup) -> bytes:
    buffer = io.BytesIO()
    members: dict[str, Any] = {
        f"{group}/{name}": np.asarray(group_arrays[name], order="C")
        for group, group_arrays in arrays.items()
        for name in sorted(group_arrays)
    }
    np.savez(buffer, allow_pickle=False, **members)
    return buffer.getvalue()


def read_sidecar_file(lock_path: Path, stored: StoredArrays) -> bytes:
    """Return the sidecar file's content, or no bytes if its size differs from `stored.size`."""
    path = get_sidecar_path(lock_path, stored.sha256)
    # The search by hash finds the sidecar file of a renamed lock.
    renamed_paths = path.parent.glob(f"*.{stored.sha256[:_HASH_DIGITS]}.npz")
    existing_path = path if path.is_file() else next(filter(Path.is_file, renamed_paths), None)
    if existing_path is None:
        raise ValueError(f"its sidecar file {path.name} is missing")
    return existing_path.read_bytes() if existing_path.stat().st_size == stored.size else b""


def deserialize_arrays(content: bytes, stored: StoredArrays) -> ArraysByGroup:
    """Verify `content` against `stored`, and parse it. Raises ValueError if it is invalid."""
    if hashlib.sha256(content).hexdigest() != stored.sha256:
        raise ValueError("its sidecar file does not match the SHA-256 in the lock")
    arrays: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        is_uncompressed = all(member.compress_type == zipfile.ZIP_STORED for member in members)
        if not is_uncompressed or sum(member.file_size for member in members) > len(content):
            raise ValueError("its sidecar file decompresses to more than its own size")
        for member in members:
            group, _, name = member.filename.removesuffix(".npy").rpartition("/")
            arrays[group][name] = _read_array(archive, member)
    return dict(arrays)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        if dtype.kind not in "biufUS":
            raise ValueError("its sidecar file has an array type other than numbers and text")
        # The allocation is bounded by the member's size, whatever shape the header declares.
        return np.frombuffer(bytearray(file.read()), dtype).reshape(shape)
