"""Finds the quotes that delimit fields in text that does not conform to RFC 4180."""

import re
from collections.abc import Iterator

from outlier_pipeline.io.formats.delimited.syntax import Syntax


def find_field_quotes(
    data: bytes, syntax: Syntax, *, is_complete: bool
) -> tuple[list[int], int | None]:
    """Return the offsets of the quotes that delimit fields, and of an unclosed quote if any.

    Any other quote is literal text, as in `5" pipe`. If `is_complete`, `data` is known to end at
    a record boundary, so no quoted cell continues after it.
    """
    assert syntax.quote is not None
    quote, delimiters = syntax.quote.encode(), syntax.separator.encode() + b"\r\n"
    padding = b"" if syntax.separator == " " else b" *"
    content = re.compile(syntax.quoted_content_regex.replace("*", "*+").encode())
    # The end of `data` also closes a field: the next block contains that record again.
    closing = re.compile(re.escape(quote) + padding + b"(?:[" + re.escape(delimiters) + rb"]|\Z)")
    unquoted = re.compile(b"[^" + re.escape(delimiters) + b"]*")
    comments = iter_comment_spans(data, syntax)
    comment_start = comment_stop = 0
    offsets: list[int] = []
    start = data.find(quote)
    while start >= 0:
        while comment_stop <= start:
            comment_start, comment_stop = next(comments, (len(data), len(data)))
        if comment_start <= start and not (offsets and offsets[-1] > comment_start):
            start = data.find(quote, comment_stop)
            continue
        previous = start - 1
        while padding and previous >= 0 and data[previous] == ord(" "):
            previous -= 1
        opens_field = previous < 0 or data[previous] in delimiters
        if opens_field:
            end = _find_match_end(content, data, start + 1)
            is_truncated = end == len(data) or (end == len(data) - 1 and data[end:] != quote)
            if is_truncated and not is_complete and syntax.has_multiline_cells:
                return [*offsets, start], None
            if closing.match(data, end):
                offsets += (start, end)
                start = data.find(quote, end + 1)
                continue
        end = _find_match_end(unquoted, data, start)
        if opens_field and syntax.has_multiline_cells and data.count(quote, start, end) == 1:
            return [*offsets, start], start
        start = data.find(quote, end)
    return offsets, None


def iter_comment_spans(data: bytes, syntax: Syntax) -> Iterator[tuple[int, int]]:
    """Yield the start and stop offsets of each line that starts with `syntax.comment_prefix`."""
    if syntax.comment_prefix:
        prefix = re.escape(syntax.comment_prefix.encode())
        pattern = prefix + rb"(?<![^\r\n]" + prefix + rb")[^\r\n]*"
        yield from (match.span() for match in re.finditer(pattern, data))


def _find_match_end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = pattern.match(data, start)
    assert match is not None
    return match.end()
