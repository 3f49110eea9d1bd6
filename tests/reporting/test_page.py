from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.reporting.renderers.html import render_notebook

IQR = {"column": "x", "detector": "iqr"}
RANGE = {"column": "x", "detector": "range", "min": 0, "max": 10}
INF = float("inf")


def generate_noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def get_column(table, name):
    return [row[name] for row in table]


def test_report_shows_status_rows_totals_checks_and_advice(render_page):
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 90]})
    page = render_page(frame, IQR | {"action": "drop"}, checks={"max_dropped": 0})
    assert "✕ Failed" in page.text
    assert "no cleaned data was written" in page.text
    for tile in ("Rows in5", "Flagged1 20%", "Dropped1 20%", "Rows out4", "max_dropped", "Advice"):
        assert tile in page.text
    assert page.tables["Totals"] == [
        {"Column": "x", "Before": "100", "After": "10", "Change": "-90%"}
    ]
    assert "Test reason." in page.text


def test_histogram_labels_inliers_and_bounds_despite_extreme_value(render_page):
    page = render_page(pl.DataFrame({"x": [*range(1, 100), 10**9]}), IQR | {"action": "cap"})
    # The quartiles are 25.75 and 75.25, so the bounds lie 74.25 beyond them.
    assert {"−48.5", "149.5", "0", "50", "100", "1B", "Before", "After"} <= {
        *page.charts["x, before and after"]
    }
    top_row = page.tables["Most severe rows"][0]
    assert (top_row["Row"], top_row["Value"], top_row["New value"]) == ("100", "1000000000", "149")


def test_top_rows_are_sorted_by_severity_without_exempted_rows(render_page):
    frame = pl.DataFrame({"id": list("abcde"), "x": [11, -5, 5, 13, 99]})
    page = render_page(frame, RANGE, key="id", exceptions=[{"key": "e", "reason": "Seen."}])
    assert get_column(page.tables["Most severe rows"], "Key") == ["b", "d", "a"]
    assert page.tables["Audit"][-1]["Note"] == "Exception: Seen."


def test_groups_table_shows_bounds_per_group(render_page):
    low_values, high_values = [*range(1, 12), 50, 60], [*range(101, 113), 5]
    frame = pl.DataFrame({"g": ["cheap"] * 13 + [None] * 13, "x": low_values + high_values})
    page = render_page(frame, IQR | {"group_by": "g"})
    assert [list(row.values()) for row in page.tables["Groups most affected"]] == [
        ["cheap", "13", "2", "15.4%", "-5", "19"],
        ["(missing)", "13", "1", "7.7%", "94", "118"],
    ]
    assert {"cheap", "(missing)"} <= {*page.charts["x in the groups most affected"]}


def test_hampel_section_has_time_series_and_spike_charts(render_page):
    x = generate_noise(500)
    x[300] = 40
    times = [datetime(2024, 3, 1) + timedelta(hours=hour) for hour in range(500)]
    frame = pl.DataFrame({"t": times, "x": x}).reverse()
    page = render_page(frame, {"column": "x", "detector": "hampel", "order_by": "t"})
    assert "40" in page.charts["x by t"]
    # Hour 300 is noon on 13 March.
    assert {"2024-03-13", "2024-03-14", "40"} <= {*page.charts["The largest spike of x"]}


def test_scatter_plots_contributing_columns(render_page):
    points = generate_noise(500, 4)
    points[:5, 1], points[:4, 3] = 30, 25
    rule = {"columns": list("abcd"), "detector": "mahalanobis"}
    page = render_page(pl.DataFrame(points, schema=list("abcd")), rule)
    assert list(page.charts) == ["d (y) against b (x)"]


def test_scatter_handles_column_names_resembling_notes(render_page):
    points = generate_noise(500, 4)
    points[:9, 1], points[:7, 2] = 30, 25
    names = ["z", "z is high", "b", "a"]
    page = render_page(pl.DataFrame(points, schema=names), {"columns": names, "detector": "knn"})
    assert list(page.charts) == ["b (y) against z is high (x)"]


def test_overlap_matrix_counts_sentinels_as_missing(render_page):
    frame = pl.DataFrame({"x": [-200, -200, None, 1, 99]})
    codes = {"column": "x", "detector": "sentinel", "values": [-200], "action": "set_null"}
    page = render_page(frame, codes, {"column": "x", "detector": "range", "max": 10})
    lines = [list(row.values())[:2] for row in page.tables["Missing or flagged together"]]
    assert lines == [["1 x missing", "3"], ["2 x flagged", "1"]]


def test_overlap_matrix_counts_shared_rows(render_page):
    frame = pl.DataFrame({"x": [None, None, None, 1, 99, 99], "y": [None, None, 1, 1, 99, 1]})
    page = render_page(frame, {"columns": ["x", "y"], "detector": "range", "max": 10})
    assert [list(row.values()) for row in page.tables["Missing or flagged together"]] == [
        ["1 x missing", "3", "", "", "2", ""],
        ["2 x flagged", "2", "", "", "", "1"],
        ["3 y missing", "2", "2", "", "", ""],
        ["4 y flagged", "1", "", "1", "", ""],
    ]


def test_transform_section_has_chart_per_scale(render_page):
    page = render_page(
        pl.DataFrame({"x": np.linspace(1000, 9000, 200)}), {"column": "x", "action": "log"}
    )
    assert "4,000" in page.charts["x, before log"]
    assert "8" in page.charts["x, after log"]
    assert "200 values transformed" in page.text


def test_date_axis_has_date_labels(render_page):
    days = [date(1900, 1, 1), *(date(2024, 1, 1) + timedelta(day) for day in range(300))]
    rule = {"column": "x", "detector": "range", "min": "2024-01-01", "action": "drop"}
    labels = render_page(pl.DataFrame({"x": days}), rule).charts["x, before and after"]
    assert {"1900-01-01", "2024-01-01", "2024-07"} <= {*labels}


def test_charts_escape_user_text(render_page):
    names = ["$x^$ $y$", "<b>&amp;", "東京\x01", "{{ 7*7 }}"]
    frame = pl.DataFrame({"g": np.repeat(names, 12), "x": [*range(11), 99] * 4})
    page = render_page(frame, IQR | {"group_by": "g", "name": "<i>", "reason": "</style><u>"})
    expected = {"$x^$ $y$", "<b>&amp;", "東京\\x01", "{{ 7*7 }}"}
    assert expected <= {*page.charts["x in the groups most affected"]}
    assert expected == {*get_column(page.tables["Groups most affected"], "Group")}
    assert "</style><u>" in page.text
    assert "u" not in page.tags


EDGE_CASES = {
    "empty": [],
    "all missing": [None] * 30,
    "one value": [3.0],
    "constant": [0.0] * 30,
    "infinities": [*map(float, range(28)), INF, -INF],
    "only infinities": [INF] * 30,
    "huge": [1.7e308, -1.7e308, *map(float, range(28))],
    "all huge": [1e300 * n for n in range(30)],
    "tiny": [1e-310 * n for n in range(30)],
    "narrow": [1e15 + n % 2 / 8 for n in range(29)] + [1.0],
}


@pytest.mark.parametrize("values", EDGE_CASES.values(), ids=EDGE_CASES)
def test_report_renders_edge_case_columns_for_all_chart_kinds(render_page, values):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=pl.Float64)}).with_columns(
        g=pl.lit("a"), flag=pl.col("x") > 3, word=pl.when(pl.col("x") > 3).then(pl.lit("w"))
    )
    rules = [
        IQR | {"group_by": "g"},
        {"column": "x", "detector": "hampel", "group_by": "g"},
        {"columns": ["x", "g"], "detector": "knn"},
        {"columns": ["word", "flag"], "detector": "missing"},
        {"detector": "condition", "when": "x > 5"},
        RANGE | {"action": "cap"},
    ]
    page = render_page(frame, *rules)
    assert page.text.count("Test reason.") == len(rules)
    assert bool(page.charts) == any(value is not None for value in values)
    assert not {"nan", "None", "inf"} & {label for c in page.charts.values() for label in c}


def test_audit_table_truncates_to_most_severe_entries(render_page):
    frame = pl.DataFrame({"x": np.arange(30_000), "y": np.arange(30_000)})
    page = render_page(frame, RANGE, {"column": "y", "detector": "range", "max": 29_997})
    audit = page.tables["Audit"]
    assert (
        f"Showing only {len(audit):,}, the most severe of each rule, of 29,991 entries."
        in page.text
    )
    assert audit[0]["Value"] == "29999"
    assert get_column(audit[-2:], "Rule") == ["y-range"] * 2


def test_report_size_is_bounded_for_long_text(render_page):
    frame = pl.DataFrame({"id": ["<" * 2000] * 5000, "g": ["&" * 2000] * 5000, "x": 99})
    page = render_page(frame, IQR | {"group_by": "g"}, RANGE | {"name": "'" * 300}, key="id")
    assert len(page.source.encode()) < 5_000_000
    assert "Showing only the first" in page.text


def test_report_states_omitted_columns_rules_and_charts(render_page):
    frame = pl.DataFrame(generate_noise(60, 200)).with_columns(column_150=pl.int_range(60) ** 9)
    wide_rule = {"columns": "numeric", "detector": "iqr"}
    range_rules = [{"column": f"column_{n}", "detector": "range", "max": 1} for n in range(64)]
    page = render_page(frame, wide_rule, *range_rules)
    assert page.tags.count("img") == 16
    assert "188 more columns" in page.text
    assert "5 more rules" in page.text
    assert "charts omitted" in page.text
    assert next(iter(page.charts)).startswith("column_150")
    assert len(page.source) < 3_000_000


def test_report_ignores_global_matplotlib_settings(render_page):
    import matplotlib as mpl

    frame = pl.DataFrame({"x": generate_noise(20_000)})
    first = render_page(frame, IQR).source
    with mpl.rc_context({"text.usetex": True, "axes.grid": True}):
        assert render_page(frame, IQR).source == first
        assert mpl.rcParams["text.usetex"]


def test_report_numbers_rows_within_their_file(command, tmp_path, parse_page):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("x\n1\n2\n")
    (tmp_path / "in/b.csv").write_text("x\n99\n")
    rule = "{column: x, detector: range, max: 9, action: keep, reason: r}"
    (tmp_path / "spec.yaml").write_text(f"input: in\noutput: out.csv\nrules: [{rule}]")
    assert command("check", "spec.yaml", "--report", "r.html").status == 0
    page = parse_page((tmp_path / "r.html").read_text(encoding="utf-8"))
    for (entry,) in (page.tables["Most severe rows"], page.tables["Audit"]):
        assert (entry["File"], entry["Row"]) == ("b.csv", "1")


def test_notebook_view_has_scoped_styles_and_no_scripts(parse_page):
    spec = {"key": "id", "rules": [RANGE | {"action": "drop", "reason": "r"}]}
    result = Pipeline.from_dict(spec).run(pl.DataFrame({"id": "<script>", "x": range(1000)}))

    def iter_batches():
        yield result.audit
        raise AssertionError("consumed more batches than it displays")

    page = parse_page(render_notebook(result.summary, iter_batches()))
    assert "1,000 rows in, 989 flagged, 989 dropped (98.9%), 11 out." in page.text
    assert "Showing only the first 8 of 989 entries." in page.text
    assert "<script>" in page.text
    assert not {"script", "img"} & {*page.tags}
    style = page.source.split("<style>")[1].split("</style>")[0].strip()
    selectors = [s for line in style.splitlines() for s in line.split("{")[0].split(",")]
    assert all(selector.strip().startswith(".outlier-result") for selector in selectors)


def test_reports_count_non_data_records(command, parse_page):
    Path("in.csv").write_text("Sales report\n\nid,x\n1,5\n2,6\n")
    rule = "{column: x, detector: range, max: 10, action: keep, reason: Test.}"
    Path("spec.yaml").write_text(f"input: in.csv\nrules: [{rule}]\n")
    command("check", "spec.yaml", "--report", "r.html", "--markdown", "r.md")
    expected = "Not evaluated: 1 non-data record (1 preamble)"
    assert expected in parse_page(Path("r.html").read_text(encoding="utf-8")).text
    assert expected in Path("r.md").read_text(encoding="utf-8")
