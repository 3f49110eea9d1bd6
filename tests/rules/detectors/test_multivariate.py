"""The multivariate detectors, through the public API."""

import runpy
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

from outlier_pipeline import DataError, Pipeline, SpecError

NAMES = ["mahalanobis", "isolation_forest", "lof", "one_class_svm", "knn"]
BANK = Path(__file__).parents[3] / "examples" / "bank"
parametrize_detectors = pytest.mark.parametrize("name", NAMES)
# A forest splits on one column at a time, and scores a new value like the nearest training value.
parametrize_distance_detectors = pytest.mark.parametrize(
    "name", [n for n in NAMES if n != "isolation_forest"]
)


def run_detector(name, frame, **options):
    columns = [column for column in frame.columns if column != "group"]
    rule = {"columns": columns, "detector": name, "action": "keep", "reason": "Odd.", **options}
    return Pipeline.from_dict({"rules": [rule]}).run(frame)


def run_on_new(name, training, new):
    """Fit on `training` only. The rows of `new` come first in the input."""
    frame = pl.concat([new.with_columns(group=0), training.with_columns(group=1)])
    return run_detector(name, frame, fit_where='"group" = 1')


def get_flagged_rows(result):
    return [row - 1 for row in result.audit["row"]]


def get_notes(result):
    return " ".join(result.summary["rules"][0]["notes"])


def generate_uniform(row_count=400, column_count=3, seed=0, first=None):
    matrix = np.random.default_rng(seed).uniform(-1, 1, size=(row_count, column_count))
    if first is not None:
        matrix[0] = first
    return pl.DataFrame(matrix, schema=[f"c{index}" for index in range(column_count)])


@parametrize_detectors
def test_detect_flags_and_explains_joint_outlier(name):
    rng = np.random.default_rng(0)
    height = rng.normal(67, 4, 500)
    weight = 160 + 5 * (height - 67) + rng.normal(0, 10, 500)
    people = pl.DataFrame(
        {"height": [72, *height.round()], "weight": [100, *weight.round()]}, strict=False
    )
    people = people.with_columns(shoe=rng.normal(9, 1, 501).round(1))
    assert height.max() > 72 and weight.min() < 100
    entry = run_detector(name, people).audit.row(0, named=True)
    assert entry["row"] == 1
    assert (entry["score"] > entry["upper"]) != ("regardless of the score" in entry["note"])
    assert f"weight is 100 (usually {people['weight'].median():g})" in entry["note"]
    assert "height is 72 (usually 67)" in entry["note"]


def generate_correlated(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    matrix = 0.8 * rng.normal(size=(row_count, 1)) + 0.6 * rng.normal(
        size=(row_count, column_count)
    )
    return pl.DataFrame(matrix, schema=[f"c{index}" for index in range(column_count)])


def test_locked_forest_flags_violated_sum_in_any_units(tmp_path):
    frame = generate_uniform(column_count=4).with_columns(c3=pl.col("c0") + pl.col("c1"))
    new = pl.DataFrame([[0.8, 0.8, 0, -0.5], [0.3, 0.3, 0, 0.61]], frame.columns, orient="row")
    rule = {"columns": frame.columns, "detector": "isolation_forest", "action": "keep"}
    pipeline = Pipeline.from_dict({"rules": [{**rule, "reason": "Odd."}]})
    for units in (pl.col("c0"), pl.col("c0") * 1e-10, pl.col("c0") + 1.8e9):
        pipeline.fit(frame.with_columns(units)).save(tmp_path / "lock.json")
        result = pipeline.with_lock(tmp_path / "lock.json").run(new.with_columns(units))
        assert get_flagged_rows(result) == [0] and "c2" not in result.audit["note"][0]


@pytest.mark.parametrize(("transform", "max_fraction"), [(pl.all(), 0.01), (pl.all().exp(), 0.02)])
def test_forest_flags_few_clean_correlated_rows(transform, max_fraction):
    frames = [
        generate_correlated(1000, column_count).select(transform) for column_count in (2, 5, 10)
    ]
    assert (
        np.mean([len(run_detector("isolation_forest", frame).audit) for frame in frames])
        <= max_fraction * 1000
    )


def test_forest_note_names_isolating_columns():
    note = run_detector(
        "isolation_forest",
        generate_uniform(column_count=4, first=[0, 2.5, 0, -2.5]),
        contamination="0.25%",
    ).audit["note"][0]
    assert sorted(clause[:2] for clause in note.split("; ")) == ["c1", "c3"]


@parametrize_detectors
def test_detect_is_invariant_to_offset_scale_and_order(name):
    frame = generate_uniform(first=[6, -6, 6]).with_columns(pl.col("c1").round(1))
    expected = get_flagged_rows(run_detector(name, frame, contamination="5%"))
    assert len(expected) == 20 and expected[0] == 0
    for changed in (
        frame.with_columns(pl.col("c0") + 1.8e9),
        frame.with_columns(pl.col("c1") * 1e-10),
        frame.select(pl.all() * 1e200),
        frame.select("c2", "c0", "c1"),
    ):
        assert get_flagged_rows(run_detector(name, changed, contamination="5%")) == expected
    reversed_rows = get_flagged_rows(run_detector(name, frame.reverse(), contamination="5%"))
    assert sorted(399 - row for row in reversed_rows) == expected


@parametrize_detectors
@pytest.mark.parametrize("value", [1e40, -1.7e308, np.inf, -np.inf])
def test_detect_flags_extreme_value_among_many_columns(name, value):
    frame = generate_uniform(column_count=25, first=[0] * 7 + [value] + [0] * 17)
    for result in (run_detector(name, frame), run_on_new(name, frame[1:], frame[:1])):
        assert get_flagged_rows(result)[0] == 0 and len(get_flagged_rows(result)) < 5
        assert "c7 is " in result.audit["note"][0] and ";" not in result.audit["note"][0]


@pytest.mark.parametrize("robust", [True, False])
def test_collinearity_check_ignores_extreme_row(robust):
    assert get_flagged_rows(
        run_detector("mahalanobis", generate_uniform(first=1e40), robust=robust)
    ) == [0]


@pytest.mark.parametrize("repeated", [5.0, -30.0])
def test_lof_accepts_duplicates_and_their_neighbors(repeated):
    values = [repeated] * 25 + np.linspace(0, 10, 30).tolist() + [100.0]
    assert get_flagged_rows(run_detector("lof", pl.DataFrame({"x": values}))) == [55]


@parametrize_detectors
def test_detect_flags_nothing_in_constant_table(name):
    result = run_detector(name, pl.DataFrame({"a": [0.1] * 15, "b": ["x"] * 15}))
    assert (
        result.passed
        and get_flagged_rows(result) == []
        and result.summary["rules"][0]["judged"] == 15
    )
    assert '2 constant columns ignored: "a" and "b"' in get_notes(result)


@parametrize_detectors
def test_detect_ignores_constant_column_except_single_typo(name):
    frame = generate_uniform(first=[0, 9, 9])
    constant = frame.with_columns(a=pl.lit(4.99))
    assert (
        run_detector(name, constant).audit["score"].equals(run_detector(name, frame).audit["score"])
    )
    constant[5, "a"] = 499.0
    assert get_flagged_rows(run_detector(name, constant)) == [0, 5]


@pytest.mark.parametrize("name", ["mahalanobis", "lof", "one_class_svm", "knn"])
def test_detect_accepts_rare_boolean(name):
    frame = generate_uniform(first=[0, 9, 9]).with_columns(pool=pl.int_range(pl.len()) % 20 == 3)
    assert get_flagged_rows(run_detector(name, frame)) == [0]


@pytest.mark.parametrize("name", ["lof", "knn"])
def test_fit_reports_too_few_rows_for_neighbors(name):
    result = run_detector(name, generate_uniform(row_count=15), neighbors=15)
    assert not result.passed and result.summary["rules"][0]["unjudged"] == 15
    assert "neighbors: 15 needs 16" in str(result.summary)


def test_mahalanobis_classical_leaves_undersized_group_unjudged():
    result = run_detector("mahalanobis", generate_uniform(row_count=12, first=1000), robust=False)
    assert result.summary["rules"][0]["unjudged"] == 12


@pytest.mark.parametrize("robust", [True, False])
def test_mahalanobis_error_names_collinear_columns(robust):
    frame = generate_uniform().with_columns(total=pl.col("c0") + 1e3 * pl.col("c2") + 1e6)
    with pytest.raises(DataError, match='"c0", "c2" and "total" are collinear'):
        run_detector("mahalanobis", frame, robust=robust)


def test_mahalanobis_leaves_only_collinear_group_unjudged():
    small = generate_uniform(row_count=20).with_columns(c1=pl.col("c0"), group=pl.lit("small"))
    frame = pl.concat([generate_uniform(first=9).with_columns(group=pl.lit("large")), small])
    result = run_detector("mahalanobis", frame, group_by="group")
    assert get_flagged_rows(result) == [0] and result.summary["rules"][0]["unjudged"] == 20


def test_mahalanobis_flags_rows_that_violate_exact_sum():
    frame = generate_uniform().with_columns(
        total=pl.col("c0") + pl.col("c1") + (pl.int_range(pl.len()) < 3)
    )
    result = run_detector("mahalanobis", frame)
    assert get_flagged_rows(result) == [0, 1, 2] and "on a plane" in get_notes(result)


@pytest.mark.parametrize(("shifted_count", "expected"), [(120, 120), (180, 0)])
def test_calibration_distinguishes_outliers_from_second_population(shifted_count, expected):
    frame = generate_uniform().select(pl.all() + 30 * (pl.int_range(pl.len()) < shifted_count))
    assert get_flagged_rows(run_detector("mahalanobis", frame)) == list(range(expected))


@parametrize_detectors
def test_detect_fits_per_group_and_skips_missing_features(name):
    low = generate_uniform(first=50).with_columns(group=pl.lit("low"))
    high = generate_uniform(seed=1).select(pl.all() + 50, group=pl.lit("high"))
    high[7, "c1"] = None
    result = run_detector(name, pl.concat([high, low]), group_by="group")
    assert get_flagged_rows(result) == [400] and result.summary["rules"][0]["unjudged"] == 1


@parametrize_detectors
def test_detect_applies_explicit_threshold_and_contamination(name):
    frame = pl.concat([generate_uniform(row_count=100)] * 2)
    quota = run_detector(name, frame, contamination="10.5%", score_column="score")
    # The 21st row has a duplicate, and tied rows are flagged together or not at all.
    assert len(get_flagged_rows(quota)) == 20 and "quota" in get_notes(quota)
    median_score = quota.cleaned["score"].median()
    above = (quota.cleaned["score"] > median_score).arg_true().to_list()
    assert get_flagged_rows(run_detector(name, frame, threshold=median_score)) == above


@parametrize_distance_detectors
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_detect_flags_unseen_text(name, dtype):
    frame = generate_uniform(column_count=2).with_columns(
        shop=pl.Series(["a", "b"] * 200, dtype=dtype)
    )
    new = pl.DataFrame({"c0": [0.0, 0.0], "c1": [0.0, 0.0], "shop": ["b", "casino"]})
    result = run_on_new(name, frame, new.cast({"shop": dtype}))
    assert get_flagged_rows(result) == [1]
    assert result.audit["note"][0] == 'shop is "casino" (usually "a")'


def test_note_formats_date_features_as_dates():
    days = [date(1925, 1, 1)] + [date(2025, 1, 1) + timedelta(day) for day in range(399)]
    result = run_detector("knn", generate_uniform(column_count=1).with_columns(day=pl.Series(days)))
    assert get_flagged_rows(result) == [0]
    assert result.audit["note"][0] == "day is 1925-01-01 (usually 2025-07-18)"


def test_encode_supports_cyclic_and_log():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"hour": rng.uniform(-2, 2, 300) % 24, "amount": 10 ** rng.uniform(0, 6, 300)}
    )
    frame[0, "hour"], frame[1, "amount"], frame[2, "amount"] = 12.0, 1e-9, 0.0
    result = run_detector("knn", frame, encode={"hour": {"cyclic": 24}, "amount": "log"})
    assert get_flagged_rows(result) == [0, 1] and result.summary["rules"][0]["unjudged"] == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("knn", {"threshold": 1, "contamination": "1%"}, "not both"),
        ("knn", {"encode": {"amout": "log"}}, 'did you mean "amount"'),
        ("knn", {"encode": {"amount": "sqrt"}}, "expected log, or a period"),
        ("knn", {"encode": {"shop": "log"}}, '"shop" is not a number column'),
        ("knn", {"neighbors": 256}, "fewer neighbors than samples"),
        ("isolation_forest", {"trees": 5000, "samples": 5000}, "trees × samples"),
    ],
)
def test_spec_rejects_invalid_options(name, options, message):
    with pytest.raises(SpecError, match=message):
        run_detector(name, pl.DataFrame({"amount": range(1, 31), "shop": ["a"] * 30}), **options)


def test_bank_example_flags_exactly_injected_outliers(tmp_path):
    generator = runpy.run_path(BANK / "generate.py")
    generator["write"](tmp_path / "statement.csv")
    assert (tmp_path / "statement.csv").read_text() == (BANK / "statement.csv").read_text()
    statement = pl.read_csv(BANK / "statement.csv", try_parse_dates=True)
    result = Pipeline.from_dict(yaml.safe_load((BANK / "spec.yaml").read_text())).run(statement)
    *joint_outliers, univariate_outlier = generator["ANOMALIES"]
    assert statement[get_flagged_rows(result)].drop("id").rows() == [
        univariate_outlier,
        *joint_outliers,
    ]
    assert result.audit["rule"].to_list() == ["huge-amount"] + ["out-of-habit"] * 3
    assert 'merchant is "Corner Coffee" (as usual)' in result.audit["note"][1]
