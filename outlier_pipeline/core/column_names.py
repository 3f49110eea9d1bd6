"""Matches a column name in a spec to a column of a header."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable


def normalize_column_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold().replace("_", " ")


class Header:
    def __init__(self, names: Iterable[str]) -> None:
        self.names: list[str] = []
        self._names_by_normalized: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            self.add_name(name)

    def add_name(self, name: str) -> None:
        self.names.append(name)
        self._names_by_normalized[normalize_column_name(name)].append(name)

    def find_matches(self, name: str) -> list[str]:
        """Return the exact matches or, if there is none, those that differ in case or spacing."""
        candidates = self._names_by_normalized.get(normalize_column_name(name), [])
        return [match for match in candidates if match == name] or candidates


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return unique names: a blank or repeated name gets its column number as a suffix."""
    original_names = list(names)
    used_names, seen, distinct = set(original_names), set[str](), []
    for number, name in enumerate(original_names, 1):
        unique_name = name
        if not name or name in seen:
            unique_name = f"{name or 'column'}_{number}"
            while unique_name in used_names:
                unique_name += "_"
        used_names.add(unique_name)
        seen.add(name)
        distinct.append(unique_name)
    return distinct
