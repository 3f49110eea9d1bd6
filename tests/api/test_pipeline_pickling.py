import io
import pickle
from dataclasses import replace

import polars as pl
import pytest

from outlier_pipeline import Pipeline

SPEC = """
rules:
  - {column: x, detector: iqr, action: cap, where: "y > 0", reason: "007"}
  - {columns: [x, y], detector: knn, action: keep, reason: r}
checks: {max_dropped: 10%}
"""
TRAINING = pl.DataFrame({"x": [float(n % 17) for n in range(60)], "y": range(1, 61)})


class RecordingUnpickler(pickle.Unpickler):
    def __init__(self, content):
        super().__init__(io.BytesIO(content))
        self.class_names = set()

    def find_class(self, module, name):
        self.class_names.add(f"{module}.{name}")
        return super().find_class(module, name)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_pickle_names_only_public_classes(tmp_path, is_fitted):
    (path := tmp_path / "spec.yaml").write_text(SPEC)
    TRAINING.write_csv(tmp_path / "training.csv")
    pipeline = Pipeline.from_yaml(path)
    pipeline = pipeline.fit(tmp_path / "training.csv") if is_fitted else pipeline
    path.unlink()
    unpickler = RecordingUnpickler(pickle.dumps(pipeline))
    restored = unpickler.load()
    names = {name for name in unpickler.class_names if not name.startswith("pathlib.")}
    assert names == {"outlier_pipeline.Pipeline"}
    assert restored.spec.document == pipeline.spec.document
    data = TRAINING.with_columns(x=pl.col("x") ** 3)
    actual, expected = restored.run(data), pipeline.run(data)
    assert actual.audit.equals(expected.audit)
    assert actual.audit.height or not is_fitted
    assert actual.summary == expected.summary


def test_pickle_rejects_spec_that_differs_from_its_document():
    rule = {"column": "x", "detector": "iqr", "action": "cap", "reason": "r"}
    spec = Pipeline.from_dict({"rules": [rule]}).spec
    with pytest.raises(pickle.PicklingError, match="modified after it was loaded"):
        pickle.dumps(Pipeline(replace(spec, rules=())))
