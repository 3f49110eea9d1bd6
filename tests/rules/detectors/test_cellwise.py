"""Expected values are those of a generated table before an error was injected."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.cellwise import generate_clean_table
from outlier_pipeline import Pipeline, SpecError
from outlier_pipeline.rules.detectors.cellwise.group_model import load_group_model

ROW_COUNT = 400
BODY_COLUMNS = ["height", "weight", "span"]


def build_pipeline(columns, **options):
    rule = {"columns": columns, "detector": "cellwise", "action": "repair", "reason": "Test."}
    return Pipeline.from_dict({"rules": [rule | options], "checks": {"max_unjudged": "100%"}})


def generate_bodies(row_count=ROW_COUNT):
    """Row 0 is fixed: height 172.4, weight 68.3 and span 174.1."""
    rng = np.random.default_rng(0)
    height = rng.normal(170, 9, row_count)
    weight = 23 * (height / 100) ** 2 * rng.lognormal(0, 0.04, row_count)
    values = np.array([height, weight, height + rng.normal(1, 2, row_count)]).round(1)
    values[:, 0] = 172.4, 68.3, 174.1
    return pl.DataFrame(dict(zip(BODY_COLUMNS, values, strict=True)))


def generate_invoices():
    rng = np.random.default_rng(0)
    net = rng.lognormal(5, 0.7, ROW_COUNT).round(2)
    tax = (net * rng.uniform(0.05, 0.2, ROW_COUNT)).round(2)
    discount = (net * rng.uniform(0.1, 0.3, ROW_COUNT) * (rng.random(ROW_COUNT) < 0.05)).round(2)
    total = (net + tax - discount).round(2)
    return pl.DataFrame({"net": net, "tax": tax, "discount": discount, "total": total})


def set_first_row(frame, **cells):
    is_first = pl.int_range(pl.len()) == 0
    return frame.with_columns(
        pl.when(is_first).then(pl.lit(value)).otherwise(name).alias(name)
        for name, value in cells.items()
    )


@pytest.mark.parametrize(
    ("cells", "notes"),
    [
        ({"height": 1724.0}, ["decimal point shifted by 1"]),
        ({"weight": -68.3}, ["sign reversed"]),
        ({"span": 714.1}, ["digits transposed"]),
        ({"span": 1174.1}, ["digit doubled"]),
        ({"height": 437.9}, ["wrong unit: a factor of 2.54, as between inches and centimeters"]),
        ({"height": 68.3, "weight": 172.4}, ["swapped with weight", "swapped with height"]),
        ({"height": 17240.0, "weight": -68.3}, ["decimal point shifted by 2", "sign reversed"]),
    ],
)
def test_cellwise_restores_original_values(cells, notes):
    original = generate_bodies()
    result = build_pipeline(BODY_COLUMNS).run(set_first_row(original, **cells))
    assert result.audit.select("row", "column", "action", "note").rows() == [
        (1, name, "repair", note) for name, note in zip(cells, notes, strict=True)
    ]
    assert_frame_equal(result.cleaned, original, check_exact=True)


def test_cellwise_repairs_row_with_missing_cell():
    data = set_first_row(generate_bodies(), height=1724.0, span=None)
    assert build_pipeline(BODY_COLUMNS).run(data).cleaned.row(0) == (172.4, 68.3, None)


@pytest.mark.parametrize("fallback", ["keep", "set_null", "impute"])
def test_repair_applies_fallback_to_unexplained_cell(fallback):
    data = set_first_row(generate_bodies(), height=9999.0, weight=-68.3)
    result = build_pipeline(BODY_COLUMNS, fallback=fallback).run(data)
    assert result.audit["action"].to_list() == [fallback, "repair"]
    assert result.audit["lower"][0] < 172.4 < result.audit["upper"][0]
    expected = {"keep": 9999, "set_null": None, "impute": pytest.approx(172.4, abs=3)}[fallback]
    assert result.cleaned.row(0) == (expected, 68.3, 174.1)


def test_cellwise_repairs_value_implied_by_identity():
    original = generate_invoices()
    result = build_pipeline(original.columns).run(set_first_row(original, total=0.0))
    assert result.audit["note"].to_list() == ["implied by an exact identity"]
    assert_frame_equal(result.cleaned, original, check_exact=True)


def test_cellwise_restores_swapped_summands():
    original = generate_invoices()
    data = set_first_row(original, net=original["tax"][0], tax=original["net"][0])
    assert_frame_equal(build_pipeline(data.columns).run(data).cleaned, original, check_exact=True)


def test_cellwise_flags_ambiguous_identity_violation_without_repair():
    original = generate_invoices()
    data = set_first_row(original, total=original["total"][0] + 0.37)
    assert build_pipeline(data.columns).run(data).audit.select("row", "action").rows() == [
        (1, "keep")
    ]


@pytest.mark.parametrize("identifier_type", [pl.String, pl.Int64])
def test_cellwise_uses_high_cardinality_category(identifier_type):
    rng = np.random.default_rng(0)
    products = np.tile(np.arange(150), 12)
    prices = (rng.lognormal(4, 1, 150)[products] * rng.normal(1, 0.02, len(products))).round(2)
    original = pl.DataFrame({"product": products, "price": prices})
    data = set_first_row(original, price=prices[0] * 10).cast({"product": identifier_type})
    types = {"product": "text" if identifier_type == pl.String else "number"}
    rule = {"column": "price", "given": "product", "detector": "cellwise", "action": "repair"}
    spec = {"input": {"types": types}, "rules": [rule | {"reason": "Test."}]}
    audit = Pipeline.from_dict(spec).run(data).audit
    assert audit.select("row", "new_value").rows() == [(1, prices[0])]


@pytest.mark.parametrize("given", [["a", "b"] * 200, [1.5, 2.5] * 200, [np.nan] * 400])
def test_cellwise_evaluates_row_with_missing_given(given):
    data = generate_bodies().with_columns(given=pl.Series(given))
    data = set_first_row(data, height=1724.0, given=None)
    assert build_pipeline(BODY_COLUMNS, given="given").run(data).cleaned["height"][0] == 172.4


@pytest.mark.parametrize("distribution", ["gaussian", "lognormal", "clustered", "sparse"])
def test_cellwise_has_few_false_alarms(distribution):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4, 4)) @ rng.normal(size=(4, 1000)) / 2
    centers = rng.normal(0, 15, (4, 3))[:, rng.choice(3, 1000, p=[0.7, 0.25, 0.05])]
    values = {
        "gaussian": 50 + 10 * points,
        "lognormal": np.exp(3 + points),
        "clustered": 50 + 3 * points + centers,
        "sparse": np.exp(3 + points) * (rng.random(points.shape) < 0.1),
    }[distribution]
    data = pl.DataFrame(list(values.round(2)))
    actions = build_pipeline(data.columns).run(data).audit["action"]
    assert len(actions) <= 0.001 * values.size
    assert "repair" not in actions


def test_cellwise_flags_recurring_error():
    original = generate_bodies()
    data = original.with_columns(height=pl.col("height") * np.resize([10] + [1] * 19, ROW_COUNT))
    audit = build_pipeline(BODY_COLUMNS).run(data).audit
    assert audit["row"].to_list() == list(range(1, ROW_COUNT, 20))
    repairs = audit.filter(action="repair")
    assert len(repairs) >= 18
    assert repairs["new_value"].to_list() == original["height"][repairs["row"] - 1].to_list()


def test_cellwise_ignores_column_with_few_values():
    data = set_first_row(generate_bodies(), weight=-68.3).with_columns(height=float("nan"))
    result = build_pipeline(BODY_COLUMNS).run(data)
    assert result.audit.select("column", "new_value").rows() == [("weight", 68.3)]


def test_cellwise_leaves_small_table_unjudged():
    result = build_pipeline(BODY_COLUMNS).run(generate_bodies(19))
    assert [step["unjudged"] for step in result.summary["rules"]] == [19, 19, 19]


def test_cellwise_lock_is_independent_of_batch(tmp_path):
    rng = np.random.default_rng(1)
    training = generate_bodies().with_columns(site=pl.Series(["a", "b"] * 200))
    pipeline = build_pipeline(BODY_COLUMNS, given="site", score_column="{column}_score")
    pipeline.fit(training).save(tmp_path / "lock.json")
    locked = pipeline.with_lock(tmp_path / "lock.json")
    batch = training.head(30).with_columns(
        *(pl.col(name) * rng.choice([1, 1, 1, 10, -1, np.nan], 30) for name in BODY_COLUMNS),
        site=pl.Series(["a", "unseen", None] * 10),
    )
    result, singles = locked.run(batch), [locked.run(row) for row in batch.iter_slices(1)]
    assert len(result.audit) > 10
    assert_frame_equal(pl.concat(r.cleaned for r in singles), result.cleaned, check_exact=True)
    audits = pl.concat(r.audit for r in singles if len(r.audit))
    assert_frame_equal(audits.drop("row"), result.audit.drop("row"), check_exact=True)


def test_cellwise_lock_holds_no_training_rows(tmp_path):
    data = pl.DataFrame(list(np.random.default_rng(0).lognormal(3, 1, (3, ROW_COUNT))))
    build_pipeline(data.columns).fit(data).save(tmp_path / "lock.json")
    with np.load(next(tmp_path.glob("*.npz"))) as archive:
        stored = np.concatenate([archive[name] for name in archive])
    assert not np.isin(data.to_numpy(), stored).any()


@pytest.mark.parametrize("parameters", [[1.0], [1.0, 1e18], [1.0, -1.0], [np.nan]])
def test_load_group_model_rejects_corrupt_array(parameters):
    arrays = {"parameters": np.array(parameters), "levels": np.frombuffer(b"[]", np.uint8)}
    with pytest.raises(SpecError, match='"parameters"'):
        load_group_model(arrays, 1, 0)


def test_cellwise_rejects_column_in_given():
    with pytest.raises(SpecError, match='"span" is in both columns and given'):
        build_pipeline(BODY_COLUMNS, given=["span"])


def test_repair_rejects_detector_without_corrections():
    with pytest.raises(SpecError, match="repair needs a corrected value"):
        build_pipeline(BODY_COLUMNS, detector="iqr")


def test_shipments_example_matches_readme(tmp_path):
    root = Path(__file__).parents[3]
    pipeline = Pipeline.from_yaml(root / "examples/shipments/spec.yaml")
    audit = pipeline.run(root / "examples/shipments/shipments.csv", output=tmp_path / "o.csv").audit
    table = (root / "README.md").read_text(encoding="utf-8").partition("| new_value | note |")[2]
    assert table.partition("\n\n")[0].splitlines()[2:] == [
        f"| {key} | {column} | {value:g} |{f' {new_value:g}' if new_value else ''} | {note} |"
        for key, column, value, new_value, note in audit.select(
            "key", "column", "value", "new_value", "note"
        ).rows()
    ]


def test_cellwise_accepts_negative_product():
    rng = np.random.default_rng(1)
    quantity, price = rng.integers(1, 20, ROW_COUNT), rng.uniform(5, 50, ROW_COUNT).round(2)
    quantity[:6] *= -1
    frame = pl.DataFrame({"quantity": quantity, "price": price, "amount": quantity * price})
    frame = frame.with_columns(pl.col("amount").round(2))
    assert build_pipeline(frame.columns).run(frame).audit.is_empty()


@pytest.mark.parametrize(("product", "action"), [("p0", "repair"), ("cabinet", "keep")])
def test_cellwise_repairs_only_known_levels(product, action):
    rng = np.random.default_rng(0)
    codes = np.arange(ROW_COUNT) % 20
    prices = (np.linspace(2.95, 6, 20)[codes] * rng.lognormal(0, 0.03, ROW_COUNT)).round(2)
    frame = pl.DataFrame({"product": [f"p{code}" for code in codes], "price": prices})
    frame = set_first_row(frame, product=product, price=295.0)
    audit = build_pipeline(["price"], given=["product"]).run(frame).audit
    assert audit.filter(row=1)["action"].to_list() == [action]


def test_cellwise_discounts_repairs_in_heavy_tails():
    """Bulk orders are valid, and some equal a common quantity times 100."""
    rng = np.random.default_rng(0)
    quantities = rng.choice([1, 2, 3, 4, 6, 8, 10, 12], 5000).astype(float)
    quantities[1:60] = rng.integers(1300, 90_000, 59)
    quantities[0] = 600
    result = build_pipeline(["quantity"]).run(pl.DataFrame({"quantity": quantities}))
    assert result.cleaned["quantity"][0] == 600


def test_cellwise_does_not_fit_a_recurring_error_as_a_cluster():
    rng = np.random.default_rng(0)
    net = rng.lognormal(4, 0.5, 6000).round(2)
    gross = (net * rng.normal(2, 0.05, len(net))).round(2)
    is_corrupted = np.arange(len(net)) % 150 == 0
    frame = pl.DataFrame({"net": (net * np.where(is_corrupted, 10, 1)).round(2), "gross": gross})
    result = build_pipeline(["net", "gross"]).run(frame)
    assert result.audit["row"].to_list() == (np.flatnonzero(is_corrupted) + 1).tolist()
    assert np.mean(result.cleaned["net"].to_numpy()[is_corrupted] == net[is_corrupted]) > 0.8


def test_cellwise_accepts_a_small_cluster_that_matches_various_errors():
    table = generate_clean_table("clustered", 1000, 5, np.random.default_rng(4))
    assert "repair" not in set(build_pipeline(list(table)).run(table).audit["action"])


def test_cellwise_accepts_a_compact_cluster_that_matches_a_unit_conversion():
    rng = np.random.default_rng(0)
    centers = np.array([[80, 30, 50, 41], [40, 60, 45, 55], [50, 45, 70, 60], [80, 30, 50, 90.4]])
    values = rng.normal(np.repeat(centers, [200, 400, 360, 40], axis=0), 2).round(2)
    frame = pl.DataFrame(values, list("abcd"), orient="row")
    assert build_pipeline(frame.columns).run(frame).audit.height <= 2
