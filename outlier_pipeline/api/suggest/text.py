"""Drafts rules for whitespace, placeholders and spelling variants in text columns."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from outlier_pipeline.api.suggest.rule import MAX_EXAMPLES, DraftRule, RuleMapping, merge_examples
from outlier_pipeline.core.column import Column
from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.rules.detectors.categorical.spelling import find_variants, fit_vocabulary
from outlier_pipeline.rules.detectors.categorical.whitespace import has_extra_whitespace

_MAX_CATEGORIES = 20_000
# "None" is omitted: it is usually a category, as in "side effects: none".
_PLACEHOLDER_PATTERN = (
    r"(?i)^[(<\[]?(unknown|undefined|unspecified|missing|null|blank|tbd|#?n[./]a\.?"
    r"|not (available|applicable|known|specified)|\?+|-+|(?-i:NA|NaN))[)>\]]?$"
)
_MAX_PLACEHOLDER_FRACTION = 0.5
_MAX_EXAMPLE_LENGTH = 40


@dataclass(frozen=True, eq=False)
class TextSummary:
    """The non-missing cells of a text column. The summaries of several batches add up."""

    cell_count: int
    whitespace_count: int
    whitespace_examples: list[str]
    placeholder_counts: Counter[str]
    value_counts: pl.DataFrame | None
    """`value` and `count`, or None if there are over `_MAX_CATEGORIES` distinct values."""

    def __add__(self, other: TextSummary) -> TextSummary:
        value_counts = None
        if self.value_counts is not None and other.value_counts is not None:
            merged = pl.concat([self.value_counts, other.value_counts]).group_by("value").sum()
            value_counts = merged if merged.height <= _MAX_CATEGORIES else None
        return TextSummary(
            self.cell_count + other.cell_count,
            self.whitespace_count + other.whitespace_count,
            merge_examples(self.whitespace_examples, other.whitespace_examples),
            self.placeholder_counts + other.placeholder_counts,
            value_counts,
        )


def summarize_text(column: Column) -> TextSummary:
    assert column.untrimmed_text is not None
    untrimmed = column.untrimmed_text.alias("value").cast(pl.String)
    with_whitespace = untrimmed.filter(has_extra_whitespace(untrimmed))
    text = column.to_text().cast(pl.String).drop_nulls().alias("value")
    counts = text.value_counts().cast({"count": pl.Int64})
    placeholders = counts.filter(pl.col("value").str.contains(_PLACEHOLDER_PATTERN))
    return TextSummary(
        len(text),
        len(with_whitespace),
        with_whitespace.unique(maintain_order=True)[:MAX_EXAMPLES].to_list(),
        Counter(dict(placeholders.iter_rows())),
        counts if counts.height <= _MAX_CATEGORIES else None,
    )


def draft_text_rules(summaries: Mapping[str, TextSummary]) -> list[DraftRule]:
    """Return the rules in execution order. `summaries` cover all rows."""
    return [
        *_draft_whitespace_rules(summaries),
        *_draft_placeholder_rules(summaries),
        *filter(None, (_draft_variant_rule(*item) for item in summaries.items())),
    ]


def _build_column_options(names: list[str], rule_name: str) -> RuleMapping:
    return {"column": names[0]} if len(names) == 1 else {"name": rule_name, "columns": names}


def _quote_example(text: str) -> str:
    """Quote `text`, omitting its middle if it is long, so that its edges remain visible."""
    half = _MAX_EXAMPLE_LENGTH // 2
    return quote_text(text if len(text) <= 2 * half else f"{text[:half]}…{text[-half:]}")


def _draft_whitespace_rules(summaries: Mapping[str, TextSummary]) -> Iterator[DraftRule]:
    affected = {name: element for name, element in summaries.items() if element.whitespace_count}
    if not affected:
        return
    cells = format_count(
        sum(s.whitespace_count for s in affected.values()), "cell has", "cells have"
    )
    examples = merge_examples(
        [element.whitespace_examples[0] for element in affected.values()],
        [text for element in affected.values() for text in element.whitespace_examples],
    )
    yield DraftRule(
        _build_column_options(list(affected), "extra-whitespace") | {"detector": "whitespace"},
        f"{cells} leading, trailing, repeated or no-break whitespace, "
        f"such as {format_list(map(_quote_example, examples))}.",
        alternative_actions="repair strips and collapses it",
    )


def _select_placeholders(summary: TextSummary) -> Counter[str]:
    """Exclude placeholders that resemble the column's other values, or are most of its cells."""
    counts = summary.placeholder_counts.copy()
    if summary.value_counts is not None:
        others = summary.value_counts.filter(~pl.col("value").is_in(list(counts)))["value"]
        # NA is also the code of Namibia and of North America.
        if 2 * others.str.contains("^[A-Z]{2}$").sum() > len(others):
            del counts["NA"]
        if others.str.contains(r"^\++$").any():
            counts = Counter({text: n for text, n in counts.items() if text.strip("-")})
    return counts if counts.total() < _MAX_PLACEHOLDER_FRACTION * summary.cell_count else Counter()


def _draft_placeholder_rules(summaries: Mapping[str, TextSummary]) -> Iterator[DraftRule]:
    """Draft one rule for each set of columns that have the same placeholders."""
    groups: dict[tuple[str, ...], dict[str, Counter[str]]] = {}
    for name, summary in summaries.items():
        if counts := _select_placeholders(summary):
            groups.setdefault(tuple(sorted(counts)), {})[name] = counts
    for index, (values, counts_by_name) in enumerate(groups.items(), 1):
        count = sum(counts.total() for counts in counts_by_name.values())
        cell_count = sum(summaries[name].cell_count for name in counts_by_name)
        yield DraftRule(
            _build_column_options(list(counts_by_name), f"placeholders-{index}")
            | {"detector": "sentinel", "values": list(values)},
            f"{count:,} of {cell_count:,} cells {'is' if count == 1 else 'are'} "
            f"{format_list(map(quote_text, values), 'or')}, which may stand for a missing value.",
            alternative_actions="set_null sets them to null",
        )


def _draft_variant_rule(name: str, summary: TextSummary) -> DraftRule | None:
    """Draft `category_variant` if it is confident of at least one correction."""
    if summary.value_counts is None or not summary.cell_count:
        return None
    counts = summary.value_counts.sort("value")
    variants = find_variants(counts["value"], fit_vocabulary(counts)).join(counts, on="value")
    if not variants["is_repairable"].any():
        return None
    examples = variants.sort("is_repairable", "count", "value", descending=[True, True, False])
    pairs = (
        f"{_quote_example(value)} for {_quote_example(expected)}"
        for value, expected in examples.select("value", "expected").head(MAX_EXAMPLES).iter_rows()
    )
    count = int(variants["count"].sum())
    return DraftRule(
        {"column": name, "detector": "category_variant"},
        f"{count:,} of {summary.cell_count:,} cells {'is' if count == 1 else 'are'} a variant of a "
        f"more frequent spelling, such as {format_list(pairs)}.",
        alternative_actions="repair writes the frequent spelling",
    )
