"""Stale documentation and examples fail the build."""

import csv
import json
import re
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.rules.actions import ACTIONS
from outlier_pipeline.rules.detectors.registry import list_detectors
from outlier_pipeline.spec.checks import Checks
from outlier_pipeline.spec.exemptions import Exemption
from outlier_pipeline.spec.io_options import Input, Output
from outlier_pipeline.spec.models import RuleOptions, Settings
from outlier_pipeline.spec.validation import get_model_keys

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page), re.MULTILINE | re.DOTALL)


def parse_table(page, header):
    table = read_page(page).partition(header)[2].partition("\n\n")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    assert rows
    return rows


COMPLETE_SPECS = [
    pytest.param(
        block,
        id=f"{page}-{number}",
        marks=[pytest.mark.great_expectations] if re.search("expectations:|suite:", block) else [],
    )
    for page in PAGES
    for number, block in enumerate(find_code_blocks(page, "yaml"), 1)
    if re.search("^rules:", block, re.MULTILINE)
]
EXAMPLES = sorted([*ROOT.glob("configs/*.yaml"), *ROOT.glob("examples/*/spec.yaml")])


@pytest.fixture
def checkout(tmp_path):
    for directory in ("configs", "examples"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    return tmp_path


@pytest.mark.parametrize("spec", COMPLETE_SPECS)
def test_documented_spec_is_valid(spec, command, tmp_path):
    (tmp_path / "spec.yaml").write_text(spec, encoding="utf-8")
    result = command("validate", "spec.yaml")
    assert result.status == 0, result.err


@pytest.mark.parametrize("spec", [str(path.relative_to(ROOT)) for path in EXAMPLES])
def test_example_runs_and_flags_rows(spec, command, checkout):
    result = command(spec, "--json")
    assert result.status == 0, result.err
    assert json.loads(result.out)["flagged_rows"]


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
        path = (ROOT / page).parent / (target or Path(page).name)
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", read_page(path).lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in read_page("README.md")] == []


def test_spec_reference_is_complete():
    models = [Settings, Input, Output, RuleOptions, Exemption, Checks, *list_detectors(), *ACTIONS]
    names = {key for model in models for key in get_model_keys(model)}
    names |= {name for detector in list_detectors() for name in detector.names}
    names |= {action.name for action in ACTIONS}
    assert names - set(re.findall(r"`(\w+)`", read_page("docs/spec.md"))) == set()


def test_sql_recipes_give_documented_values():
    pickup, dropoff = datetime(2024, 6, 1, 10, 30), datetime(2024, 6, 1, 10, 45)
    row = {"product": "mug", "unit price": 2, "day": pickup, "pickup": pickup, "dropoff": dropoff}
    recipes = [sql.strip("`") for _, sql in parse_table("docs/spec.md", "| To get |")]
    derive = {f"d{number}": sql for number, sql in enumerate(recipes)}
    rule = {"columns": list(derive), "detector": "condition", "when": "true"}
    spec = {"derive": derive, "rules": [rule | {"action": "keep", "reason": "Test."}]}
    values = Pipeline.from_dict(spec).run(pl.DataFrame([row])).audit["value"]
    assert " ".join(values) == "true true true 6 10 900 15 2024-06-01 false true"


def test_readme_matches_actual_run(command, checkout):
    assert find_code_blocks("README.md", "yaml")[0] == read_page("configs/sales.yaml")
    output = command("configs/sales.yaml").out
    for paragraph in find_code_blocks("README.md", "text")[0].split("\n\n"):
        assert paragraph in output
    with (checkout / "out/sales.audit.csv").open(newline="") as file:
        entries = {entry["key"]: entry for entry in csv.DictReader(file)}
    for key, rule, value, upper, *rest in parse_table("README.md", "| key | rule |"):
        entry = entries[key]
        names = ("rule", "value", "action", "new_value", "reason")
        assert [rule, value, *rest] == [entry[name] for name in names]
        assert upper == f"{float(entry['upper']):.6g}"


def test_outputs_page_names_every_field(command, checkout):
    summary = json.loads(command("configs/sales.yaml", "--json").out)
    fields = {*summary, *pl.read_csv(checkout / "out/sales.audit.csv").columns}
    assert fields - set(re.findall(r"`(\w+)`", read_page("docs/outputs.md"))) == set()


def test_sales_example_matches_generator(checkout):
    sales = Path("examples/sales/sales.csv")
    (checkout / sales).unlink()
    subprocess.run([sys.executable, checkout / sales.with_name("generate.py")], check=True)
    assert (checkout / sales).read_bytes() == (ROOT / sales).read_bytes()
