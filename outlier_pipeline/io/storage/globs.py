"""Glob matching, identical for local files and S3 keys."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

_SYSTEM_FILE_NAMES = ("Thumbs.db", "desktop.ini", "__MACOSX")


def matches_glob(
    parts: Sequence[str],
    pattern: Sequence[str],
    data_extensions: Collection[str],
    *,
    as_directory: bool = False,
) -> bool:
    """Return whether the path components `parts` match the components of `pattern`.

    A wildcard does not match a hidden name. A name that starts with "_" is hidden unless it
    contains "=" or one of `data_extensions`. With `as_directory`, return whether a file below
    `parts` could match.
    """

    def match_components(parts: Sequence[str], pattern: Sequence[str]) -> bool:
        if not parts or not pattern:
            return bool(pattern) if as_directory else not parts and not pattern
        name, name_pattern = parts[0], pattern[0]
        if name_pattern == "**" and match_components(parts, pattern[1:]):
            return True
        if _is_hidden(name, data_extensions) and name[0] != name_pattern[0]:
            return False
        if name_pattern == "**" and match_components(parts[1:], pattern):
            return True
        return fnmatchcase(name, name_pattern) and match_components(parts[1:], pattern[1:])

    return match_components(parts, pattern)


def _is_hidden(name: str, data_extensions: Collection[str]) -> bool:
    """Spark's marker files are hidden, but `_old.csv` and the partition `_day=1` are data."""
    if name.startswith("_") and "=" not in name:
        return not any(extension in name.lower() for extension in data_extensions)
    return name.startswith((".", "~$")) or name in _SYSTEM_FILE_NAMES or name.endswith("_$folder$")
