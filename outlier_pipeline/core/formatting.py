"""Formats counts, lists, numbers and users' text for messages and reports."""

from collections.abc import Iterable


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(words: Iterable[str], conjunction: str = "and", limit: int = 20) -> str:
    items = list(words)
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    return (
        f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)
    )


def truncate_text(text: str, max_length: int) -> str:
    """Shorten `text` to `max_length` characters, and escape its control characters."""
    return escape_control_characters(
        text if len(text) <= max_length else text[: max_length - 1] + "…"
    )


def quote_text(text: str, max_length: int = 60) -> str:
    return f'"{truncate_text(text, max_length)}"'


def format_number(value: float) -> str:
    """Format `value` for display, with limited precision."""
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.2f}".removesuffix(".00")
    return f"{value + 0.0:.6g}"


def format_percent(part: float, whole: float) -> str:
    """Never round a nonzero `part` to 0%, nor less than `whole` to 100%."""
    if not part or not whole:
        return "0%" if not part else "from nothing"
    percentage = abs(100 * part / whole)
    if percentage < 0.01:
        return "<0.01%"
    return (
        ">99.9%"
        if 99.9 < percentage < 100
        else f"{percentage:,.{2 if percentage < 1 else 1}f}%".replace(".0%", "%")
    )


def format_relative_change(before: float, after: float) -> str:
    """Format as a signed percentage, or as "up" or "down" before a bound such as <0.01%."""
    percentage = format_percent(after - before, before)
    if not before or before == after:
        return percentage
    sign, word = ("+", "up") if after > before else ("-", "down")
    return f"{word} {percentage}" if percentage[0] in "<>" else sign + percentage


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, without control characters that a terminal would interpret."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )
