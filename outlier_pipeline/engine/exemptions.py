"""Matches flagged rows to the entries of `exceptions`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, Indices, format_canonical
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.keys import normalize_keys, toggle_float_suffix
from outlier_pipeline.engine.grouping import KEY_SEPARATOR, align_key_format
from outlier_pipeline.engine.selection import Step
from outlier_pipeline.engine.table import Table
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.models import Rule

_BOOLEAN_VALUES = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
_DECISION_PRECEDENCE = pl.Enum(["drop", "replace", "keep"])
_UTC_OFFSET = r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)\z"
LONG_NUMBER = r"\A-?[0-9]{16,}\z"
"""Matches an integer whose digits a float may not preserve."""
ROW_VALUE = r"(?s)=.* \| .*="
"""Matches a result of `format_row_values`."""


def read_key_texts(table: Table) -> pl.DataFrame | None:
    """Return the text of the key's columns, named "0", "1" and so on. Call it before any edit."""
    columns = (table.get_column(name).to_text().cast(pl.String) for name in table.spec.settings.key)
    keys = {str(index): column for index, column in enumerate(columns)}
    return pl.DataFrame(keys) if keys else None


def format_keys(keys: pl.DataFrame) -> pl.Series:
    """Return `keys` as a review file holds them. `split_keys` is the inverse."""
    parts = [normalize_keys(column) for column in keys]
    if len(parts) == 1:
        return parts[0]
    escaped = pl.all().str.replace_all("|", "\\|", literal=True).fill_null("")
    joined = pl.DataFrame(parts).select(pl.concat_str(escaped, separator=KEY_SEPARATOR))
    return joined.to_series().str.strip_chars()


def split_keys(keys: pl.Series, column_count: int) -> list[pl.Series]:
    """Return the first `column_count` values of each key, normalized, and their `key_length`."""
    if column_count == 1:
        lengths = pl.repeat(1, len(keys), eager=True)
        return [normalize_keys(keys).alias("0"), lengths.alias("key_length")]
    parts = keys.str.replace_all("\\|", "\0", literal=True).str.split("|")
    columns = (parts.list.get(index, null_on_oob=True) for index in range(column_count))
    return [
        *(
            normalize_keys(column.str.replace_all("\0", "|", literal=True)).alias(str(index))
            for index, column in enumerate(columns)
        ),
        parts.list.len().alias("key_length"),
    ]


def list_decision_columns(rule: Rule, columns: Sequence[str]) -> list[str]:
    """Return the columns whose cells an entry can concern, for a step of `rule` on `columns`."""
    return list(columns) or _list_expression_columns(rule)


def list_value_columns(step: Step, table: Table) -> list[str]:
    """Return the columns that determine a flag: those of `step` and of its rule's expressions."""
    names = (*_list_expression_columns(step.rule), *step.columns)
    return list({table.resolve_column_name(name): name for name in names}.values())


def _list_expression_columns(rule: Rule) -> list[str]:
    sources = rule.detector.get_auxiliary_columns().values()
    expressions = [source for source in sources if isinstance(source, Expression)]
    names = (name for expression in expressions for name, _ in expression.get_column_requirements())
    return list(dict.fromkeys(names))


def format_cells(column: Column, rows: Indices) -> pl.Series:
    """Return the cells in `rows` as canonical text. An invalid cell keeps its own text."""
    if column.values is None:
        return normalize_keys(column.to_text().gather(rows))
    texts = format_canonical(column.values[rows], column.column_type)
    if column.text is not None:
        stored = column.text.gather(rows).cast(pl.String)
        texts = stored.zip_with(stored.str.contains(LONG_NUMBER).fill_null(False), texts)
    if column.invalid_cells is not None:
        texts = texts.fill_null(normalize_keys(column.gather_invalid_text(rows)))
    return texts


def format_row_values(table: Table, names: Sequence[str], rows: Indices) -> pl.Series:
    """Return the cells of the columns `names` in each of `rows` as one text: `x=7 | y=900`."""
    parts = {
        name: f"{name}=" + format_cells(table.get_column(name), rows).fill_null("")
        for name in sorted(names)
    }
    return format_keys(pl.DataFrame(parts))


def parse_entry_values(entries: pl.DataFrame, field: str, column: Column) -> pl.Series:
    """Return `field` of `entries` as values of the kind of `column`; null if it is not one."""
    kind, time_zone = column.column_type.kind, column.column_type.time_zone
    if kind == "boolean":
        return entries[field].str.to_lowercase().replace_strict(_BOOLEAN_VALUES, default=None)
    values = entries[f"{field}_{kind}"]
    if kind == "date" and time_zone:
        naive = values.cast(pl.Int64).cast(pl.Datetime("us"))
        local = naive.dt.replace_time_zone(time_zone, ambiguous="null", non_existent="null")
        has_offset = entries[field].str.contains(_UTC_OFFSET).fill_null(False)
        return values.zip_with(has_offset, local.to_physical().cast(pl.Float64))
    return values


class ExemptionMatcher:
    def __init__(self, table: Table, keys: pl.DataFrame | None) -> None:
        """`keys` is the result of `read_key_texts`, or None to match nothing."""
        exemptions = table.spec.get_exemptions()
        self._table, self._entries = table, exemptions.entries
        self._keys = keys if exemptions.has_active_entries else None
        self._matches: list[pl.DataFrame] = []

    def select_entries(self, step: Step) -> pl.DataFrame | None:
        """Return the active entries for `step`, each with `column` as the step spells it."""
        if self._keys is None or step.rule.is_transform:
            return None
        table, column = self._table, pl.col("column")
        step_names = {
            table.resolve_column_name(name): name
            for name in list_decision_columns(step.rule, step.columns)
        }
        header = Header({*table.input_types, *table.spec.settings.derive, *step_names})
        spellings = {
            name: step_names[match]
            for name in self._entries["column"].drop_nulls().unique()
            for match in header.find_matches(name)
            if match in step_names
        }
        entries = self._entries.filter(
            ~pl.col("is_expired"),
            (pl.col("rule") == step.rule.label).fill_null(True),
            column.is_in(list(spellings)).fill_null(True),
        )
        return entries.with_columns(column.replace(spellings)) if entries.height else None

    def match_entries(
        self, step: Step, entries: pl.DataFrame, rows: Indices
    ) -> pl.DataFrame | None:
        """Return the entries that decide flags, sorted by `flag_index`, the index in `rows`.

        A flag has one entry, except that a row's flag has one for each replaced cell. `drop`
        takes precedence over `replace`, that over `keep`, and otherwise the first entry applies.
        """
        if self._keys is None or not len(rows):
            return None
        names = self._keys.columns
        flagged_keys = pl.DataFrame([normalize_keys(key_column) for key_column in self._keys[rows]])
        # A partition has few flags, so one lookup of each entry discards most entries.
        if len(names) == 1:
            candidates = pl.concat([flagged_keys["0"], toggle_float_suffix(flagged_keys["0"])])
            entries = entries.filter(pl.col("0").is_in(candidates.implode()).fill_null(True))
        matches = (
            align_key_format(flagged_keys, entries)
            .with_columns(row=rows, flag_index=np.arange(len(rows)))
            .join(entries, on=names, nulls_equal=True)
        )
        if matches.height:
            groups = self._add_row_equality(step, matches).partition_by("column")
            matches = pl.concat(map(self._filter_by_value, groups))
        if not matches.height:
            return None
        self._matches.append(matches.select("entry_index", "row"))
        decision = pl.col("decision")
        is_replace = decision == "replace"
        return (
            matches.sort("flag_index", decision.cast(_DECISION_PRECEDENCE), "entry_index")
            .with_columns(is_first=pl.col("flag_index").is_first_distinct())
            .filter(
                pl.col("is_first")
                | (is_replace & pl.when("is_first").then(is_replace).forward_fill())
            )
            .unique(["flag_index", "column"], keep="first", maintain_order=True)
        )

    def _add_row_equality(self, step: Step, matches: pl.DataFrame) -> pl.DataFrame:
        """Add `is_row_equal`: whether `value` is empty, or lists the row's current cells."""
        names, values = list_value_columns(step, self._table), matches["value"]
        is_equal = values.is_null()
        if len(names) > 1 and values.str.contains(ROW_VALUE).any():
            row_values = format_row_values(self._table, names, matches["row"].to_numpy())
            is_equal |= normalize_keys(values).eq_missing(row_values)
        return matches.with_columns(is_row_equal=is_equal)

    def _filter_by_value(self, matches: pl.DataFrame) -> pl.DataFrame:
        """Keep the `matches`, all of one column, whose cell or row has their value. Add `cell`."""
        if (name := matches["column"][0]) is None:
            return matches.with_columns(cell=pl.lit(None, pl.String)).filter("is_row_equal")
        column, rows = self._table.get_column(name), matches["row"].to_numpy()
        cells = format_cells(column, rows)
        is_equal = normalize_keys(matches["value"]).eq_missing(cells)
        if column.values is not None:
            values = parse_entry_values(matches, "value", column).to_numpy()
            is_equal |= pl.Series(values == column.values[rows])
        return matches.with_columns(cell=cells).filter(is_equal | matches["is_row_equal"])

    def count_matches(self) -> Indices:
        """Return how many rows each entry matched, by its `entry_index`."""
        if not self._matches:
            return np.zeros(self._entries.height, dtype=np.intp)
        indices = pl.concat(self._matches).unique()["entry_index"].to_numpy()
        return np.bincount(indices, minlength=self._entries.height)
