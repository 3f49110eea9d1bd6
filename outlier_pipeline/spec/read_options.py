"""The options of `input` that control how a file is read."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from outlier_pipeline.core.options import NameList, NonBlankText, OptionError, Options, TextList

_QUOTING_CHARACTERS = set("\"'`\\~^")
type LineNumbers = list[Annotated[int, Field(ge=1, le=2**53)]]


class ReadOptions(Options):
    format: Literal["csv", "tsv", "parquet", "arrow", "jsonl", "json", "excel"] | None = Field(
        None, description="Overrides the format of the file extension."
    )
    separator: str | None = Field(None, description="One character, or the word tab or spaces.")
    quote: NonBlankText | None = Field(None, description="The quote character, or the word none.")
    escape: NonBlankText | None = Field(
        None, description="The character before a literal quote, or the word none."
    )
    encoding: NonBlankText | None = Field(None, description="A Python codec, such as cp1250.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal separator.")
    date_format: NonBlankText | None = Field(None, description="In strftime's notation: %d/%m/%Y.")
    zone_offsets: dict[str, str] = Field(
        default_factory=dict, description='UTC offsets for %Z abbreviations: {IST: "+05:30"}.'
    )
    missing: TextList = Field((), description="Additional markers of a missing value.")
    header_row: int | None = Field(None, ge=1, description="The header's line; the first is 1.")
    columns: NameList | None = Field(None, description="Names, for a file without a header.")
    footer_rows: int = Field(0, ge=0, description="Records at the end that are not data.")
    comment_prefix: NonBlankText | None = Field(
        None, description="The start of a comment record, or the word none."
    )
    total_pattern: NonBlankText | None = Field(
        None, description="A regular expression for a cell that labels a total, or the word none."
    )
    skip_rows: LineNumbers = Field(default_factory=list, description="Lines that are not data.")
    data_rows: LineNumbers = Field(
        default_factory=list, description="Lines that are data, whatever they look like."
    )
    sheet: NonBlankText | None = Field(None, description="A worksheet's name or 1-based index.")
    types: dict[str, Literal["number", "date", "boolean", "text"]] = Field(
        default_factory=dict, description="By column, a type that overrides type inference."
    )

    @field_validator("skip_rows", mode="before")
    @classmethod
    def _reject_row_count(cls, value: object) -> object:
        # In pandas and Polars, a number is the count of lines above the header.
        if str(value).isdecimal():
            raise ValueError(
                f"expected a list of line numbers, such as [{value}]; "
                f"to skip the first {value} lines, set header_row: {int(str(value)) + 1}"
            )
        return value

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        separator = self.separator_character
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise OptionError(
                "separator", "expected one ASCII character, or the word tab or spaces"
            )
        characters = [separator]
        for key, character in (("quote", self.quote_character), ("escape", self.escape_character)):
            if character is not None and (
                character not in _QUOTING_CHARACTERS or character in characters
            ):
                choices = " ".join(sorted(_QUOTING_CHARACTERS - {*characters}))
                raise OptionError(key, f"expected one of {choices}, or the word none")
            characters.append(character)
        if self.escape_character and not self.quote_character:
            raise OptionError("escape", "escape has no effect with quote: none")
        if lines := set(self.skip_rows) & {*self.data_rows, self.header_row}:
            raise OptionError("skip_rows", f"line {min(lines)} is also in data_rows or header_row")
        if self.declared_total_pattern:
            _check_pattern(self.declared_total_pattern)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding).decode(self.encoding)
            except LookupError, ValueError:
                raise OptionError("encoding", "expected an encoding, such as cp1250") from None
        for zone, offset in self.zone_offsets.items():
            if not re.fullmatch(r"[A-Za-z]+ [-+](?:0[0-9]|1[0-4]):[0-5][0-9]", f"{zone} {offset}"):
                message = 'expected zone_offsets such as {IST: "+05:30"}'
                raise OptionError("zone_offsets", message)
        if self.zone_offsets and "%Z" not in (self.date_format or ""):
            raise OptionError("zone_offsets", "zone_offsets requires a date_format with %Z")
        if self.columns and self.header_row:
            hint = "columns is for a file without a header"
            raise OptionError("header_row", "set header_row or columns, not both", hint=hint)
        return self

    @property
    def separator_character(self) -> str | None:
        return {"tab": "\t", "\\t": "\t", "spaces": " "}.get(self.separator or "", self.separator)

    @property
    def quote_character(self) -> str | None:
        return _resolve_none(self.quote or '"')

    @property
    def escape_character(self) -> str | None:
        return _resolve_none(self.escape)

    @property
    def declared_comment_prefix(self) -> str | None:
        return _resolve_none(self.comment_prefix)

    @property
    def declared_total_pattern(self) -> str | None:
        return _resolve_none(self.total_pattern)


def _resolve_none(value: str | None) -> str | None:
    return None if value == "none" else value


def _check_pattern(pattern: str) -> None:
    import polars as pl

    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        raise OptionError(
            "total_pattern", "expected a regular expression, such as Total$"
        ) from None
