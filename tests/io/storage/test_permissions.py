"""No new file has more readers than the input, and a replaced file keeps its permissions."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from outlier_pipeline import Pipeline

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="switching users needs root")

ROWS = "id,x\n" + "".join(f"{index},{index**2}\n" for index in range(30))
KNN = {"detector": "knn", "store_rows": True, "action": "keep", "reason": "r", "column": "x"}
ANALYSTS, GUESTS, ALICE, BOB = 5001, 5002, 6001, 6002
USERS = {"alice": (ALICE, ANALYSTS), "bob": (BOB, GUESTS), "root's group": (6003, 0)}


@pytest.fixture
def tmp_path():
    """Overrides pytest's directory, which no other user can traverse."""
    umask, directory = os.umask(0o022), Path(tempfile.mkdtemp())
    directory.chmod(0o755)
    yield directory
    os.umask(umask)
    shutil.rmtree(directory)


@contextmanager
def switch_user(user_id, group_id):
    groups = os.getgroups()
    os.setgroups([])
    os.setegid(group_id)
    os.seteuid(user_id)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def find_readers(path):
    """Asks the kernel."""
    readers = set()
    for name, ids in USERS.items():
        with switch_user(*ids):
            if os.access(Path(path).absolute(), os.R_OK, effective_ids=True):
                readers.add(name)
    return readers


def set_acl(path, *options):
    subprocess.run(["setfacl", *options, path], check=True)


def get_acl(path):
    return subprocess.check_output(["getfacl", "-n", path], text=True)


def get_modes(directory):
    return {path.stat().st_mode & 0o777 for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
@pytest.mark.parametrize(
    "command_line",
    [
        "spec.yaml --output new/o.parquet --report new/r.html --junit new/j.xml",
        "spec.yaml --output new/out/ --audit new/a.jsonl --markdown new/m.md",
        "failing.yaml --output new/o.csv",
        "check spec.yaml --audit new/a.csv --report new/r.html --markdown new/m.md",
        "diff spec.yaml failing.yaml --markdown new/m.md",
        "fit knn.yaml --lock new/lock.json",
        "suggest in.csv --output new/draft.yaml",
    ],
)
def test_new_files_have_the_input_mode(spec, files, command, mode, command_line):
    files({"in.csv": ROWS})
    Path("in.csv").chmod(mode)
    spec(input="in.csv")
    spec({"max_flagged": 0}, name="failing.yaml", input="in.csv")
    spec(name="knn.yaml", input="in.csv", rules=[KNN])
    assert command(*command_line.split()).status == command_line.startswith("failing")
    assert get_modes("new") == {mode}


def test_new_files_respect_the_umask(spec, files, command):
    files({"in.csv": ROWS})
    os.umask(0o077)
    assert command(spec(input="in.csv", output="new/o.csv")).status == 0
    assert get_modes("new") == {0o600}


def test_new_files_have_the_mode_of_an_sqlite_input(spec, command):
    with closing(sqlite3.connect("in.db")) as connection:
        connection.executescript("CREATE TABLE t (x REAL); INSERT INTO t VALUES (1)")
    Path("in.db").chmod(0o600)
    database = {"database": "sqlite:///in.db", "table": "t"}
    assert command(spec(input=database, output="new/o.csv")).status == 0
    assert command("suggest", "in.db", "--table", "t", "--output", "new/d.yaml").status == 0
    assert get_modes("new") == {0o600}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_new_sqlite_output_and_its_files_have_the_input_mode(spec, files, command, mode):
    files({"in.csv": ROWS})
    Path("in.csv").chmod(mode)
    output = {"database": "sqlite:///new/o.db", "table": "t"}
    name = spec(input="in.csv", output=output, audit="new/a.csv", report="new/r.html")
    assert command(name).status == 0
    assert get_modes("new") == {mode}


def test_save_uses_the_permissions_of_the_training_data(files, tmp_path):
    files({"in.csv": ROWS})
    (tmp_path / "in.csv").chmod(0o600)
    fitted = Pipeline.from_dict({"rules": [KNN]}).fit(tmp_path / "in.csv")
    (tmp_path / "in.csv").unlink()
    fitted.save(tmp_path / "lock.json")
    fitted.with_lock(tmp_path / "lock.json").save(tmp_path / "copy.json")
    assert get_modes(tmp_path) == {0o600}


def test_refit_keeps_the_side_file_private(spec, files, command):
    name = spec(input="in.csv", rules=[KNN], lock="new/lock.json")
    files({"in.csv": ROWS})
    assert command("fit", name).status == 0
    for path in Path("new").iterdir():
        path.chmod(0o600)
    files({"in.csv": ROWS + "30,7\n"})
    assert command("fit", name).status == 0
    assert get_modes("new") == {0o600}


@requires_root
@pytest.mark.parametrize("default_acl", [None, f"u:{BOB}:rx", f"g:{GUESTS}:rx,u:{ALICE}:rx"])
@pytest.mark.parametrize(
    ("permissions", "expected"),
    [
        ({"in/a.csv": (0o600, 0)}, set()),
        ({"in/a.csv": (0o640, ANALYSTS)}, {"alice"}),
        ({"in/a.csv": (0o640, ANALYSTS), "in/b.csv": (0o640, GUESTS)}, set()),
        ({"in/a.csv": (0o604, GUESTS)}, set()),
        ({"in": (0o750, ANALYSTS)}, {"alice"}),
        ({}, set(USERS)),
    ],
)
def test_readers_of_outputs_can_read_every_input(
    spec, files, tmp_path, default_acl, permissions, expected
):
    files({"in/a.csv": ROWS, "in/b.csv": ROWS})
    (directory := tmp_path / "new").mkdir()
    if default_acl:
        set_acl(directory, "-dm", default_acl)
    for name, (mode, group_id) in permissions.items():
        os.chown(tmp_path / name, -1, group_id)
        (tmp_path / name).chmod(mode)
    staged_readers = []

    def record_staged_readers(*_):
        paths = (path for path in directory.rglob("*.partial") if path.is_file())
        staged_readers.extend(map(find_readers, paths))

    pipeline = Pipeline.from_yaml(tmp_path / spec(input="in", output="new/out/"))
    pipeline.run(progress=record_staged_readers)
    assert staged_readers
    assert all(readers <= expected for readers in staged_readers)
    assert [find_readers(path) for path in directory.rglob("*.*")] == [expected] * 5


@requires_root
@pytest.mark.parametrize(
    ("mode", "entries", "expected"),
    [(0o600, f"u:{BOB}:r", {"bob"}), (0o644, f"u:{ALICE}:-", {"bob"})],
)
def test_acl_of_the_input_limits_the_readers(spec, files, command, mode, entries, expected):
    files({"in.csv": ROWS})
    os.chown("in.csv", BOB if mode == 0o644 else 0, ANALYSTS)
    Path("in.csv").chmod(mode)
    set_acl("in.csv", "-m", entries)
    set_acl(".", "-dm", f"u:{BOB}:rx,u:{ALICE}:rx")
    assert command(spec(input="in.csv", output="o.csv")).status == 0
    assert find_readers("o.csv") == expected


@requires_root
@pytest.mark.parametrize("options", [["-b"], ["-m", f"u:{BOB}:r,g::-"]])
def test_replaced_files_keep_owner_group_and_acl(spec, files, command, options):
    files({"in.csv": ROWS})
    name = spec(input="in.csv", output="new/o.csv")
    assert command(name).status == 0
    for path in (paths := list(Path("new").iterdir())):
        os.chown(path, ALICE, ANALYSTS)
        path.chmod(0o640)
        set_acl(path, *options)
    set_acl("new", "-dm", f"g:{GUESTS}:rx")
    Path("in.csv").chmod(0o600)
    expected = [get_acl(path) for path in paths]
    assert command(name).status == 0
    assert [get_acl(path) for path in paths] == expected


@requires_root
def test_group_permissions_do_not_pass_to_another_group(spec, files, command, tmp_path):
    files({"in.csv": ROWS})
    name = spec(input="in.csv", output="o.csv")
    assert command(name).status == 0
    os.chown(tmp_path, BOB, GUESTS)
    os.chown("o.csv", BOB, ANALYSTS)
    Path("o.csv").chmod(0o640)
    with switch_user(BOB, GUESTS):
        assert command(name).status == 0
    assert (Path("o.csv").stat().st_gid, Path("o.csv").stat().st_mode & 0o777) == (GUESTS, 0o600)


@pytest.mark.parametrize("mode", [0o700, 0o750, 0o755])
def test_partition_directories_have_the_mode_of_the_input(spec, files, command, tmp_path, mode):
    files({"in/ward=3/patient=ann/a.csv": ROWS})
    (tmp_path / "in").chmod(mode)
    assert command(spec(input="in", output="out/")).status == 0
    for name in ("ward=3", "ward=3/patient=ann"):
        assert (tmp_path / "out" / name).stat().st_mode & 0o777 == mode
