import logging
import pickle

import polars as pl
import pytest

from outlier_pipeline import DataError, Pipeline
from outlier_pipeline.io.dataset.inputs import list_input_files, open_file
from outlier_pipeline.io.writers import open_writer
from outlier_pipeline.io.writers.concatenation import iter_staged_frames

INPUTS = {"in/b.csv": "x;id\r\n900;3\r\n7;4\r\n", "in/a.csv": "id,x\n1,5\n2,500\n"}


def test_staged_files_are_picklable_and_rewritable(spec, files, tmp_path):
    files(INPUTS)
    loaded = Pipeline.from_yaml(tmp_path / spec(input="in", output="out/")).spec
    listing = list_input_files(loaded, None).resolve_paths()
    with open_writer(loaded, listing, {}) as writer:
        partitions = [writer.get_staged_partition("dropped", index) for index in range(2)]
        tasks = zip(listing.files, writer.get_staged_cleaned_files(), partitions, strict=True)
        tasks = pickle.loads(pickle.dumps(list(tasks)))
        for file, cleaned, partition in [*tasks, tasks[0]]:
            rows = open_file(loaded, file).read_head()
            cleaned.write_frames(iter([rows[:1]]))
            partition.write_frames(iter([rows[1:]]))
        writer.get_staged_file("dropped").write_frames(iter_staged_frames(partitions))
        with pytest.raises(DataError, match=r"staging file of .*out.audit.csv is missing"):
            writer.describe_outputs(passed=True)
        writer.write_audit(lambda: iter([pl.DataFrame({"row": [2]})]), passed=True)
        writer.write_summary("{}", None, passed=True)
        assert not (tmp_path / "out/a.csv").exists()
        writer.commit(passed=True)
    assert {name: text for name, text in files().items() if name.startswith("out")} == {
        "out/a.csv": "id,x\n1,5\n",
        "out/b.csv": "x,id\n900,3\n",
        "out.audit.csv": "row\n2\n",
        "out.dropped.csv": "id,x\n2,500\n4,7\n",
        "out.summary.json": "{}",
    }
    files({"in/a.csv": "id,x\n"})
    with pytest.raises(DataError, match="changed during the run"):
        open_file(loaded, listing.files[0])


@pytest.mark.parametrize(
    ("max_dropped", "expected_first", "expected_last"),
    [
        (1, "staging the cleaned rows", "publishing o.csv, o.audit.csv, o.dropped.csv"),
        (0, "a check failed", "publishing o.failed.audit.csv, o.failed.summary.json"),
    ],
)
def test_publishing_logs_its_steps(
    spec, files, command, caplog, max_dropped, expected_first, expected_last
):
    files(INPUTS)
    caplog.set_level(logging.INFO, "outlier_pipeline.execution.publishing")
    command(spec(input="in/a.csv", output="o.csv", checks={"max_dropped": max_dropped}))
    assert caplog.messages[0].startswith(expected_first)
    assert caplog.messages[-1].startswith(expected_last)
