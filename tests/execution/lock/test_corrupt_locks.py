"""A lock is untrusted input: any corruption raises SpecError."""

import hashlib
import io
import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline, SpecError
from outlier_pipeline.execution.lock.schema import insert_checksum

FIXTURE = Path(__file__).parents[2] / "fixtures" / "format1"
LOCK = Path("spec.lock.json")


@pytest.fixture(autouse=True)
def fixture_copy(tmp_path, monkeypatch):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    spec = Path("spec.yaml")
    spec.write_text(spec.read_text().replace("detector: knn", "detector: knn, store_rows: true"))


def get_sidecar_path():
    (path,) = Path().glob("*.npz")
    return path


def get_rule_summaries():
    return Pipeline.from_yaml("spec.yaml").check().summary["rules"]


def write_with_checksum(tree):
    LOCK.write_bytes(insert_checksum(f"{json.dumps(tree, indent=2)}\n".encode()))


def test_load_lock_detects_changed_or_truncated_bytes():
    pipeline = Pipeline.from_yaml("spec.yaml")
    for path in (LOCK, get_sidecar_path()):
        original = path.read_bytes()
        for offset in range(0, len(original) - 2, 29):
            for corrupt in (
                original[:offset],
                original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :],
            ):
                path.write_bytes(corrupt)
                # A float's 17th digit can change and leave the float the same.
                with suppress(ValueError):
                    if json.loads(corrupt) == json.loads(original):
                        continue
                with pytest.raises(SpecError, match="corrupt"):
                    pipeline.with_lock(LOCK)
        path.write_bytes(original)


@pytest.mark.parametrize("name", ["summary.json", "sales.csv", "spec.yaml"])
def test_load_lock_rejects_other_files(name):
    with pytest.raises(SpecError, match="is not a lock"):
        Pipeline.from_yaml("spec.yaml").with_lock(name)


def test_load_lock_rejects_newer_format():
    write_with_checksum(json.loads(LOCK.read_bytes()) | {"format": 2})
    with pytest.raises(SpecError, match=r"has format 2(.|\n)*upgrade"):
        get_rule_summaries()


def reformat_like_javascript(text):
    """Reorder the keys, and write 3.0 as 3."""
    tree = json.loads(
        text,
        object_pairs_hook=lambda pairs: dict(reversed(pairs)),
        parse_float=lambda n: int(float(n)) if float(n).is_integer() else float(n),
    )
    return json.dumps(dict(sorted(tree.items())))


FORMATTERS = {
    "git": lambda text: text.replace("\n", "\r\n"),
    "editor": lambda text: "\ufeff" + text.rstrip(),
    "pre-commit": lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n",
    "compact": lambda text: json.dumps(json.loads(text), separators=(",", ":")),
    "javascript": reformat_like_javascript,
}


@pytest.mark.parametrize("formatter", FORMATTERS.values(), ids=FORMATTERS)
def test_load_lock_accepts_reformatting_but_not_edits(formatter):
    before, text = get_rule_summaries(), formatter(LOCK.read_text())
    LOCK.write_bytes(text.encode())
    assert get_rule_summaries() == before
    LOCK.write_bytes(text.replace("14.21", "14.22").encode())
    with pytest.raises(SpecError, match="no longer matches its checksum"):
        get_rule_summaries()


@pytest.mark.parametrize("formatter", FORMATTERS.values(), ids=FORMATTERS)
@pytest.mark.parametrize("group_by", [["g"], ["g", "h"]])
def test_load_lock_keeps_group_arrays_after_reordering(formatter, group_by):
    keys = ["10", "9", "a", "a b", "a|%", "é", "\U0001f600", "\uff21", None]
    x = np.random.default_rng(0).normal(np.arange(360) % 9, 1e-5)
    frame = pl.DataFrame({"g": keys * 40, "h": ["z", None] * 180, "x": x, "n": range(360)})
    rules = [
        {"columns": ["x"], "detector": "knn", "score_column": "score", "store_rows": True},
        {"column": "n", "detector": "iqr", "side": "upper", "small_groups": "overall"},
    ]
    shared = {"group_by": group_by, "action": "keep", "reason": "Test."}
    pipeline = Pipeline.from_dict({"rules": [rule | shared for rule in rules]})
    pipeline.fit(frame).save(LOCK)
    written = LOCK.read_text()
    LOCK.write_bytes(formatter(written).encode())
    pipeline.with_lock(LOCK).save(LOCK)
    assert LOCK.read_text() == written


def test_load_lock_requires_sidecar_and_finds_renamed_one():
    before = get_rule_summaries()
    get_sidecar_path().rename(get_sidecar_path().name.replace("spec", "older"))
    assert get_rule_summaries() == before
    get_sidecar_path().unlink()
    with pytest.raises(SpecError, match=r"sidecar file .* is missing"):
        get_rule_summaries()


@pytest.mark.parametrize(
    ("save", "array", "expected_message"),
    [
        (np.savez_compressed, np.zeros(100_000), "more than its own size"),
        (np.savez, np.array([{}], dtype=object), "other than numbers"),
        (np.savez, np.zeros(3), "is missing or does not fit"),
    ],
)
def test_load_lock_validates_sidecar_with_matching_hash(save, array, expected_message):
    save(buffer := io.BytesIO(), array)
    content = buffer.getvalue()
    sha256 = hashlib.sha256(content).hexdigest()
    Path(f"spec.lock.{sha256[:12]}.npz").write_bytes(content)
    write_with_checksum(
        json.loads(LOCK.read_bytes()) | {"arrays": {"sha256": sha256, "size": len(content)}}
    )
    with pytest.raises(SpecError, match=expected_message):
        get_rule_summaries()


def iter_members(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from iter_members(tree[key])


def test_check_handles_malformed_lock_with_valid_checksum(command):
    tree = json.loads(LOCK.read_bytes())
    statuses = set()
    for container, key in [
        p for rule in tree["rules"].values() for p in iter_members(rule["steps"])
    ]:
        original = container[key]
        for corrupt in (None, "String"):
            container[key] = corrupt
            write_with_checksum(tree)
            statuses.add(command("check", "spec.yaml", "--quiet").status)
        if isinstance(container, dict):
            del container[key]
            write_with_checksum(tree)
            statuses.add(command("check", "spec.yaml", "--quiet").status)
        container[key] = original
    assert 2 in statuses


@pytest.mark.parametrize("rename_count", [0, 1])
def test_interrupted_fit_leaves_old_lock_usable(rename_count, command, monkeypatch):
    before, replace, renamed = get_rule_summaries(), Path.replace, []

    def replace_or_interrupt(path, target):
        if len(renamed) == rename_count:
            raise KeyboardInterrupt
        renamed.append(replace(path, target))

    Path("fewer.csv").write_text("".join(Path("sales.csv").read_text().splitlines(True)[:40]))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        command("fit", "spec.yaml", "--input", "fewer.csv")
    assert get_rule_summaries() == before

    assert command("fit", "spec.yaml", "--input", "fewer.csv").status == 0
    assert get_rule_summaries() != before
    assert not (FIXTURE / get_sidecar_path().name).exists()


@pytest.mark.parametrize("name", ["sales.csv", "./spec.yaml", "summary.json"])
def test_save_lock_overwrites_only_locks(name, command):
    expected = Path(name).read_bytes()
    renamed = command("fit", "spec.yaml", "--lock", name)
    assert renamed.status == 2
    assert "would overwrite" in renamed.err
    with pytest.raises(SpecError, match="would overwrite"):
        Pipeline.from_yaml("spec.yaml").save(name)
    assert Path(name).read_bytes() == expected


def test_fit_replaces_corrupt_lock(command):
    LOCK.write_text("<<<<<<< HEAD\n")
    assert command("fit", "spec.yaml").status == 0
    assert command("check", "spec.yaml").status == 0


def test_load_lock_detects_any_edit_after_reformatting():
    pipeline, tree = Pipeline.from_yaml("spec.yaml"), json.loads(LOCK.read_bytes())
    for container, key in list(iter_members(tree)):
        original = container[key]
        for corrupt in (corrupt for corrupt in (None, "x", {}, [7], -7) if corrupt != original):
            container[key] = corrupt
            LOCK.write_text(json.dumps(tree))
            with pytest.raises(SpecError, match="corrupt"):
                pipeline.with_lock(LOCK)
        container[key] = original


@pytest.mark.parametrize(
    "rule",
    [
        {"detector": "range", "min": -0.0, "max": 1e15, "action": "impute", "group_by": "g"},
        {"detector": "sentinel", "values": [1e20, 9.9e36, 1e-7], "action": "impute", "with": 1e16},
        {"detector": "iqr", "action": "cap", "group_by": "g", "small_groups": "overall"},
        {"detector": "percentile", "action": "cap", "group_by": "g"},
        {"detector": "knn", "seed": 2**60 + 1, "action": "keep", "store_rows": True},
    ],
    ids=lambda rule: rule["detector"],
)
def test_lock_preserves_signed_zeros_and_large_numbers(rule):
    x = [-0.0] * 20 + [-1.0, *[-0.0] * 9, *range(10)] + [1.2345678e19 * n for n in range(20)]
    frame = pl.DataFrame({"g": sorted("abc" * 20), "x": np.array(x)})
    rules = [{"column": "x", "reason": "Test."} | r for r in (rule, {"action": "yeo_johnson"})]
    pipeline = Pipeline.from_dict({"rules": rules})
    pipeline.fit(frame).save(LOCK)
    LOCK.write_text(reformat_like_javascript(LOCK.read_text()))
    assert pipeline.with_lock(LOCK).run(frame).audit.rows() == pipeline.run(frame).audit.rows()


def test_lock_preserves_signed_zero_in_transform():
    pipeline = Pipeline.from_dict({"rules": [{"column": "x", "action": "box_cox", "reason": "T."}]})
    fitted = pipeline.fit(pl.DataFrame({"x": [1, 2, 4]}))
    fitted.fitted_model.rule_fits["x-box_cox"].step_fits[0].transform_parameters["mean"] = -0.0
    fitted.save(LOCK)
    LOCK.write_text(reformat_like_javascript(LOCK.read_text()))
    step_fit = pipeline.with_lock(LOCK).fitted_model.rule_fits["x-box_cox"].step_fits[0]
    assert repr(step_fit.transform_parameters["mean"]) == "-0.0"


def test_load_lock_accepts_large_seed_as_number():
    def create_seeded_pipeline(seed):
        rule = {"column": "x", "detector": "knn", "seed": seed, "action": "keep", "reason": "T."}
        return Pipeline.from_dict({"rules": [rule | {"store_rows": True}]})

    seed, frame = 2**60 + 1, pl.DataFrame({"x": [*range(59), 900]})
    create_seeded_pipeline(seed).fit(frame).save(LOCK)
    as_text = LOCK.read_bytes()
    LOCK.write_bytes(insert_checksum(as_text.replace(b'"%d"' % seed, b"%d" % seed)))
    assert LOCK.read_bytes() != as_text
    assert create_seeded_pipeline(seed).with_lock(LOCK).run(frame).audit["row"].to_list() == [60]
    with pytest.raises(SpecError, match="stale"):
        create_seeded_pipeline(seed + 1).with_lock(LOCK)
