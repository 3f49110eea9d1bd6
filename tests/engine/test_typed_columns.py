from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import PowerTransformer

from outlier_pipeline import DataError, Pipeline

BERLIN = ZoneInfo("Europe/Berlin")


def run_rule(cells, **rule):
    spec = {"rules": [{"column": "x", "action": "keep", "reason": "Test.", **rule}]}
    return Pipeline.from_dict(spec).run(pl.DataFrame({"x": cells}))


@pytest.mark.parametrize(
    ("dtype", "cells", "capped"),
    [
        (pl.UInt8, [1, 200], 4),
        (pl.Int64, [1, 2**63 - 1], 4),
        (pl.Float64, [1, 200], 4.357),
        (pl.Float32, [1, 200], 4.357),
        (pl.Decimal(5, 2), [Decimal(1), Decimal(200)], Decimal("4.35")),
    ],
)
def test_cap_keeps_dtype_and_rounds_inwards(dtype, cells, capped):
    cleaned = run_rule(
        pl.Series(cells, dtype=dtype), detector="range", max=4.357, action="cap"
    ).cleaned
    assert cleaned["x"].equals(pl.Series([cells[0], capped], dtype=dtype), check_dtypes=True)


def test_range_accepts_float32_on_bound():
    assert run_rule(pl.Series([0.3], dtype=pl.Float32), detector="range", max=0.3).audit.is_empty()


@pytest.mark.parametrize(("dtype", "value"), [(pl.Float32, 1e300), (pl.UInt8, -1)])
def test_impute_rejects_value_outside_dtype(dtype, value):
    rule = {"detector": "missing", "action": "impute", "with": value}
    with pytest.raises(DataError, match="cannot hold"):
        _ = run_rule(pl.Series([1, None], dtype=dtype), **rule).cleaned


def test_integer_totals_do_not_overflow():
    summary = run_rule([2**62] * 4, detector="range", min=0).summary
    assert summary["columns"]["x"]["total_before"] == pytest.approx(2**64)


@pytest.mark.parametrize(
    "rule",
    [
        {"detector": "range", "max": "2024-03-31"},
        {"detector": "condition", "when": "x >= '2024-04-01' AND hour(x) = 0"},
    ],
)
def test_date_bound_uses_column_time_zone_across_dst(rule):
    times = [datetime(2024, 3, 31, 23, 30, tzinfo=BERLIN), datetime(2024, 4, 1, tzinfo=BERLIN)]
    assert run_rule(times, **rule).audit["row"].to_list() == [2]


@pytest.mark.parametrize(
    ("action", "distort"),
    [
        ("box_cox", np.exp),
        ("box_cox", lambda z: 100 - np.exp(z)),
        ("yeo_johnson", np.exp),
        ("yeo_johnson", lambda z: -np.exp(z)),
        ("yeo_johnson", lambda z: (5 * z + 1) ** 3),
        ("yeo_johnson", lambda z: np.maximum(z, 0).round()),
    ],
)
def test_power_transforms_agree_with_scikit_learn(action, distort):
    x = distort(np.random.default_rng(0).normal(size=200))
    expected = PowerTransformer(action.replace("_", "-")).fit_transform(x[:, None])[:, 0]
    np.testing.assert_allclose(run_rule(x, action=action).cleaned["x"], expected, atol=1e-5)


def test_numeric_rule_on_dates_hints_at_date_rules():
    with pytest.raises(DataError, match="these look like dates; use range"):
        run_rule(["2024-01-31", "31.01.2024", "1/31/24 10:00"], detector="iqr")
    with pytest.raises(DataError, match="put a not_numeric rule first"):
        run_rule(["1", "2", "2024-01-31", "ask"], detector="iqr")


@pytest.mark.parametrize("template", ["2024-01-{:02}", "{} Jan 2024", "{:02}.01.2024 10:00"])
def test_not_numeric_rejects_a_column_of_dates(template):
    frame = pl.DataFrame({"x": [template.format(day) for day in (13, 14, 32, 15)]})
    rule = {"column": "x", "detector": "not_numeric", "action": "set_null", "reason": "Test."}
    with pytest.raises(DataError, match="these look like dates"):
        Pipeline.from_dict({"rules": [rule]}).run(frame)
