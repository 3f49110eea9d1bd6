"""Locks written by release 0.1.0, which cover every detector, action and column format."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from outlier_pipeline import Pipeline

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format1" / "rules"
FIXTURE_NAMES = [
    "univariate",
    "multivariate",
    "actions",
    "actions_grouped",
    "text_formats",
    "typed",
]


def read_spec(name):
    return yaml.safe_load((FIXTURE_DIRECTORY / f"{name}.yaml").read_bytes())


def read_table(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    return pl.read_csv(path, infer_schema_length=None)


def erase_note_wording(audit):
    """Reduce each note to its numbers, quoted text, column names and clause separators."""
    names = "|".join(read_table(FIXTURE_DIRECTORY / "batch.csv").columns)
    token_regex = rf'-?\d+(?:\.\d+)?|"[^"]*"|\b(?:{names})\b|[:;]'
    return audit.with_columns(pl.col("note").cast(pl.String).str.extract_all(token_regex))


def erase_values(node):
    """Keep only the keys of a JSON tree: fitted values vary between platforms."""
    if isinstance(node, dict):
        return {key: erase_values(value) for key, value in node.items()}
    return [erase_values(item) for item in node] if isinstance(node, list) else None


def read_array_types(directory, name):
    array_types = {}
    for path in directory.glob(f"{name}.lock.*.npz"):
        with np.load(path) as archive:
            array_types |= {key: (array.dtype, array.ndim) for key, array in archive.items()}
    return array_types


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_load_lock_reproduces_released_audit_and_output(name, tmp_path):
    suffix = Path(read_spec(name)["input"]).suffix
    cleaned_name, audit_name = f"{name}.cleaned{suffix}", f"{name}.audit.csv"
    pipeline = Pipeline.from_yaml(FIXTURE_DIRECTORY / f"{name}.yaml")
    pipeline.run(output=tmp_path / cleaned_name, audit=tmp_path / audit_name)

    tolerances = {"rel_tol": 1e-9, "abs_tol": 1e-12}
    directories = (tmp_path, FIXTURE_DIRECTORY)
    cleaned_tables = (read_table(directory / cleaned_name) for directory in directories)
    assert_frame_equal(*cleaned_tables, **tolerances)
    # A missing note is null, and differs from a note without tokens.
    audits = (erase_note_wording(read_table(directory / audit_name)) for directory in directories)
    assert_frame_equal(*audits, **tolerances)


def test_quota_note_of_released_lock_is_recognized(tmp_path):
    pipeline = Pipeline.from_yaml(FIXTURE_DIRECTORY / "multivariate.yaml")
    summary = pipeline.run(output=tmp_path / "cleaned.csv", audit=tmp_path / "audit.csv").summary
    codes = [note.code for rule in summary["rules"] for note in rule["notes"]]
    assert codes.count("quota") == 1


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_save_lock_writes_released_keys_and_array_names(name, tmp_path):
    spec, lock_name = read_spec(name), f"{name}.lock.json"
    for rule in spec["rules"]:
        if rule.get("detector") in ("knn", "lof", "one_class_svm"):
            rule["store_rows"] = True
    training_path = FIXTURE_DIRECTORY / spec["input"].replace("batch", "train")
    Pipeline.from_dict(spec).fit(training_path).save(tmp_path / lock_name)

    actual, expected = (
        json.loads((directory / lock_name).read_bytes())
        for directory in (tmp_path, FIXTURE_DIRECTORY)
    )
    assert erase_values(actual) == erase_values(expected)
    assert actual["columns"] == expected["columns"]
    assert read_array_types(tmp_path, name) == read_array_types(FIXTURE_DIRECTORY, name)
