"""Finds the users who can read an input, and restricts an output to those users."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path

from outlier_pipeline.io.storage.acl import (
    EXECUTE,
    GROUP,
    GROUP_OBJ,
    MASK,
    NO_ID,
    OTHER,
    READ,
    USER,
    USER_OBJ,
    read_acl,
    write_acl,
)

type Principals = frozenset[tuple[int, int]] | None
"""Pairs of `USER` or `GROUP` and an ID. None stands for every user."""


def _intersect(first: Principals, second: Principals) -> Principals:
    return second if first is None else first if second is None else first & second


def _get_principal(entry: tuple[int, int], status: os.stat_result) -> tuple[int, int]:
    return (GROUP, status.st_gid) if entry[0] == GROUP_OBJ else entry


def _find_principals(path: Path, permission: int) -> Principals:
    """Return the users and whole groups that are certain to have `permission` on `path`."""
    if sys.platform == "win32":
        return None
    status = path.stat()
    acl = read_acl(path, status.st_mode)
    mask = acl.get((MASK, NO_ID), 7)
    entries = [entry for entry in acl if entry[0] in (USER, GROUP_OBJ, GROUP)]
    granted = [entry for entry in entries if acl[entry] & mask & permission]
    if granted == entries and acl[OTHER, NO_ID] & permission:
        return None
    if any(entry[0] == USER and entry not in granted for entry in entries):
        # A user who is denied by name may be a member of any group.
        granted = [entry for entry in granted if entry[0] == USER]
    return frozenset({(USER, status.st_uid), *(_get_principal(e, status) for e in granted)})


@dataclass(frozen=True)
class InputAccess:
    """A snapshot of the permissions of the input files. The default restricts nothing."""

    file_readers: Principals = None
    private_directories: Mapping[Path, Principals] = field(default_factory=dict)
    """The ancestors of those files that only some users can traverse."""

    @classmethod
    def from_paths(cls, paths: Iterable[Path]) -> InputAccess:
        files = [path.resolve() for path in paths]
        parents = {file.parent for file in files}
        directories = {ancestor for parent in parents for ancestor in (parent, *parent.parents)}
        return cls(
            reduce(_intersect, (_find_principals(file, READ) for file in files), None),
            {path: users for path in directories if (users := _find_principals(path, EXECUTE))},
        )

    def get_readers(self, output: Path) -> Principals:
        """Return who may read a new file at `output`. A common ancestor restricts both files."""
        ancestors = set(output.resolve().parents)
        limits = (
            users for path, users in self.private_directories.items() if path not in ancestors
        )
        return reduce(_intersect, limits, self.file_readers)


def restrict_permissions(path: Path, readers: Principals) -> None:
    """Revoke what the umask or a default ACL granted to anyone but the owner and `readers`."""
    if readers is None:
        return
    status = path.stat()
    acl = read_acl(path, status.st_mode)
    for entry, bits in list(acl.items()):
        if entry[0] in (USER_OBJ, MASK) or _get_principal(entry, status) in readers:
            continue
        if entry[0] in (USER, GROUP) and bits & READ:
            # An empty entry would also deny the read permission that a group of `readers` has.
            del acl[entry]
        else:
            acl[entry] = 0
    if (MASK, NO_ID) in acl:
        masked = (bits for (tag, _), bits in acl.items() if tag in (USER, GROUP_OBJ, GROUP))
        acl[MASK, NO_ID] &= reduce(or_, masked)
    write_acl(path, acl)


def adopt_reader_group(path: Path, readers: Principals) -> None:
    """Give `path` a group of `readers`, without write permission, if the process may."""
    status = path.stat()
    if readers is None or (GROUP, status.st_gid) in readers:
        return
    for group_id in sorted(qualifier for tag, qualifier in readers if tag == GROUP):
        if _try_chown(path, -1, group_id):
            acl = read_acl(path, status.st_mode)
            acl[GROUP_OBJ, NO_ID] &= READ | EXECUTE
            write_acl(path, acl)
            return


def create_restricted_directory(path: Path, readers: Principals) -> None:
    """Create `path` and its missing ancestors, so that only `readers` can list them."""
    if not path.exists():
        create_restricted_directory(path.parent, readers)
        path.mkdir(exist_ok=True)
        adopt_reader_group(path, readers)
        restrict_permissions(path, readers)


def create_restricted_file(path: Path, readers: Principals, staging_directory: Path) -> None:
    """Create an empty file that only `readers` could ever open, unless `path` exists."""
    staging_directory.chmod(staging_directory.stat().st_mode & ~0o077)
    temporary = staging_directory / path.name
    temporary.touch(0o644)
    adopt_reader_group(temporary, readers)
    restrict_permissions(temporary, readers)
    with suppress(FileExistsError):
        path.hardlink_to(temporary)
    temporary.unlink()


def copy_permissions(source: Path, target: Path, *, owner_bits: int = 0) -> None:
    """Copy the mode and the ACL, and the group and the owner as far as the process may."""
    status = source.stat()
    acl = read_acl(source, status.st_mode)
    acl[USER_OBJ, NO_ID] |= owner_bits
    has_group = target.stat().st_gid == status.st_gid or _try_chown(target, -1, status.st_gid)
    write_acl(target, acl)
    if not has_group:
        # The group's permission bits now apply to a different group.
        restrict_permissions(target, _find_principals(source, READ))
    if target.stat().st_uid != status.st_uid:
        _try_chown(target, status.st_uid, -1)


def _try_chown(path: Path, user_id: int, group_id: int) -> bool:
    with suppress(OSError):
        os.chown(path, user_id, group_id)
        return True
    return False
