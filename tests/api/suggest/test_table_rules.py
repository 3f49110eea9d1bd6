from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from outlier_pipeline.api.suggest import profile
from outlier_pipeline.api.suggest.dates import draft_future_date_rule
from outlier_pipeline.core.sampling import compute_sampling_level, sample_row_indices

TABLE_DETECTORS = {"duplicate", "whitespace", "category_variant", "sentinel", "not_date", "range"}


def generate_trips(row_count=1000):
    random = np.random.default_rng(0)
    days = random.integers(0, 90, row_count).tolist()
    return {
        "trip_id": [f"T{index}" for index in range(row_count)],
        "day": [str(date(2019, 1, 1) + timedelta(days=day)) for day in days],
        "color": random.choice(["yellow", "green"], row_count).tolist(),
        "payment": random.choice(["cash", "credit card"], row_count).tolist(),
        "fare": random.lognormal(2, 0.5, row_count).round(2).tolist(),
    }


def list_table_rules(result):
    return [rule for rule in result.spec["rules"] if rule["detector"] in TABLE_DETECTORS]


def test_suggest_drafts_no_table_rule_for_clean_data(draft):
    assert list_table_rules(draft(generate_trips())) == []


@pytest.mark.parametrize(("row_count", "suffix"), [(1000, "csv"), (9000, "csv"), (9000, "parquet")])
def test_suggest_counts_table_problems_in_all_rows(draft, monkeypatch, row_count, suffix):
    monkeypatch.setattr(profile, "MAX_SAMPLE_ROWS", 2000)
    data = generate_trips(row_count)
    sampled = sample_row_indices(0, row_count, compute_sampling_level(9000, 2000))
    rows = np.setdiff1d(np.arange(row_count // 2, row_count), sampled).tolist()
    data["payment"][rows[0]], data["payment"][rows[1]] = "cash ", "credit  card"
    data["payment"][rows[2]], data["payment"][rows[3]] = "unknown", "n.a."
    data["color"][rows[4]] = data["color"][rows[5]] = "yelow"
    data["day"][rows[6]], data["day"][rows[7]] = "2019-02-30", "2088-01-24"
    frame, path = pl.DataFrame(data), Path(f"trips.{suffix}")
    getattr(pl.concat([frame, frame.head(200)]), f"write_{suffix}")(path)
    result, total = draft(path), f"{row_count + 200:,}"
    expected = [
        ("whitespace", "payment", 2, "2 cells have leading, trailing, repeated or no-break"),
        ("sentinel", "payment", 2, f'2 of {total} cells are "n.a." or "unknown"'),
        ("category_variant", "color", 2, '"yelow" for "yellow"'),
        ("category_variant", "payment", 1, '"credit  card" for "credit card"'),
        ("duplicate", None, 200, f"200 of {total} rows repeat"),
        ("not_date", "day", 1, '1 cell is not a date, such as "2019-02-30"'),
        ("range", "day", 1, "is in the future, such as 2088-01-24"),
    ]
    steps = [step for step in result.summary["rules"] if step["detector"] in TABLE_DETECTORS]
    for rule, step, entry in zip(list_table_rules(result), steps, expected, strict=True):
        assert (rule["detector"], rule.get("column"), step["flagged"]) == entry[:3]
        assert entry[3] in rule["reason"]
        assert rule["action"] == "keep"


def test_suggest_ignores_duplicates_that_chance_explains(draft):
    random = np.random.default_rng(0)
    answers = {f"q{index}": random.integers(1, 6, 1000) for index in range(6)}
    product = random.integers(0, 300, 1000)
    lookups = {name: [f"{name}{p}" for p in product] for name in ("sku", "title", "barcode")}
    for data in (answers, lookups | {"quantity": random.integers(1, 9, 1000)}):
        assert pl.DataFrame(data).is_duplicated().any()
        assert list_table_rules(draft(data)) == []


def test_suggest_excludes_target_from_table_rules(draft):
    data = {name: values + values[:5] for name, values in generate_trips().items()}
    data["color"][-1] = "yelow "
    (rule,) = list_table_rules(draft(data, "--target", "color"))
    assert (rule["detector"], rule["except"]) == ("duplicate", ["color"])
    assert rule["reason"].startswith("5 of 1,005 rows")


@pytest.mark.parametrize(
    "values", [["US", "DE", "FR", "NA"], ["+", "++", "-"], ["mild", "severe", "None"]]
)
def test_suggest_treats_valid_categories_as_non_placeholders(draft, values):
    assert draft({"label": values * 30}).spec["rules"] == []


def test_suggest_quotes_text_examples(draft):
    text = "${HOME}\n#: x\x1b[0m ::error::"
    result = draft({"^note$": ["plain"] * 50 + [f" {text}", "null"], "n": range(52)})
    whitespace, placeholder = result.spec["rules"]
    assert r'" ${HOME}\n#: x\x1b[0m ::error::"' in whitespace["reason"]
    assert placeholder["values"] == ["null"]
    assert result.count_flagged("^note$") == 2


@pytest.mark.parametrize(
    ("future_days", "expected_maximum"),
    [
        ([], None),
        (range(1, 30), None),
        ([400], "today"),
        ([*range(1, 31), 20_000], "2030-01-31"),
        (range(400, 900), None),
    ],
)
def test_draft_future_date_rule_accepts_scheduled_dates(future_days, expected_maximum):
    today = date(2020, 1, 1)
    current_day = (today - date(1970, 1, 1)).days
    day_counts = Counter(current_day + day for day in [*range(-999, 1), *future_days])
    rule = draft_future_date_rule("due", day_counts, today)
    assert (rule and rule.options["max"]) == expected_maximum
