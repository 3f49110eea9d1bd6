"""Integer-valued keys match across integer and float dtypes."""

import polars as pl
import pytest

from outlier_pipeline import Pipeline

RULE = {"column": "x", "detector": "iqr", "action": "drop", "reason": "Odd."}
FRAME = pl.DataFrame({"x": [*range(9), 100] * 2, "shop": [1] * 10 + [2] * 10, "id": range(20)})


@pytest.mark.parametrize(
    ("fit_dtype", "run_dtype"), [(pl.Int64, pl.Float64), (pl.Float64, pl.Int64)]
)
def test_lock_matches_groups_across_numeric_dtypes(fit_dtype, run_dtype):
    pipeline = Pipeline.from_dict({"rules": [{**RULE, "group_by": "shop"}]})
    result = pipeline.fit(FRAME.cast({"shop": fit_dtype})).run(FRAME.cast({"shop": run_dtype}))
    assert result.audit["row"].to_list() == [10, 20]


def test_exception_matches_float_key():
    spec = {"key": "id", "rules": [RULE], "exceptions": [{"key": 9, "reason": "Real."}]}
    result = Pipeline.from_dict(spec).run(FRAME.cast({"id": pl.Float64}))
    assert result.dropped["id"].to_list() == [19]


def test_grouping_distinguishes_integer_and_float_text():
    frame = FRAME.head(12).with_columns(shop=pl.Series(["1"] * 10 + ["1.0"] * 2))
    result = Pipeline.from_dict({"rules": [{**RULE, "group_by": "shop"}]}).run(frame)
    assert result.summary["rules"][0]["unjudged"] == 2


def test_exception_matches_integer_key_among_fractional_keys():
    frame = FRAME.with_columns(id=pl.Series([*map(float, range(19)), 19.5]))
    spec = {"key": "id", "rules": [RULE], "exceptions": [{"key": 9, "reason": "Real."}]}
    pipeline = Pipeline.from_dict(spec)
    for result in (pipeline.run(frame), pipeline.fit(frame).run(frame)):
        assert result.dropped["id"].to_list() == [19.5]


def test_lock_matches_integer_groups_among_fractional_groups():
    pipeline = Pipeline.from_dict({"rules": [{**RULE, "group_by": "shop"}]}).fit(FRAME)
    batch = pl.DataFrame({"x": [100, 100], "shop": [1.0, 2.5]})
    assert pipeline.run(batch).audit["row"].to_list() == [1]
