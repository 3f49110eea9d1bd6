"""Builds a spec's `ExemptionTable` from its inline entries and its review files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.errors import DataError, SpecError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.engine.exemptions import ROW_VALUE, list_decision_columns, split_keys
from outlier_pipeline.io.formats.review_file import ENTRY_COLUMNS, ReviewFile, read_review_file
from outlier_pipeline.io.parsing.literals import parse_date_literals, parse_number_literals
from outlier_pipeline.spec.exemptions import Exemption, ExemptionTable, ReviewFileInfo
from outlier_pipeline.spec.models import Spec

type ReviewFileOpener = Callable[[Path], ReviewFile | None]
"""Reads the review file at a path, or returns None to treat it as empty."""

_TEXT_FIELDS = ("rule", "column", "value", "decision", "corrected_value", "reason", "by")


def open_review_file(path: Path) -> ReviewFile:
    if not path.exists():
        hint = f"create it with `run-pipeline review SPEC --output {path}`"
        raise SpecError(f"the review file {path} does not exist", hint=hint)
    return read_review_file(path, str(path))


def load_exemptions(spec: Spec, open_file: ReviewFileOpener = open_review_file) -> ExemptionTable:
    """Raise SpecError or DataError at an invalid entry."""
    items, frames, files = spec.settings.exceptions, [], []
    if inline := {index: item for index, item in enumerate(items) if isinstance(item, Exemption)}:
        frames.append(_convert_inline_entries(spec, inline))
    for index, path in spec.list_review_paths().items():
        with spec.document.attach_spec_location(("exceptions", index)):
            if (file := open_file(path)) is not None:
                frames.append(_convert_file_entries(spec, index, file))
                digest = file.reader.describe_input().get("sha256")
                files.append(ReviewFileInfo(index, file.label, digest))
    if not frames:
        return ExemptionTable()
    entries = pl.concat(frames, how="diagonal").sort("item_index", maintain_order=True)
    entries = entries.with_columns(is_expired=(pl.col("until") < spec.today).fill_null(False))
    if spec.document.ignores_drop_decisions:
        entries = entries.with_columns(pl.col("decision").replace("drop", "keep"))
    return ExemptionTable(entries.drop("until").with_row_index("entry_index").rechunk(), files)


@dataclass(frozen=True, eq=False)
class _EntryValidator:
    entries: pl.DataFrame
    build_error: Callable[[int, str, str | None], Exception]
    """Takes the index of the invalid entry, the message and the hint."""

    def reject_entries(
        self, condition: pl.Expr, message: str, *, field: str | None = None, hint: str | None = None
    ) -> None:
        """Raise at the first entry that meets `condition`, and quote its `field`."""
        indices = self.entries.select(condition.arg_true()).to_series()
        if len(indices):
            suffix = f", found {quote_text(self.entries[field][indices[0]])}" if field else ""
            raise self.build_error(indices[0], message + suffix, hint)


def _convert_inline_entries(spec: Spec, items: dict[int, Exemption]) -> pl.DataFrame:
    def build_error(index: int, message: str, hint: str | None) -> Exception:
        location = spec.document.get_location(("exceptions", list(items)[index]))
        return SpecError(message, hint=hint, location=location)

    def collect_field(name: str, dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(name, [getattr(item, name) for item in items.values()], dtype)

    keys = zip(*(item.key for item in items.values()), strict=True)
    entries = pl.DataFrame(
        [
            pl.Series("item_index", list(items), pl.Int64),
            *(normalize_keys(pl.Series(str(index), key)) for index, key in enumerate(keys)),
            *(collect_field(name, pl.String) for name in _TEXT_FIELDS),
            collect_field("until", pl.Date),
        ]
    )
    return _resolve_cells(spec, _EntryValidator(entries, build_error), None)


def _convert_file_entries(spec: Spec, item_index: int, file: ReviewFile) -> pl.DataFrame:
    entries = file.decode_entries().with_row_index("row").drop_nulls("decision")
    # A file without a decision column may have empty rows.
    entries = entries.filter(
        pl.any_horizontal(pl.col(ENTRY_COLUMNS).exclude("decision").is_not_null())
    )
    until = pl.Series(parse_date_literals(entries["until"]), nan_to_null=True)
    entries = entries.with_columns(
        pl.col("decision").str.to_lowercase(),
        *split_keys(entries["key"], len(spec.settings.key)),
        until_text="until",
        until=until.cast(pl.Int64).cast(pl.Datetime("us")).dt.date(),
        item_index=pl.lit(item_index, pl.Int64),
    )

    def build_error(index: int, message: str, hint: str | None) -> Exception:
        location = file.reader.format_row_location(entries["row"][index])
        return DataError(f"{file.label}, {location}: {message}", hint=hint)

    validator = _EntryValidator(entries, build_error)
    _validate_file_entries(spec, validator)
    # A base spec's file may serve several specs, each with rules of its own.
    if not spec.document.is_inherited(("exceptions", item_index)):
        labels = [*(rule.label for rule in spec.rules), *spec.document.disabled_rules]
        message = f"rule: expected {format_list(map(quote_text, labels), 'or')}"
        validator.reject_entries(~pl.col("rule").is_in(labels), message, field="rule")
    resolved = _resolve_cells(spec, validator, file.reader.separator)
    return resolved.drop("row", "key", "key_length", "until_text")


def _validate_file_entries(spec: Spec, validator: _EntryValidator) -> None:
    reject_entries, key_names = validator.reject_entries, spec.settings.key
    is_replace = pl.col("decision") == "replace"
    has_correction = pl.col("corrected_value").is_not_null()
    is_known = pl.col("decision").is_in(["keep", "drop", "replace"])
    reject_entries(~is_known, "decision: expected keep, drop or replace", field="decision")
    for name in ("key", "reason"):
        reject_entries(pl.col(name).is_null(), f"an entry with a decision requires a {name}")
    message = f"key: expected {quote_text(' | '.join(key_names))}"
    reject_entries(pl.col("key_length") != len(key_names), message, field="key")
    reject_entries(is_replace & ~has_correction, "the decision replace requires corrected_value")
    reject_entries(has_correction & ~is_replace, "corrected_value requires the decision replace")
    is_invalid = pl.col("until_text").is_not_null() & pl.col("until").is_null()
    reject_entries(is_invalid, "until: expected a date, such as 2027-06-30", field="until_text")


def _resolve_cells(spec: Spec, validator: _EntryValidator, separator: str | None) -> pl.DataFrame:
    """Set `column` on each entry that concerns one cell, and parse the entries' values."""
    has_cell_value = ~pl.col("value").str.contains(ROW_VALUE).fill_null(True)
    concerns_cell = has_cell_value | (pl.col("decision") == "replace")
    needs_column, entries = concerns_cell & pl.col("column").is_null(), validator.entries
    for label in entries.filter(needs_column)["rule"].unique(maintain_order=True):
        is_selected = needs_column & pl.col("rule").eq_missing(pl.lit(label, pl.String))
        names = _list_candidate_columns(spec, label)
        if names is None or len(names) > 1:
            message = "an entry with value or replace requires column, since several could match"
            hint = f"set it to {format_list(map(quote_text, names), 'or')}" if names else None
            validator.reject_entries(is_selected, message, hint=hint)
        elif names:
            column = pl.when(is_selected).then(pl.lit(names[0])).otherwise("column")
            entries = entries.with_columns(column=column)
    for name in ("value", "corrected_value"):
        numbers = pl.Series(parse_number_literals(entries[name], separator), nan_to_null=True)
        dates = parse_date_literals(entries[name].set(numbers.is_not_null(), None))
        entries = entries.with_columns(
            numbers.alias(f"{name}_number"), pl.Series(f"{name}_date", dates, nan_to_null=True)
        )
    return entries


def _list_candidate_columns(spec: Spec, label: str | None) -> Sequence[str] | None:
    """Return the columns of the rule `label` or of all rules; None if the data determines them."""
    rules = [rule for rule in spec.rules if label in (None, rule.label) and not rule.is_transform]
    names = [
        name for rule in rules for name in list_decision_columns(rule, rule.named_columns or ())
    ]
    if any(rule.named_columns is None for rule in rules) or (rules and not names):
        return None
    return list({normalize_column_name(name): name for name in names}.values())
