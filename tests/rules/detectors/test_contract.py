"""The contract of every detector. Each one in `list_detectors()` is tested automatically."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from outlier_pipeline import Pipeline
from outlier_pipeline.rules.detectors.registry import list_detectors

REQUIRED_OPTIONS = {
    "range": {"min": 0, "max": 100},
    "sentinel": {"values": [900]},
    "condition": {"when": "x > 100"},
    "allowed_values": {"values": [0, 0.1, 7]},
    "pattern": {"regex": r"[0-9]{1,2}\.[0-9]+"},
    "flatline": {"window": 60},
    "rate_of_change": {"max_change": 50},
}
ROW_COUNT, OUTLIER_INDEX = 300, 150


def parametrize_detectors(predicate=lambda detector: True):
    """The columns here hold numbers, which a detector of dates cannot read."""
    selected = [
        detector
        for detector in list_detectors()
        if detector.tags.kinds != ("date",) and predicate(detector)
    ]
    return pytest.mark.parametrize("detector", selected, ids=lambda detector: detector.names[0])


parametrize_all = parametrize_detectors()
parametrize_numeric = parametrize_detectors(lambda detector: "number" in detector.tags.kinds)
parametrize_fitted = parametrize_detectors(
    lambda detector: detector.tags.requires_fit and "number" in detector.tags.kinds
)
parametrize_fitted_on_values = parametrize_detectors(
    lambda detector: (
        detector.tags.requires_fit
        and "number" in detector.tags.kinds
        and not detector.tags.is_report_only
    )
)


def generate_values(seed=0):
    x = np.random.default_rng(seed).normal(50, 5, ROW_COUNT)
    x[OUTLIER_INDEX] = 900
    return x


def build_pipeline(detector, **keys):
    name = detector.names[0]
    rule = {"columns": ["x"], "detector": name, "action": "keep", "reason": "Test."}
    rule |= REQUIRED_OPTIONS.get(name, {}) | keys
    return Pipeline.from_dict({"rules": [rule], "checks": {"max_unjudged": "100%"}})


def build_frame(x, **others):
    return pl.DataFrame({"x": pl.Series(x, dtype=pl.Float64), **others})


def find_flagged_rows(detector, data, **keys):
    return [row - 1 for row in build_pipeline(detector, **keys).run(data).audit["row"]]


@parametrize_all
def test_detector_documents_its_options(detector):
    assert detector.__doc__.splitlines()[0].endswith(".")
    assert all(field.description for field in detector.model_fields.values())


@parametrize_all
@pytest.mark.parametrize(
    "x",
    [
        [],
        [None] * 20,
        [1.0],
        [1.0, 2.0],
        [np.inf] * 20,
        [np.nan, None, -np.inf, 1e308, *generate_values()],
    ],
    ids=["empty", "missing", "one", "two", "infinite", "mixed"],
)
def test_detector_counts_every_row(detector, x):
    action = "keep" if detector.tags.is_report_only else "drop"
    result = build_pipeline(detector, action=action).run(build_frame(x))
    (counts,) = result.summary["rules"]
    assert counts["judged"] + counts["missing"] + counts["unjudged"] == len(x)
    assert counts["flagged"] == len(result.audit) <= counts["judged"]
    assert len(result.dropped) == (len(result.audit) if action == "drop" else 0)
    assert len(result.cleaned) + len(result.dropped) == len(x)


@parametrize_numeric
@pytest.mark.parametrize("value", [0.0, 0.1, 7.0])
def test_detector_flags_nothing_in_constant_column(detector, value):
    assert find_flagged_rows(detector, build_frame([value] * 50)) == []


@parametrize_detectors(lambda detector: detector.names[0] != "missing")
def test_detector_ignores_null_and_nan(detector):
    with_missing = build_frame([*generate_values(), *[None, np.nan] * 50])
    assert find_flagged_rows(detector, with_missing) == find_flagged_rows(
        detector, build_frame(generate_values())
    )


@parametrize_all
def test_detector_ignores_rows_outside_where(detector):
    data = build_frame([*generate_values(), *[1e6, None] * 50], n=range(ROW_COUNT + 100))
    assert find_flagged_rows(detector, data, where=f"n < {ROW_COUNT}") == find_flagged_rows(
        detector, build_frame(generate_values())
    )


@parametrize_all
def test_locked_detector_reproduces_training_audit(detector):
    cleaner, data = build_pipeline(detector), build_frame(generate_values())
    locked, expected = cleaner.fit(data).run(data).audit, cleaner.run(data).audit
    # A gesd lock stores bounds for new data, which are wider than the retained range.
    ignored = ["lower", "upper"] if expected["detector"].first() == "gesd" else []
    assert_frame_equal(locked.drop(ignored), expected.drop(ignored), check_exact=True)


@parametrize_fitted_on_values
def test_detector_flags_outlier_with_few_false_positives(detector):
    rows = find_flagged_rows(detector, build_frame(generate_values()))
    assert OUTLIER_INDEX in rows
    assert len(rows) <= 0.05 * ROW_COUNT


@parametrize_fitted_on_values
def test_detector_flags_infinity_without_fitting_it(detector):
    rows = find_flagged_rows(detector, build_frame([*generate_values(), np.inf, -np.inf]))
    assert rows == [
        *find_flagged_rows(detector, build_frame(generate_values())),
        ROW_COUNT,
        ROW_COUNT + 1,
    ]


@parametrize_fitted
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e9, 0), (1, 1.8e9)])
def test_detector_is_invariant_to_scale_and_offset(detector, factor, offset):
    rescaled = build_frame(generate_values() * factor + offset)
    assert find_flagged_rows(detector, rescaled) == find_flagged_rows(
        detector, build_frame(generate_values())
    )


@parametrize_detectors(lambda detector: detector.tags.row_context == "none")
def test_detector_is_invariant_to_row_order(detector):
    order = np.random.default_rng(1).permutation(ROW_COUNT)
    # A seeded sample is drawn by row index, so only such a model's top score must be stable.
    keys = {"contamination": "0.4%"} if "seed" in detector.model_fields else {}
    shuffled = find_flagged_rows(detector, build_frame(generate_values()[order]), **keys)
    assert sorted(order[shuffled]) == find_flagged_rows(
        detector, build_frame(generate_values()), **keys
    )


@parametrize_fitted
def test_detector_treats_groups_independently(detector):
    first, second = generate_values(), generate_values(2) * 100
    data = build_frame([*first, *second], g=["a"] * ROW_COUNT + ["b"] * ROW_COUNT)
    expected = find_flagged_rows(detector, build_frame(first)) + [
        ROW_COUNT + r for r in find_flagged_rows(detector, build_frame(second))
    ]
    assert find_flagged_rows(detector, data, group_by="g") == expected


@parametrize_detectors(lambda detector: "bounds" in detector.tags.outputs)
def test_cap_clips_only_flagged_values(detector):
    result, expected = (
        build_pipeline(detector, action="cap").run(build_frame(generate_values())),
        generate_values(),
    )
    for row, value, lower, upper in result.audit.select("row", "value", "lower", "upper").rows():
        assert not lower <= value <= upper
        expected[row - 1] = np.clip(value, lower, upper)
    assert expected[OUTLIER_INDEX] < 900
    np.testing.assert_array_equal(result.cleaned["x"], expected)


@parametrize_detectors(lambda detector: "score" in detector.tags.outputs)
def test_score_column_matches_audit(detector):
    result = build_pipeline(detector, score_column="s", flag_column="f").run(
        build_frame(generate_values())
    )
    np.testing.assert_allclose(result.cleaned.filter("f")["s"], result.audit["score"])
    assert result.cleaned["s"].abs().arg_max() == OUTLIER_INDEX
