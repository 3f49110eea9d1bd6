"""A cluster gives the results of one process, which is the independent source here."""

import os
import socket
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import DataError, Pipeline, PipelineError, SpecError
from outlier_pipeline.execution.dask import connection, plan
from outlier_pipeline.rules.detectors.registry import list_detectors
from tests.execution.datasets import RULES, spec, write_files, written

pytestmark = pytest.mark.xdist_group("cluster")

IQR = [{"column": "c", "detector": "iqr", "action": "drop"}]


def assert_cluster_equals_local(pipeline, data, directory, address, **options):
    local = pipeline.run(data, output=f"{directory}/local/out/")
    distributed = pipeline.run(data, output=f"{directory}/cluster/out/", cluster=address, **options)
    assert written(directory / "cluster") == written(directory / "local")
    for part in ("status", "rows", "flagged_rows", "rules", "exceptions", "checks"):
        assert distributed.summary[part] == local.summary[part]
    for name, totals in local.summary["columns"].items():
        assert distributed.summary["columns"][name] == pytest.approx(totals)
    assert distributed.summary["input"]["sha256"] == local.summary["input"]["sha256"]
    return local


def test_fixture_rules_cover_every_detector():
    used = {rule.get("detector") for rule in RULES}
    assert all(used & set(detector.names) for detector in list_detectors())


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_cluster_outputs_equal_local_for_every_detector(cluster, tmp_path, extension):
    data = write_files(tmp_path / "in", extension)
    local = assert_cluster_equals_local(Pipeline.from_dict(spec()), data, tmp_path, cluster.address)
    flagging_detectors = {rule["detector"] for rule in local.summary["rules"] if rule["flagged"]}
    assert len(flagging_detectors) == len(list_detectors())
    assert sum(exception["matched"] for exception in local.summary["exceptions"]) == 2


def test_cluster_lock_equals_local_lock(cluster, tmp_path):
    data, pipeline = write_files(tmp_path / "in", "csv"), Pipeline.from_dict(spec())
    for name, address in (("one", None), ("many", cluster.address)):
        pipeline.fit(data, cluster=address).save(tmp_path / name / "lock.json")
    assert written(tmp_path / "many") == written(tmp_path / "one")
    assert_cluster_equals_local(
        pipeline.with_lock(tmp_path / "many/lock.json"), data, tmp_path, cluster.address
    )


def test_cluster_fits_multivariate_model_on_same_sample(cluster, tmp_path):
    frame = pl.DataFrame(np.random.default_rng(0).standard_t(4, (120_000, 2)), ["a", "b"])
    (tmp_path / "in").mkdir()
    for number, part in enumerate(frame.iter_slices(50_000)):
        part.write_parquet(tmp_path / f"in/{number}.parquet")
    rule = {"columns": ["a", "b"], "detector": "mahalanobis", "action": "drop", "reason": "Test."}
    local = assert_cluster_equals_local(
        Pipeline.from_dict({"rules": [rule]}), tmp_path / "in", tmp_path, cluster.address
    )
    assert "100,000 of 120,000" in local.summary["rules"][0]["notes"][0]


def test_cluster_resolves_formats_across_files(cluster, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.csv").write_text("day,x\n03/04/2024,1.25\n03/04/2024,2\n")
    (tmp_path / "in/2.csv").write_text("day,x\n31/01/2024,900\n")
    rules = [
        {"column": "day", "detector": "range", "max": "2024-03-31", "action": "keep"},
        {"column": "x", "detector": "range", "max": 9.999, "action": "cap"},
    ]
    pipeline = Pipeline.from_dict({"rules": [rule | {"reason": "Test."} for rule in rules]})
    assert (
        assert_cluster_equals_local(pipeline, tmp_path / "in", tmp_path, cluster.address).summary[
            "flagged_rows"
        ]
        == 3
    )
    assert (tmp_path / "cluster/out/2.csv").read_text() == "day,x\n31/01/2024,9.99\n"


def write_input_directory(tmp_path, *texts):
    (tmp_path / "in").mkdir()
    for number, text in enumerate(texts):
        (tmp_path / f"in/{number}.csv").write_text(text)
    return tmp_path / "in"


def build_pipeline(**rule):
    return Pipeline.from_dict({"rules": [rule | {"action": "keep", "reason": "Test."}]})


@pytest.mark.parametrize(
    ("limit", "texts", "pattern"),
    [
        (9, ["i;x\n1;1,5\n", 'i,x\n1,"1,234"\n'], "1.csv.*ambiguous"),
        (9, ["i\tx\n1\t1,5555\n", "i\tx\n1\t1.234\n"], "decimal mark in .*0.csv .* in .*1.csv"),
        ("2024-01-20", ["x\n01/01/2024\n", "x\n01/02/2024\n"], "day first or month first"),
    ],
)
def test_cluster_rejects_ambiguous_format_across_files(cluster, tmp_path, limit, texts, pattern):
    pipeline = build_pipeline(column="x", detector="range", max=limit)
    with pytest.raises(DataError, match=pattern):
        pipeline.check(write_input_directory(tmp_path, *texts), cluster=cluster.address)


def test_cluster_resolves_date_order_from_unambiguous_cell(cluster, tmp_path):
    data = write_input_directory(
        tmp_path, "x\n" + "01/01/2024\n" * 5, "x\n01/02/2024\n", "x\n01/25/2024\n"
    )
    pipeline = build_pipeline(column="x", detector="range", max="2024-01-20")
    assert (
        assert_cluster_equals_local(pipeline, data, tmp_path, cluster.address).summary[
            "flagged_rows"
        ]
        == 1
    )


@pytest.mark.parametrize("cell", ["", "7"])
def test_cluster_infers_numeric_columns_from_all_files(cluster, tmp_path, cell):
    data = write_input_directory(tmp_path, f"x,note\n5,{cell}\n", "x,note\n2,a\n3,b\n4,c\n")
    pipeline = build_pipeline(columns="numeric", detector="iqr")
    local = assert_cluster_equals_local(pipeline, data, tmp_path, cluster.address)
    assert [rule["column"] for rule in local.summary["rules"]] == ["x"]
    assert (
        pipeline.fit(data, cluster=cluster.address).fitted_model.column_types
        == pipeline.fit(data).fitted_model.column_types
    )


def test_local_cluster_runs_unguarded_script_once(tmp_path):
    write_files(tmp_path / "in", "csv")
    (temporary_directory := tmp_path / "scratch").mkdir()
    (tmp_path / "script.py").write_text(
        "from outlier_pipeline import Pipeline\n"
        "print('start')\n"
        f"result = Pipeline.from_dict({spec(IQR)}).run('in', output='out/', cluster='local')\n"
        "print(result.summary['rows']['input'])\n"
    )
    command, env = [sys.executable, "script.py"], os.environ | {"TMPDIR": str(temporary_directory)}
    completed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (completed.stdout, completed.stderr) == ("start\n3000\n", "")
    assert len(written(tmp_path / "out")) == 6
    assert not list(temporary_directory.iterdir())


def test_cluster_writes_report_for_single_file(cluster, tmp_path):
    data = write_files(tmp_path / "in", "csv") / "part2.csv"
    pipeline, report = Pipeline.from_dict(spec(IQR)), tmp_path / "report.html"
    pipeline.run(data, output=tmp_path / "local/out.csv")
    pipeline.run(data, output=tmp_path / "cluster/out.csv", cluster=cluster.address, report=report)
    assert written(tmp_path / "cluster") == written(tmp_path / "local")
    assert "c-iqr" in report.read_text(encoding="utf-8")


def test_cluster_publishes_only_audit_after_failed_check(cluster, tmp_path):
    data = write_files(tmp_path / "in", "csv")
    assert_cluster_equals_local(
        Pipeline.from_dict(spec(IQR, checks={"max_dropped": 1})), data, tmp_path, cluster.address
    )
    assert list(written(tmp_path / "cluster")) == ["out.failed.audit.csv"]


def test_cluster_names_invalid_file_and_publishes_nothing(cluster, tmp_path):
    data = write_files(tmp_path / "in", "csv")
    with (data / "part5.csv").open("a") as file:
        file.write("1,s1,x,1,1,twelve,1,1,2024-01-31,Lisbon\n")
    with pytest.raises(DataError, match=r'"twelve" on .*part5.csv, line 1301'):
        Pipeline.from_dict(spec(IQR)).run(
            data, output=f"{tmp_path}/cluster/out/", cluster=cluster.address
        )
    assert not written(tmp_path / "cluster")


def test_cluster_check_returns_no_rows(cluster, tmp_path):
    data, pipeline = write_files(tmp_path / "in", "parquet"), Pipeline.from_dict(spec(IQR))
    result = pipeline.check(data, cluster=cluster.address)
    assert result.summary["rows"] == pipeline.check(data).summary["rows"]
    with pytest.raises(PipelineError, match="stay with its workers"):
        result.audit.head()


def test_cluster_rejects_column_exceeding_worker_memory(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_VALUE_BYTES", 10**9)
    data = write_files(tmp_path / "in", "csv")
    with pytest.raises(SpecError, match=r"(?s)3,000 values at once.*--lock"):
        Pipeline.from_dict(spec(IQR)).check(data, cluster=cluster.address)


@pytest.mark.parametrize(
    ("rejected_spec", "pattern"),
    [
        (spec([{"column": "a", "detector": "hampel", "action": "keep"}]), "group_by"),
        pytest.param(
            spec(IQR, checks={"expectations": [{"type": "expect_column_to_exist", "column": "a"}]}),
            "Great Expectations",
            marks=pytest.mark.great_expectations,
        ),
    ],
)
def test_cluster_rejects_unpartitionable_spec(cluster, tmp_path, rejected_spec, pattern):
    with pytest.raises(SpecError, match=pattern):
        Pipeline.from_dict(rejected_spec).check(
            write_files(tmp_path / "in", "csv"), cluster=cluster.address
        )


def test_cluster_recovers_from_worker_kill_during_fit(own_cluster, tmp_path):
    process = own_cluster.workers[0]

    def kill_processes(stage, fraction):
        if stage.startswith("Fitting"):
            process.kill()

    data, pipeline = write_files(tmp_path / "in", "csv"), Pipeline.from_dict(spec(RULES[:8]))
    assert_cluster_equals_local(
        pipeline, data, tmp_path, own_cluster.address, progress=kill_processes
    )
    assert process.poll() is not None


def test_cluster_recovers_from_worker_kill_during_write(own_cluster, tmp_path):
    def install_exit_on_first_write(marker_path):
        from outlier_pipeline.execution.dask import final_pass

        write = final_pass.stage_rows

        def write_partially_and_exit(reader, batch_changes, cleaned, dropped):
            try:
                marker_path.touch(exist_ok=False)
            except FileExistsError:
                return write(reader, batch_changes, cleaned, dropped)
            with cleaned[0].open_target() as target:
                target.path.write_text("half a fi")
                os._exit(1)

        final_pass.stage_rows = write_partially_and_exit

    with connection.Client(own_cluster.address, set_as_default=False) as client:
        client.run(install_exit_on_first_write, tmp_path / "died")
    data = write_files(tmp_path / "in", "csv")
    assert_cluster_equals_local(Pipeline.from_dict(spec(IQR)), data, tmp_path, own_cluster.address)
    assert sorted(worker.poll() or 0 for worker in own_cluster.workers) == [0, 1]


@pytest.mark.parametrize("pattern", ["the workers died", "lost the scheduler"])
def test_cluster_failure_ends_run(own_cluster, tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(connection, "_WORKER_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(connection, "_CONNECT_TIMEOUT_SECONDS", 2)

    def kill_processes(stage, fraction):
        for process in own_cluster.workers if "workers" in pattern else [own_cluster.scheduler]:
            process.kill()

    data, output = write_files(tmp_path / "in", "csv"), f"{tmp_path}/cluster/out/"
    with pytest.raises(PipelineError, match=pattern):
        Pipeline.from_dict(spec(IQR)).run(
            data, output=output, cluster=own_cluster.address, progress=kill_processes
        )
    assert not written(tmp_path / "cluster")


@pytest.mark.parametrize(
    ("scheme", "pattern"), [("tcp", "cannot reach"), ("tpc", "cannot reach"), ("tls", "needs TLS")]
)
def test_connect_reports_unreachable_scheduler(tmp_path, monkeypatch, scheme, pattern):
    monkeypatch.setattr(connection, "_CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        with pytest.raises(PipelineError, match=pattern):
            Pipeline.from_dict(spec(IQR)).check(
                write_files(tmp_path / "in", "csv"), cluster=address
            )
