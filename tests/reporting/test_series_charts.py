import re

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.execution.run_result import evaluate_spec
from outlier_pipeline.reporting.renderers.html import ReportCollector

SERIES = {"column": "x", "order_by": "t", "group_by": "g", "action": "keep", "reason": "r"}
GAP = {"column": "t", "detector": "gap", "group_by": "g", "action": "keep", "reason": "r"}


def generate_readings():
    """Two shuffled series. "a" has a spike at 50, a gap from 99 to 110 and a shift at 200."""
    random, times = np.random.default_rng(0), np.arange(300)
    values = np.sin(times * np.pi / 6) + random.normal(0, 0.3, (2, 300))
    values[0] += 30 * (times == 50) + 9 * (times >= 200)
    values[1, 5] = np.nan
    frame = pl.DataFrame(
        {"g": np.repeat(["a", "b"], 300), "t": [*times, *times], "x": values.ravel()}
    )
    frame = frame.filter((pl.col("g") == "b") | ~pl.col("t").is_between(100, 109))
    return frame.fill_nan(None).sample(fraction=1, shuffle=True, seed=0)


def collect_digest(rule):
    pipeline, collector = Pipeline.from_dict({"rules": [rule]}), ReportCollector()
    reader = pipeline.open_reader(generate_readings())
    result = evaluate_spec(pipeline.spec, reader, observers=[collector])
    (digest,) = collector.step_digests.values()
    return digest, pl.concat(result.iter_audit_frames())


def list_legends(page):
    captions = re.findall("<figcaption>(.*?)<br>", page.source)
    legends = [re.findall(r'"key-(\w+)"', caption) for caption in captions]
    return dict(zip(re.findall("<figure>\n<h3>(.*)</h3>", page.source), legends, strict=True))


@pytest.mark.parametrize("detector", ["seasonal", "hampel"])
def test_band_matches_audit_and_contains_passed_rows(detector):
    digest, audit = collect_digest(SERIES | {"detector": detector})
    flagged, passed = digest.flagged_sample.frame.sort("row"), digest.passed_sample.frame
    assert 50.0 in flagged["time"]
    for side in ("lower", "upper"):
        assert flagged[side].to_list() == pytest.approx(audit[side].to_list())
    # Beside the level shift, a row can lie outside the band and not be flagged.
    passed = passed.filter(~pl.col("time").is_between(190, 210))
    assert passed.select(pl.col("0").is_between("lower", "upper").all()).item()


def test_band_is_open_on_untested_side():
    digest, _ = collect_digest(SERIES | {"detector": "seasonal", "side": "upper"})
    assert np.isneginf(digest.passed_sample["lower"]).all()
    assert np.isfinite(digest.passed_sample["upper"]).all()


def test_gap_sample_has_both_ends():
    digest, _ = collect_digest(GAP)
    assert digest.flagged_sample.frame.select("group", "gap_start", "time").rows() == [
        ("a", 99, 110)
    ]


def test_series_chart_includes_gaps_and_shifts_of_other_rules(render_page):
    seasonal = SERIES | {"detector": "seasonal", "action": "impute"}
    shift = SERIES | {"detector": "level_shift", "where": "g = 'a'"}
    only_b = SERIES | {"detector": "rate_of_change", "max_change": 1, "where": "g = 'b'"}
    legends = list_legends(render_page(generate_readings(), GAP, shift, seasonal, only_b))
    assert legends["Gaps in t"] == ["passed", "gap"]
    assert legends["x by t, in a"] == ["passed", "band", "flagged", "changed", "shift", "gap"]
    assert legends["The largest shift of x, in a"] == ["passed", "shift"]
    assert legends["x by t, in b"] == ["passed", "flagged"]


def test_sparsely_sampled_series_gets_only_detail_view(render_page):
    rows = np.arange(30_000)
    frame = pl.DataFrame({"g": rows % 300, "t": rows // 300, "x": 9.0 * (rows == 15_007)})
    page = render_page(frame, SERIES | {"detector": "rate_of_change", "max_change": 1})
    assert list(page.charts) == ["The largest spike of x, in 7"]


@pytest.mark.parametrize(
    "values",
    [[], [None] * 30, [3.0], [0.0] * 30, [*map(float, range(28)), np.inf, -np.inf], [np.inf] * 30],
    ids=["empty", "all missing", "one value", "constant", "infinities", "only infinities"],
)
def test_new_sections_render_edge_case_columns(render_page, values):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=pl.Float64)}).with_row_index("t")
    rules = [
        GAP | {"column": "x"},
        SERIES | {"detector": "seasonal"},
        SERIES | {"detector": "level_shift"},
        SERIES | {"detector": "missing", "action": "impute", "with": "interpolate"},
        {"columns": ["x", "t"], "detector": "cellwise"},
        {"columns": ["x", "g"], "detector": "duplicate"},
        {"column": "g", "detector": "whitespace"},
    ]
    page = render_page(frame.with_columns(g=pl.lit("a ")), *rules)
    assert page.source.count('<section class="rule"') == len(rules)
    assert not {"nan", "None", "inf"} & {label for c in page.charts.values() for label in c}
