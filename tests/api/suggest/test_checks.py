import re
from pathlib import Path


def test_suggest_drafts_checks_that_fail_a_duplicated_batch(command):
    rows = "".join(
        f"{100 + index},{20 + index * 7 % 31 / 3:.2f},2024-01-01\n" for index in range(60)
    )
    Path("in.csv").write_text(f"order_id,amount,day\n{rows}")
    assert command("suggest", "in.csv", "--output", "spec.yaml").status == 0
    assert command("check", "spec.yaml").status == 0
    Path("twice.csv").write_text(f"order_id,amount,day\n{rows * 2}")
    result = command("check", "spec.yaml", "--input", "twice.csv")
    assert (result.status, "unique failed" in result.err) == (1, True)
    draft = re.sub("# (schema|max_drift|max_age|  day):", r"\1:", Path("spec.yaml").read_text())
    Path("spec.yaml").write_text(draft)
    assert command("fit", "spec.yaml").status == 0
    result = command("check", "spec.yaml", "--lock", "spec.lock.json", "--as-of", "2024-01-02")
    assert (result.status, result.out.count("passed  max_")) == (0, 3)
