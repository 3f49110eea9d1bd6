"""Reads and writes POSIX ACLs. A file without one has the three entries of its mode."""

import errno
import os
import stat
import struct
import sys
from pathlib import Path

USER_OBJ, USER, GROUP_OBJ, GROUP, MASK, OTHER = (1 << bit for bit in range(6))
READ, EXECUTE = 4, 1
NO_ID = 0xFFFFFFFF

type Acl = dict[tuple[int, int], int]
"""Permission bits by tag and by user or group ID."""

_XATTR = "system.posix_acl_access"
_HEADER = struct.pack("<I", 2)
_ENTRY = struct.Struct("<HHI")
_MODE_SHIFTS = {USER_OBJ: 6, GROUP_OBJ: 3, OTHER: 0}


def read_acl(path: Path, mode: int) -> Acl:
    if sys.platform == "linux":
        try:
            entries = _ENTRY.iter_unpack(os.getxattr(path, _XATTR).removeprefix(_HEADER))
            return {(tag, qualifier): bits for tag, bits, qualifier in entries}
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.ENOTSUP):
                raise
    return {(tag, NO_ID): mode >> shift & 7 for tag, shift in _MODE_SHIFTS.items()}


def write_acl(path: Path, acl: Acl) -> None:
    """Set the ACL and the mode of `path`, and remove any entry inherited from a default ACL."""
    mode = path.stat().st_mode
    current = read_acl(path, mode)
    if acl == current:
        return
    if sys.platform == "linux" and (MASK, NO_ID) in acl | current:
        entries = (_ENTRY.pack(tag, bits, qualifier) for (tag, qualifier), bits in acl.items())
        os.setxattr(path, _XATTR, _HEADER + b"".join(entries))
    else:
        bits = sum(acl[tag, NO_ID] << shift for tag, shift in _MODE_SHIFTS.items())
        path.chmod(stat.S_IMODE(mode) & ~0o777 | bits)
