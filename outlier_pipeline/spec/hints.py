"""Hints for common mistakes in a spec, such as the term of another tool."""

from collections.abc import Iterable

from outlier_pipeline.core.errors import suggest_close_match

NUMBER_HINT = "write a number with a decimal point and no separators, as in 1234.5"
DATA_FILE_HINT = "if this is data, pass it to a spec with --input, or to `run-pipeline suggest`"
RULES_HINT = 'rules is a list, and each rule names its column: "- column: price"'
TYPE_MISMATCH_HINTS = {
    "column": "for multiple columns, write columns:",
    "input": "specify one path; a directory or a glob reads multiple files",
    "detector": "specify only its name; its options are keys of the rule",
    "action": "specify only its name; its options are keys of the rule",
    "derive": "write it as in {amount: quantity * price}",
    "checks": "write it as in {max_dropped: 1%}",
    "max_missing": "name each column, as in {fare: 5%}",
    "max_total_change": "name each column, as in {amount: 2%}",
}
"""By key, the hint for a value of the wrong type, such as a list instead of a scalar."""

# In statistics the first two remove rows, but suggesting that for a text edit would lose data.
_TEXT_EDITS = ("trim", "truncate", "strip", "crop")
_SYNONYMS_BY_TERM = {
    "drop": "remove delete exclude filter discard reject",
    "cap": "winsorize winsorise winsor clip clamp",
    "keep": "flag warn ignore none report record mark",
    "set_null": "null nan na nullify blank set_nan",
    "impute": "fill fillna replace median mean",
    "zscore": "gaussian std sigma z standard_score",
    "modified_zscore": "robust_zscore robust",
    "iqr": "tukey boxplot",
    "percentile": "quantile quantiles",
    "range": "between bounds limits minmax",
    "isolation_forest": "iforest",
    "lof": "local_outlier_factor",
    "one_class_svm": "ocsvm svm",
    "mahalanobis": "elliptic_envelope mcd",
    "gesd": "esd grubbs",
    "seed": "random_state",
    "trees": "n_estimators",
    "samples": "max_samples",
    "neighbors": "n_neighbors k",
    "detector": "method type capping_method algorithm",
    "threshold": "fold factor multiplier k cutoff sigma",
    "side": "tail tails direction",
    "upper": "right high above",
    "lower": "left low below",
    "action": "strategy treatment",
    "reason": "description comment why",
    "column": "field variable feature",
    "columns": "variables features fields",
    "group_by": "by per partition_by",
    "where": "filter if when",
    "when": "where if expression",
    "with": "value strategy fill_value",
    "min": "lower min_value",
    "max": "upper max_value",
    "input": "source data file path",
    "output": "destination target",
    "separator": "sep delimiter",
    "missing": "na_values null_values",
    "header_row": "skiprows header",
    "comment_prefix": "comment",
    "quote": "quotechar quote_char",
    "escape": "escapechar",
    "footer_rows": "skipfooter",
    "types": "dtype dtypes schema",
}


def suggest_spec_term(word: str, valid: Iterable[str]) -> str | None:
    """Return a hint that names the `valid` term of which `word` is a synonym or a misspelling."""
    choices = list(valid)
    if word.lower() in _TEXT_EDITS and "drop" in choices:
        return "no action trims or shortens text; rules already ignore surrounding whitespace"
    for term in choices:
        if word.lower() in _SYNONYMS_BY_TERM.get(term, "").split():
            return f'here that is called "{term}"'
    return suggest_close_match(word, choices)
