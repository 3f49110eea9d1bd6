import json

import pytest

DROP_LARGE = {"column": "x", "detector": "range", "max": 100, "action": "drop"}


@pytest.fixture
def clean(command, tmp_path):
    """Return a function that writes `content` to a file and runs `rules` on it.

    The default rule drops the rows in which x exceeds 100.
    """

    def run_rules(name, content=None, output="out.csv", rules=({},), **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        spec = {
            "input": {"path": name, **options},
            "output": output,
            "rules": [
                ({} if "detector" in rule or "into" in rule else DROP_LARGE)
                | rule
                | {"reason": "r"}
                for rule in rules
            ],
        }
        (tmp_path / "spec.yaml").write_text(json.dumps(spec))
        return command("spec.yaml", "--quiet")

    return run_rules
