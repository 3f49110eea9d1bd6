"""Decides which values of one column are misspellings of a more frequent value.

A rare value one edit from a frequent one can be a typo (Frnace) or a value of its own (Iraq). Which
is likelier depends on the column: among names or codes, most values have such a neighbor. So each
class of edit gets a false discovery rate, estimated from how often frequent values are neighbors.
"""

from dataclasses import dataclass
from os.path import commonprefix

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats
from outlier_pipeline.rules.detectors.categorical.neighbors import (
    extract_digits,
    find_neighbors,
    fold_text,
)

# How many times as frequent as a variant its dominant spelling must be.
_MIN_FORMAT_RATIO = 3
_MIN_TYPO_RATIO = 4
_MIN_REPEATED_TYPO_RATIO = 20
_MAX_FLAG_ERROR_RATE = 0.3
_MAX_REPAIR_ERROR_RATE = 0.04
_MAX_RANDOM_TYPO_RATE = 0.002
# An inserted or substituted letter is one of about this many, so each such typo is less likely.
_ALPHABET_SIZE = 26
# The share of the weight of all of a value's matches that the best one needs for a repair.
_MIN_TARGET_FRACTION = 0.9

# The prior probability that a valid word has a valid neighbor, by its length (1 to 8 or more)...
_NEIGHBOR_PRIOR_BY_LENGTH = np.array([0.9, 0.6, 0.3, 0.08, 0.02, 0.01, 0.005, 0.002])
# ...and by the edit: transposition, insertion or deletion, substitution, and at the first letter.
_NEIGHBOR_PRIOR_BY_EDIT = np.array([0.1, 0.7, 1.0, 5.0])
_PRIORS = np.minimum(np.outer(_NEIGHBOR_PRIOR_BY_EDIT, _NEIGHBOR_PRIOR_BY_LENGTH), 0.9).ravel()
_LENGTH_COUNT = len(_NEIGHBOR_PRIOR_BY_LENGTH)
_PRIOR_WEIGHT = 5
EDIT_CLASS_COUNT = len(_PRIORS)


@dataclass(frozen=True, eq=False)
class Vocabulary:
    spellings: pl.DataFrame
    """`value` and `count` of the values that occur more than once and are no variants."""
    error_rates: Floats
    """Per edit class, the estimated fraction of matches that are valid values and not typos."""


def fit_vocabulary(counts: pl.DataFrame) -> Vocabulary:
    """`counts` has the `value` and `count` of each distinct value."""
    values = _add_keys(counts.select("value", "count"))
    repeated = values.filter(pl.col("count") > 1)
    format_variants = _match_format(values, repeated)
    values, repeated = (
        f.join(format_variants, on="value", how="anti", maintain_order="left")
        for f in (values, repeated)
    )
    pairs = _pair_neighbors(values, repeated.filter(pl.col("count") >= _MIN_TYPO_RATIO))
    error_rates = _estimate_error_rates(values, pairs)
    typos = _match_typos(pairs, error_rates)
    spellings = repeated.join(typos, on="value", how="anti", maintain_order="left")
    return Vocabulary(spellings.select("value", "count"), error_rates)


def find_variants(values: pl.Series, vocabulary: Vocabulary) -> pl.DataFrame:
    """Return `value`, `expected`, `is_repairable` and `note` for the variants among `values`."""
    spellings = _add_keys(vocabulary.spellings)
    unknown = values.filter(~values.is_in(spellings["value"].implode()))
    candidates = _add_keys(unknown.to_frame("value").with_columns(count=pl.lit(1, pl.Int64)))
    format_variants = _match_format(candidates, spellings)
    candidates = candidates.join(spellings, on="key", how="anti", maintain_order="left")
    pairs = _pair_neighbors(candidates, spellings.filter(pl.col("count") >= _MIN_TYPO_RATIO))
    return pl.concat([format_variants, _match_typos(pairs, vocabulary.error_rates)])


def _add_keys(values: pl.DataFrame) -> pl.DataFrame:
    """Add `folded`, and `key`, which is equal for values that differ only in their formatting."""
    folded = fold_text(values["value"])
    key = folded.str.replace_all(" ", "", literal=True) + " " + extract_digits(values["value"])
    # A value of nothing but punctuation is a variant of no other.
    return values.with_columns(folded=folded, key=key.zip_with(folded != "", values["value"]))


def _match_format(values: pl.DataFrame, spellings: pl.DataFrame) -> pl.DataFrame:
    """Match `values` to the spellings that differ in case, accents, punctuation or whitespace."""
    targets = spellings.select("key", expected="value", expected_count="count")
    pairs = values.join(targets, on="key").filter(
        pl.col("expected_count") >= _MIN_FORMAT_RATIO * pl.col("count")
    )
    note = "differs in letter case, accents, punctuation or whitespace"
    return _select_best(pairs.with_columns(is_certain=True, weight="expected_count"), note)


def _pair_neighbors(values: pl.DataFrame, spellings: pl.DataFrame) -> pl.DataFrame:
    indices = find_neighbors(values["folded"], spellings["folded"])
    targets = spellings[indices["choice"]]
    pairs = values[indices["query"]].with_columns(
        expected=targets["value"], expected_count=targets["count"]
    )
    classes = map(_classify_edit, pairs["folded"], targets["folded"], strict=True)
    edit_classes = pl.Series(list(classes), dtype=pl.Int64)
    is_shorter = pairs["folded"].str.len_chars() < targets["folded"].str.len_chars()
    has_no_new_letter = is_shorter | (edit_classes < _LENGTH_COUNT)
    weights = targets["count"] * (1 + (_ALPHABET_SIZE - 1) * has_no_new_letter.cast(pl.Int64))
    # An initial "a" can negate a word: atypical, asymptomatic.
    texts, target_texts = (
        item["folded"].str.replace_all(r"\ba(\w{5})", "${1}") for item in (pairs, targets)
    )
    return pairs.with_columns(
        edit_class=edit_classes, weight=weights, is_negation=texts == target_texts
    )


def _classify_edit(text: str, target: str) -> int:
    """Return the index into `_PRIORS` of the one edit that turns `target` into `text`."""
    position = len(commonprefix([text, target]))  # noqa: RUF071
    start, stop = target.rfind(" ", 0, position) + 1, f"{target} ".find(" ", position)
    word_length = max(stop - start, 1)
    # The other words confirm a typo, except in a short label such as "Plan B" or "Type II".
    context_bonus = min((len(target) - word_length) // 4, 2) if word_length > 2 else 0
    if len(text) != len(target):
        edit = 1
    elif text[position + 1 :] != target[position + 1 :]:
        edit = 0
    else:
        edit = 3 if position == start else 2
    return edit * _LENGTH_COUNT + min(word_length + context_bonus, _LENGTH_COUNT) - 1


def _is_possible_typo() -> pl.Expr:
    ratio = pl.when(pl.col("count") > 1).then(_MIN_REPEATED_TYPO_RATIO).otherwise(_MIN_TYPO_RATIO)
    return pl.col("expected_count") >= ratio * pl.col("count")


def _estimate_error_rates(values: pl.DataFrame, pairs: pl.DataFrame) -> Floats:
    """Per edit class, compare the matches of rare values with those expected by chance."""

    def count_by_class(frame: pl.DataFrame) -> Floats:
        classes = frame.unique(["value", "edit_class"])["edit_class"].to_numpy()
        return np.bincount(classes, minlength=EDIT_CLASS_COUNT).astype(np.float64)

    def count_by_length(frame: pl.DataFrame) -> Floats:
        lengths = frame["folded"].str.len_chars().clip(1, _LENGTH_COUNT).to_numpy() - 1
        counts = np.bincount(lengths, minlength=_LENGTH_COUNT).astype(np.float64)
        # A value of several words can have an edit in a word of any shorter length.
        phrase_count = int(frame["folded"].str.contains(" ", literal=True).sum())
        counts[:-1] += phrase_count / 2
        return np.tile(counts, len(_NEIGHBOR_PRIOR_BY_EDIT))

    matches = pairs.filter(_is_possible_typo())
    unmatched = values.join(matches, on="value", how="anti")
    valid = unmatched.filter(pl.col("count") > 1)
    is_valid_pair = pl.all_horizontal(pl.col("value", "expected").is_in(valid["value"].implode()))
    valid_neighbors = count_by_class(pairs.filter(is_valid_pair))
    neighbor_rates = (valid_neighbors + _PRIOR_WEIGHT * _PRIORS) / (
        count_by_length(valid) + _PRIOR_WEIGHT
    )
    neighbor_rates = np.minimum(neighbor_rates, 0.95)
    rare_count = count_by_length(unmatched.filter(pl.col("count") == 1)) + 1
    chance_matches = rare_count * neighbor_rates / (1 - neighbor_rates)
    error_rates: Floats = np.minimum(chance_matches / np.maximum(count_by_class(matches), 1), 1)
    return error_rates


def _match_typos(pairs: pl.DataFrame, error_rates: Floats) -> pl.DataFrame:
    classes, counts = pairs["edit_class"].to_numpy(), pairs["count"].to_numpy()
    # A match that recurs more than a random typo would is likelier a valid value.
    is_recurring = counts > 2 + _MAX_RANDOM_TYPO_RATE * pairs["expected_count"].to_numpy()
    rates = np.maximum(error_rates[classes], is_recurring * 10 * _PRIORS[classes])
    pairs = pairs.with_columns(error_rate=rates).filter(_is_possible_typo())
    pairs = pairs.filter((pl.col("error_rate").min() <= _MAX_FLAG_ERROR_RATE).over("value"))
    is_certain = (pl.col("error_rate") <= _MAX_REPAIR_ERROR_RATE) & ~pl.col("is_negation")
    return _select_best(pairs.with_columns(is_certain=is_certain), "differs by one character")


def _select_best(pairs: pl.DataFrame, note: str) -> pl.DataFrame:
    """Keep each value's likeliest match. It is repairable unless another match competes."""
    target_fraction = pl.col("weight") / pl.col("weight").sum().over("value")
    return (
        pairs.with_columns(
            is_repairable=pl.col("is_certain") & (target_fraction >= _MIN_TARGET_FRACTION)
        )
        .sort("weight", "expected", descending=[True, False])
        .unique("value", keep="first", maintain_order=True)
        .select(
            "value",
            "expected",
            "is_repairable",
            note=pl.format(f"{note} from a value that occurs {{}} times", "expected_count"),
        )
    )
