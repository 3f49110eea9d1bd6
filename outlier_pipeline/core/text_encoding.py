"""Detects the encoding of a text file."""

import codecs


def detect_encoding(data: bytes) -> str | None:
    """Return Python's name for the encoding of `data`, or None if it is not a supported one."""
    # Valid UTF-8 is UTF-8. The library ranks Windows-1252 higher for some, such as a lone "€".
    if b"\0" not in data and data.decode(errors="ignore").encode() == data:
        return "utf-8"
    from charset_normalizer import from_bytes

    # Unrestricted, it takes most Windows-1252 files for some other code page.
    candidates = ["utf_8", "utf_16", "cp1252"]
    best = from_bytes(data, cp_isolation=candidates, threshold=1.0).best()
    return None if best is None else codecs.lookup(best.encoding).name


def find_utf8_sequence(data: bytes) -> int | None:
    """Return the offset of the first multibyte UTF-8 character in `data`, or None."""
    text = data.decode(errors="ignore")
    if text.isascii():
        return None
    return data.index(next(character for character in text if not character.isascii()).encode())
