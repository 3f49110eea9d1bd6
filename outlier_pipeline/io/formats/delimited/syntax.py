"""The characters that delimit the fields of a record."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Syntax:
    separator: str
    quote: str | None = '"'
    escape: str | None = None
    """The character that makes a following quote literal. A doubled quote is always literal."""
    comment_prefix: str | None = None
    """The start of the lines in which quotes have no meaning."""
    is_aligned: bool = False
    """Whether a run of spaces is one separator."""
    has_multiline_cells: bool = True
    """If false, a quote that is not closed on its line is literal text."""

    @property
    def quoted_content_regex(self) -> str:
        """The text between the quotes of a cell. This must be valid in Python and in Polars."""
        quote, escape = re.escape(self.quote or ""), re.escape(self.escape or "")
        ordinary = f"[^{quote}{escape}{'' if self.has_multiline_cells else r'\r\n'}]*"
        special = quote * 2 + (f"|{escape}(?s:.)" if escape else "")
        return f"{ordinary}(?:(?:{special}){ordinary})*"

    @property
    def escape_sequences(self) -> dict[str, str]:
        """Maps each escape sequence of a quoted cell to the character that it denotes."""
        quote = self.quote or ""
        escaped = {self.escape + char: char for char in (quote, self.escape)} if self.escape else {}
        return {quote * 2: quote} | escaped

    def unquote_cell(self, cell: str) -> str:
        quote, sequences = self.quote, self.escape_sequences
        if not quote or len(cell) < 2 or cell[0] != quote or cell[-1] != quote:
            return cell
        if not re.fullmatch(self.quoted_content_regex, cell[1:-1]):
            return cell
        return re.sub("|".join(map(re.escape, sequences)), lambda m: sequences[m[0]], cell[1:-1])
