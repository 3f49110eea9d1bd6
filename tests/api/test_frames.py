"""Runs on pandas frames, Polars frames and lazy queries."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from outlier_pipeline import DataError, Pipeline


def create_pipeline(*rules, **settings):
    return Pipeline.from_dict(
        {"rules": [{"reason": "Test.", **rule} for rule in rules], **settings}
    )


def make_range_rule(limit, action, column="x", **options):
    return {"column": column, "detector": "range", "max": limit, "action": action, **options}


class Opaque:
    def __str__(self):
        raise AssertionError("a column that no rule names was converted")


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["b", "a", "b", "b"], name="twice"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "a"), (0, "c"), (2, "a")], names=["n", "t"]),
        pd.date_range("2024-01-01", periods=4),
    ],
)
def test_pandas_run_preserves_index_and_unused_columns(index):
    objects = [Opaque(), 1, "a", None]
    frame = pd.DataFrame(
        {
            "x": [1, 500, 3, 50],
            7: pd.Series(objects, dtype=object),
            ("a", 1): pd.Categorical(list("uvuv"), categories=list("vuw"), ordered=True),
            "period": pd.period_range("2024-01", periods=4, freq="M"),
            "not unicode": pd.Series(["\ud800"] * 4, dtype=object),
            "complex": [1j, 2j, 3j, 4j],
        }
    ).set_axis(index)
    frame.attrs["origin"] = "till"
    before = frame.copy()
    result = create_pipeline(
        make_range_rule(100, "drop"), make_range_rule(10, "cap", flag_column="big")
    ).run(frame)
    expected = before.iloc[[0, 2, 3]].assign(x=[1, 3, 10], big=[False, False, True])
    assert_frame_equal(result.cleaned, expected)
    assert result.cleaned[7].iloc[0] is objects[0]
    assert result.cleaned.attrs == {"origin": "till"}
    assert_frame_equal(result.dropped, before.iloc[[1]], check_freq=False)
    assert frame.iloc[result.audit["row"] - 1]["x"].tolist() == [500, 50]
    result.cleaned.iloc[0, 0] = -1
    assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    "dtype",
    [
        *("int8", "uint64", "float16", "float32", "float64", "Int16", "Float32", "object"),
        *("int32[pyarrow]", "double[pyarrow]", "Sparse[float64]"),
    ],
)
def test_pandas_edit_preserves_dtype(dtype):
    cleaned = (
        create_pipeline(make_range_rule(10, "cap"))
        .run(pd.DataFrame({"x": [1, 99]}, dtype=dtype))
        .cleaned
    )
    assert_frame_equal(cleaned, pd.DataFrame({"x": [1, 10]}, dtype=dtype))


@pytest.mark.parametrize(
    ("cells", "rule", "expected"),
    [
        (
            pd.Series([-(2**60) - 1, 99]),
            make_range_rule(10, "set_null"),
            pd.Series([-(2**60) - 1, None], dtype="Int64"),
        ),
        (pd.Series([1.5, 99]), make_range_rule(10, "set_null"), pd.Series([1.5, np.nan])),
        (pd.Series(["1.50", "99.00"]), make_range_rule(10, "cap"), pd.Series(["1.50", "10.00"])),
        (pd.Series(["1", 2, 99.5]), make_range_rule(10, "cap"), pd.Series(["1", 2, 10.0])),
        (
            pd.Series([Decimal("1.25"), Decimal("99.00")]),
            make_range_rule(10, "cap"),
            pd.Series([Decimal("1.25"), Decimal("10.00")]),
        ),
        (
            pd.Series([1, 99], dtype="category"),
            make_range_rule(10, "cap"),
            pd.Series(pd.Categorical([1, 10], categories=[1, 99, 10])),
        ),
        (
            pd.Series([1, 99], dtype="int8"),
            make_range_rule(10, "impute", **{"with": 1000}),
            pd.Series([1.0, 1000.0]),
        ),
        (
            pd.Series([None, None]),
            {"column": "x", "detector": "missing", "action": "impute", "with": 1},
            pd.Series([1.0, 1.0], dtype=object),
        ),
        (pd.Series([1, 1]), {"column": "x", "action": "log"}, pd.Series([0.0, 0.0])),
        (
            pd.Series([date(2024, 1, 1), date(2099, 1, 1)]),
            make_range_rule("2025-01-01", "cap"),
            pd.Series([date(2024, 1, 1), date(2025, 1, 1)]),
        ),
        (
            pd.Series(["2024-01-01", "2099-01-01"], dtype="datetime64[s, Europe/Paris]"),
            make_range_rule("2025-01-01", "cap"),
            pd.Series(["2024-01-01", "2025-01-01 23:59:59"], dtype="datetime64[s, Europe/Paris]"),
        ),
        (
            pd.Series([1, "n.a.", 2.5]),
            {"column": "x", "detector": "not_numeric", "action": "set_null"},
            pd.Series([1, None, 2.5], dtype=object),
        ),
    ],
)
def test_pandas_edit_gives_expected_values(cells, rule, expected):
    cleaned = create_pipeline(rule).run(cells.to_frame("x")).cleaned
    assert_series_equal(cleaned["x"], expected.rename("x"), check_exact=True)


def test_pandas_run_accepts_non_string_labels():
    numbered = create_pipeline(make_range_rule(10, "cap", 1)).run(pd.DataFrame([[99, 99]])).cleaned
    assert_frame_equal(numbered, pd.DataFrame([[99, 10]]))
    levels = pd.DataFrame({("price", "min"): [99], ("price", "max"): [99]})
    cleaned = (
        create_pipeline(make_range_rule(10, "cap", "price_max", flag_column="big"))
        .run(levels)
        .cleaned
    )
    assert cleaned.to_dict("list") == {
        ("price", "min"): [99],
        ("price", "max"): [10],
        ("big", ""): [True],
    }


def test_pandas_run_rejects_text_after_many_numbers():
    frame = pd.DataFrame({"x": [*range(2000), "oops"]})
    with pytest.raises(DataError, match='"oops" on row 2001'):
        create_pipeline(make_range_rule(10, "cap")).run(frame)


def test_pandas_and_polars_audits_are_equal():
    random = np.random.default_rng(0)
    columns = {"g": random.choice(["a", "b"], 500), "x": random.standard_t(2, 500)}
    rule = {"columns": "numeric", "detector": "iqr", "group_by": "g", "action": "cap"}
    pipeline = create_pipeline(rule)
    pandas_audit = pipeline.run(pd.DataFrame(columns).astype({"g": "category"})).audit
    assert len(pandas_audit) > 10
    assert pl.from_pandas(pandas_audit).equals(pipeline.run(pl.DataFrame(columns)).audit)


def test_pandas_run_accepts_empty_frame():
    frame = pd.DataFrame({"x": [1.0], "name": ["a"]}).iloc[:0]
    assert_frame_equal(create_pipeline(make_range_rule(10, "cap")).run(frame).cleaned, frame)


def test_result_is_isolated_from_later_frame_changes():
    pandas_frame, polars_frame = pd.DataFrame({"x": [1.0, 99.0]}), pl.DataFrame({"x": [1.0, 99.0]})
    results = [
        create_pipeline(make_range_rule(10, "cap")).run(frame)
        for frame in (pandas_frame, polars_frame)
    ]
    pandas_frame.iloc[0, 0] = polars_frame[0, 0] = 777.0
    assert [result.cleaned["x"].to_list() for result in results] == [[1, 10], [1, 10]]


@pytest.mark.parametrize("locked", [False, True])
def test_lazy_run_computes_only_used_columns(locked):
    calls = []
    expression = pl.col("x").map_batches(lambda x: calls.append(len(x)) or x * 2, pl.Int64)
    query = pl.LazyFrame({"x": [1, 99, 3]}).with_columns(double=expression)
    pipeline = create_pipeline(make_range_rule(10, "drop"))
    result = (pipeline.fit(query) if locked else pipeline).run(query)
    assert result.audit["row"].to_list() == [2]
    assert not calls
    assert result.cleaned.rows() == [(1, 2), (3, 6)]


def test_lazy_run_drops_correct_rows_when_order_varies():
    rows = pl.LazyFrame({"x": np.arange(1000) % 100, "id": np.arange(1000)})
    shuffled = rows.map_batches(
        lambda f: f.sample(fraction=1, shuffle=True), projection_pushdown=False
    )
    result = create_pipeline(make_range_rule(89, "drop")).run(shuffled)
    assert sorted(result.cleaned["id"]) == [i for i in range(1000) if i % 100 < 90]


def test_lazy_run_rejects_changed_values(tmp_path):
    pl.DataFrame({"x": [1, 99], "id": [1, 2]}).write_csv(path := tmp_path / "in.csv")
    result = create_pipeline(make_range_rule(10, "drop")).run(pl.scan_csv(path))
    pl.DataFrame({"x": [77, 2], "id": [1, 2]}).write_csv(path)
    with pytest.raises(DataError, match="other values"):
        _ = result.cleaned


@pytest.mark.parametrize("data", [[1, 2], {"x": [1]}, np.ones((2, 2)), pd.Series([1])])
def test_run_rejects_other_types(data):
    with pytest.raises(TypeError, match="make a frame of it"):
        create_pipeline(make_range_rule(10, "cap")).run(data)


def test_file_run_returns_typed_frames(tmp_path):
    (path := tmp_path / "in.csv").write_text("id;day;x\n007;2024-01-31;1,5\n008;2024-02-01;99,0\n")
    result = create_pipeline(make_range_rule(10, "drop")).check(path)
    assert result.cleaned.rows() == [("007", date(2024, 1, 31), 1.5)]
    assert result.dropped["x"].to_list() == [99]


def test_notebook_html_escapes_rule_names():
    result = create_pipeline(make_range_rule(10, "cap", name="<b>tall")).run(
        pl.DataFrame({"x": [1, 99]})
    )
    assert "&lt;b&gt;tall" in result._repr_html_()


@pytest.mark.parametrize("dtype", [">f8", ">i4"])
def test_pandas_run_handles_big_endian_columns(dtype):
    data = pd.DataFrame({"x": np.array([1, 500, 50], dtype), "other": np.array([7, 8, 9], ">f4")})
    result = create_pipeline(make_range_rule(100, "drop"), make_range_rule(10, "cap")).run(data)
    assert result.cleaned.to_dict("list") == {"x": [1, 10], "other": [7, 9]}
    assert result.dropped.to_dict("list") == {"x": [500], "other": [8]}
    assert list(result.cleaned.dtypes) == list(result.dropped.dtypes) == list(data.dtypes)


@pytest.mark.parametrize("spec", ["spec.yaml", {"rules": []}])
def test_pipeline_constructor_rejects_non_spec(spec):
    with pytest.raises(TypeError, match="from_yaml"):
        Pipeline(spec)
