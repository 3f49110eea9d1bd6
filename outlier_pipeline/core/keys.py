"""How keys, groups and categories compare: as text, trimmed and Unicode-normalized."""

import polars as pl

_NO_BREAK_SPACE_REGEX = "[\u00a0\u2007\u202f]"


def normalize_keys(text: pl.Series) -> pl.Series:
    """Return `text` trimmed, in NFC and with ordinary spaces, with null for an empty key."""
    keys = text.cast(pl.String).str.strip_chars()
    # ASCII text is already normalized.
    if (keys.str.len_bytes() != keys.str.len_chars()).any():
        keys = keys.str.normalize("NFC").str.replace_all(_NO_BREAK_SPACE_REGEX, " ")
    return keys.replace("", None)


def toggle_float_suffix(text: pl.Series) -> pl.Series:
    """Return 1 for 1.0 and 1.0 for 1, and null for any text that is not integer-valued."""
    is_float, is_integer = text.str.contains(r"^-?\d+\.0$"), text.str.contains(r"^-?\d+$")
    toggled = text.str.strip_suffix(".0").zip_with(is_float, text + ".0")
    return toggled.set(~(is_float | is_integer).fill_null(False), None)


def match_keys(text: pl.Series, known: pl.Series) -> pl.Series:
    """Return whether each of `text` is in `known`, which is normalized. 1.0 matches 1."""
    keys, known_list = normalize_keys(text), known.implode()
    return keys.is_in(known_list) | toggle_float_suffix(keys).is_in(known_list).fill_null(False)
