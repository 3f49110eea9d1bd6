"""Runs the Python examples in the docs, and the training example."""

import re
import runpy
from pathlib import Path

import pytest

from outlier_pipeline import Pipeline

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "train_test"


@pytest.mark.parametrize(
    "page",
    [
        "python.md",
        "training.md",
        pytest.param("expectations.md", marks=pytest.mark.great_expectations),
    ],
)
def test_doc_examples_pass(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    assert all("assert " in block for block in blocks)
    exec(compile("\n".join(blocks), page, "exec"), {})


def test_train_test_data_matches_generator(tmp_path):
    runpy.run_path(str(EXAMPLE / "generate.py"))["write"](tmp_path / "houses.csv")
    assert (tmp_path / "houses.csv").read_bytes() == (EXAMPLE / "houses.csv").read_bytes()


def test_train_test_spec_drops_only_training_rows():
    result = Pipeline.from_yaml(EXAMPLE / "spec.yaml").check()
    assert result.passed
    assert set(result.dropped["split"]) == {"train"}


def test_train_script_prints_documented_errors(capsys):
    runpy.run_path(str(EXAMPLE / "train.py"), run_name="__main__")
    plain, cleaned = (line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:])
    assert f"from {plain} to {cleaned}" in (ROOT / "docs" / "training.md").read_text()
