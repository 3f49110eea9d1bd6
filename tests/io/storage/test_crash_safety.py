"""After any failure, the input is intact, each file is complete and matches the summary."""

import fcntl
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from outlier_pipeline import DataError, Pipeline, SpecError
from outlier_pipeline.io.storage.locks import DirectoryLockedError, lock_directory

ROWS = "id,x\n1,5\n2,500\n"


def read_tree(directory):
    """A directory maps to None, so that a leftover empty directory is detected."""
    return {
        path.relative_to(directory).as_posix(): path.read_text(errors="replace")
        if path.is_file()
        else None
        for path in directory.rglob("*")
    }


def filter_visible_files(tree):
    return {n: text for n, text in tree.items() if text is not None and "/." not in f"/{n}"}


@pytest.mark.parametrize(("source", "output"), [("in/a.csv", "out.csv"), ("in", "out/")])
def test_run_is_recoverable_after_kill_at_any_change(
    spec, files, command, tmp_path, tmp_path_factory, source, output
):
    files({"in/a.csv": ROWS, "in/old.csv": ROWS})
    assert command(spec(input=source, output=output)).status == 0
    (tmp_path / "in/old.csv").rename(tmp_path / "in/new.csv")
    files({"in/a.csv": "id,x\n3,6\n4,600\n5,7\n"})
    old, snapshots, temporary = (
        read_tree(tmp_path),
        *map(tmp_path_factory.mktemp, ("copies", "tmp")),
    )
    shutil.copytree(tmp_path, snapshots / "killed")

    def run_child(directory, snapshot_directory, kill_at):
        command_line = [
            sys.executable,
            Path(__file__).with_name("kill_process.py"),
            snapshot_directory,
            str(kill_at),
        ]
        return subprocess.run(
            command_line, cwd=directory, env=os.environ | {"TMPDIR": str(temporary)}
        )

    assert run_child(tmp_path, snapshots, 0).returncode == 0
    new, change_count = read_tree(tmp_path), len(list(snapshots.iterdir())) - 1
    unused = tmp_path_factory.mktemp("unused")
    assert run_child(snapshots / "killed", unused, change_count // 2).returncode == -signal.SIGKILL
    assert change_count >= 20

    states = {}
    for directory in sorted(snapshots.iterdir()):
        remaining = filter_visible_files(read_tree(directory))
        assert all(text in (old.get(name), new.get(name)) for name, text in remaining.items())
        assert all(
            remaining[name] == old[name]
            for name in filter_visible_files(old)
            if name.startswith("in/")
        )
        if "out.summary.json" in remaining:
            assert remaining in (filter_visible_files(old), filter_visible_files(new))
        suffixes = {name.split("/")[0].rpartition(".")[2] for name in read_tree(directory)}
        states[json.dumps([remaining, sorted(suffixes)], sort_keys=True)] = directory
    assert any("out.summary.json" not in read_tree(directory) for directory in states.values())
    for directory in states.values():
        os.chdir(directory)
        assert command("spec.yaml").status == 0
        rerun_tree = read_tree(directory)
        assert rerun_tree.keys() == new.keys()
        assert all(rerun_tree[name] == new[name] for name in new if name != "out.summary.json")


def run_with_temporary_file(temporary, code):
    setup_code = "from outlier_pipeline.io.storage.temporary_files import *\n"
    setup_code += "(path := create_temporary_path('a')).touch()\n"
    command_line = [sys.executable, "-c", setup_code + code]
    return subprocess.run(command_line, env={"TMPDIR": str(temporary)}).returncode


def test_temporary_files_of_killed_process_are_removed(tmp_path):
    run_with_temporary_file(tmp_path, "os.kill(os.getpid(), 9)")
    assert list(tmp_path.rglob("a"))
    assert run_with_temporary_file(tmp_path, "pass") == 0
    assert not list(tmp_path.iterdir())


def test_temporary_files_are_not_removed_by_forked_child(tmp_path):
    fork = (
        "if os.fork(): assert os.wait()[1] == 0 and path.exists()\nelse: create_temporary_path('b')"
    )
    assert run_with_temporary_file(tmp_path, fork) == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("is_recreated", [False, True])
def test_lock_directory_rejects_unlinked_lock_file(tmp_path, monkeypatch, is_recreated):
    lock, flock = tmp_path / "work.running", fcntl.flock

    def flock_after_unlink(*arguments):
        monkeypatch.setattr(fcntl, "flock", flock)
        # This is how NFS removes a file that is open.
        lock.rename(tmp_path / ".nfs0001")
        if is_recreated:
            lock.touch()
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", flock_after_unlink)
    with pytest.raises(DirectoryLockedError), lock_directory(tmp_path / "work"):
        pass
    assert lock.exists() == is_recreated


@pytest.mark.parametrize("size_limit", [0, 3000, 20_000])
@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out/"])
def test_run_keeps_previous_outputs_on_full_disk(spec, files, tmp_path, output, size_limit):
    files({"in/a.csv": ROWS})
    pipeline = Pipeline.from_yaml(tmp_path / spec(input="in", output=output))
    pipeline.run()
    files({"in/a.csv": "id,x\n" + "".join(f"{n**3},{n % 200}\n" for n in range(2000))})
    before, limits = read_tree(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, limits[1]))
    try:
        with pytest.raises(DataError, match=r"cannot write .*(File too large|disk is full)"):
            pipeline.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_tree(tmp_path) == before
    assert pipeline.run().summary["rows"]["input"] == 2000


@pytest.mark.parametrize("second", [[], ["--output", "other.csv", "--audit", "out.audit.csv"]])
def test_concurrent_run_exits_2_without_changes(spec, files, command, second):
    files({"a.csv": ROWS})
    name, results = spec(input="a.csv", output="out.csv"), []
    Pipeline.from_yaml(name).run(progress=lambda *_: results.append(command(name, *second)))
    assert {(result.status, "another run" in result.err) for result in results} == {(2, True)}
    outputs = ["out.audit.csv", "out.csv", "out.dropped.csv", "out.summary.json"]
    assert sorted(read_tree(Path())) == ["a.csv", *outputs, "spec.yaml"]


def rewrite_preserving_mtime(path):
    status = path.stat()
    path.write_text(ROWS.replace("500", "001"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("stage", ["Reading", "Writing"])
@pytest.mark.parametrize(
    "change",
    [
        lambda path: path.write_text(ROWS + "3,4\n"),
        lambda path: path.with_name("b.csv").write_text(ROWS),
        rewrite_preserving_mtime,
    ],
)
def test_run_rejects_changed_input(spec, files, tmp_path, stage, change):
    files({"in/a.csv": ROWS})
    pipeline = Pipeline.from_yaml(tmp_path / spec(input="in", output="new/out/"))
    with pytest.raises(DataError, match="changed during the run"):
        pipeline.run(
            progress=lambda current_stage, _: (
                current_stage == stage and change(tmp_path / "in/a.csv")
            )
        )
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--output", "./d/../d/a.csv"],
        ["--output", "soft.csv"],
        ["--output", "hard.csv"],
        ["--output", "link/a.csv"],
        ["--output", "d/"],
        ["--output", "sibling.csv"],
        ["--audit", "soft.csv"],
        ["--report", "hard.csv"],
    ],
)
def test_run_rejects_alias_of_input_as_output(spec, files, command, tmp_path, options):
    files({"d/a.csv": ROWS})
    for link, target in [
        ("soft.csv", "d/a.csv"),
        ("link", "d"),
        ("sibling.dropped.csv", "d/a.csv"),
    ]:
        Path(link).symlink_to(target)
    Path("hard.csv").hardlink_to("d/a.csv")
    name = spec(input="d/a.csv")
    before, result = read_tree(tmp_path), command(name, *options)
    assert (result.status, "would overwrite the input" in result.err) == (2, True), result.err
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize("mode", [0o600, 0o440])
def test_run_keeps_output_link_and_mode(spec, files, command, mode):
    files({"a.csv": ROWS, "real/target": "old"})
    Path("real/target").chmod(mode)
    Path("out.csv").symlink_to("real/target")
    assert command(spec(input="a.csv", output="out.csv")).status == 0
    assert Path("real/target").read_text() == "id,x\n1,5\n"
    assert Path("real/target").stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("key", ["input", "output", "audit", "report"])
def test_run_rejects_empty_path(spec, files, tmp_path, key):
    pipeline = Pipeline.from_yaml(tmp_path / spec(input="in/a.csv"))
    before = files({"in/a.csv": ROWS})
    with pytest.raises(SpecError, match=f"the path of the {key} is empty"):
        pipeline.check("") if key == "input" else pipeline.run(**{key: ""})
    assert files() == before


@pytest.mark.parametrize("output", ["new/er/out.csv", "new/er/out/", "a.csv/out.csv"])
def test_failed_run_leaves_no_directory(spec, files, command, tmp_path, output):
    files({"a.csv": ROWS})
    assert command(spec({"column": "absent"}, input="a.csv", output=output)).status == 2
    assert sorted(read_tree(tmp_path)) == ["a.csv", "spec.yaml"]


@pytest.mark.parametrize(
    ("denied_path", "expected_message"),
    [("out", "cannot write out/a.csv"), ("in/sub", "cannot read in")],
)
def test_run_reports_denied_directory(
    spec, files, command, tmp_path, denied_path, expected_message
):
    files({"in/a.csv": ROWS, "in/sub/b.csv": ROWS})
    name = spec(input="in", output="out/a.csv")
    assert command(name).status == 0
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as directory:
        shutil.copytree(tmp_path, directory, dirs_exist_ok=True)
        os.chdir(directory)
        before = read_tree(Path())
        Path().chmod(0o777)
        Path(denied_path).chmod(0o555 if denied_path == "out" else 0)
        # Permissions do not apply to root.
        os.seteuid(user or 65534)
        try:
            result = command(name)
        finally:
            os.seteuid(user)
            Path(denied_path).chmod(0o755)
        assert read_tree(Path()) == before
        os.chdir(tmp_path)
    assert (result.status, expected_message in result.err, "Permission denied" in result.err) == (
        2,
        True,
        True,
    )
