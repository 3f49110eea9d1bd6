import json
from pathlib import Path

import polars as pl
import pytest
import yaml


class Draft:
    def __init__(self, text, summary):
        self.text, self.spec, self.summary = text, yaml.safe_load(text), summary

    def get_rules(self, column, detector=None):
        return [
            rule
            for rule in self.spec["rules"]
            if column in rule.get("columns", [rule.get("column")])
            and detector in (None, rule["detector"])
        ]

    def count_flagged(self, column, detector=None):
        return sum(
            step["flagged"]
            for step in self.summary["rules"]
            if step["column"] == column and detector in (None, step["detector"])
        )


@pytest.fixture
def draft(command):
    """Return a function that drafts a spec for columns, CSV text or a file, and runs it."""

    def draft_and_run(data, *options):
        path = data if isinstance(data, Path) else Path("data.csv")
        if isinstance(data, dict):
            pl.DataFrame(data, strict=False).write_csv(path)
        elif isinstance(data, str):
            path.write_text(data, encoding="utf-8")
        spec = Path("specs/draft.yaml")
        spec.unlink(missing_ok=True)
        result = command("suggest", path, "--output", spec, *options)
        assert result.status == 0, result.err
        text = spec.read_text(encoding="utf-8")
        result = command(spec, "--json")
        assert result.status == 0, result.err + text
        summary = json.loads(result.out)
        assert summary["rows"]["dropped"] == 0
        return Draft(text, summary)

    return draft_and_run
