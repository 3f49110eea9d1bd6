"""Complexity in the number of columns and rules, measured by counting function calls."""

import cProfile
import pstats

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline, SpecError


def build_rule(action, **columns):
    return {"detector": "iqr", "threshold": 3, "action": action, "reason": "Test.", **columns}


SPECS = {
    "one rule that drops": lambda names: [build_rule("drop", columns=names)],
    "a rule for each column": lambda names: [build_rule("cap", column=name) for name in names],
}


def count_package_calls(build_rules, column_count, directory):
    values = np.random.default_rng(0).normal(size=(column_count + 50, column_count))
    np.fill_diagonal(values, 100)
    frame = pl.DataFrame(values, [f"c{index}" for index in range(column_count)], orient="row")
    with cProfile.Profile() as profile:
        pipeline = Pipeline.from_dict({"rules": build_rules(frame.columns)})
        pipeline.fit(frame).save(directory / "lock.json")
        result = pipeline.with_lock(directory / "lock.json").run(frame)
        assert result.audit.height >= column_count
        assert result.cleaned.width == column_count
    statistics = pstats.Stats(profile).stats.items()
    return sum(count for (file, _, _), (_, count, *_) in statistics if "outlier_pipeline" in file)


@pytest.mark.parametrize("spec_name", SPECS)
def test_call_count_is_linear_in_columns(spec_name, tmp_path):
    count_package_calls(SPECS[spec_name], 2, tmp_path)
    assert count_package_calls(SPECS[spec_name], 200, tmp_path) < 11 * count_package_calls(
        SPECS[spec_name], 20, tmp_path
    )


def count_calls(function):
    with cProfile.Profile() as profile:
        function()
    return pstats.Stats(profile).total_calls


def test_derived_chain_is_not_exponential():
    def run_chain(depth):
        derive = {f"d{i}": f"(d{i - 1} + d{i - 1}) / 2" for i in range(1, depth + 1)}
        rules = [build_rule("cap", column="d0"), build_rule("keep", column=f"d{depth}")]
        Pipeline.from_dict({"derive": derive, "rules": rules}).run(
            pl.DataFrame({"d0": [1, 2, 3, 4, 99]})
        )

    run_chain(2)
    assert count_calls(lambda: run_chain(16)) < 5 * count_calls(lambda: run_chain(4))
    run_chain(400)


def test_unknown_column_errors_are_linear():
    def run_unknown(count):
        frame = pl.DataFrame({f"a{index}": [1] for index in range(count)})
        spec = {"rules": [build_rule("keep", columns=[f"b{index}" for index in range(count)])]}
        with pytest.raises(SpecError, match=f'no column "b{count - 1}"'):
            Pipeline.from_dict(spec).run(frame)

    assert count_calls(lambda: run_unknown(400)) < 11 * count_calls(lambda: run_unknown(40))
