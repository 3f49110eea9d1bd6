import runpy
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl

from outlier_pipeline import Pipeline

EXAMPLE = Path(__file__).parents[3] / "examples" / "sensors"
GENERATOR = runpy.run_path(str(EXAMPLE / "generate.py"))


def test_sensors_data_matches_generator(tmp_path):
    GENERATOR["write"](tmp_path / "readings.csv")
    assert (tmp_path / "readings.csv").read_bytes() == (EXAMPLE / "readings.csv").read_bytes()


def test_sensors_spec_flags_exactly_the_injected_faults():
    audit = Pipeline.from_yaml(EXAMPLE / "spec.yaml").check().audit

    def format_keys(faults):
        start = datetime(2025, 5, 5)
        return {f"{name} | {start + timedelta(hours=hour):%Y-%m-%dT%H:%M}" for name, hour in faults}

    def get_flagged_keys(rule):
        return set(audit.filter(pl.col("rule") == rule)["key"])

    assert get_flagged_keys("offline") == format_keys(GENERATOR["OFFLINE"])
    assert get_flagged_keys("impossible-humidity") == format_keys([GENERATOR["WET"]])
    assert get_flagged_keys("spike") == format_keys(GENERATOR["SPIKES"])
    assert get_flagged_keys("stuck") == format_keys(sorted(GENERATOR["STUCK"])[1:])
    sensor, last_lost_hour = max(GENERATOR["LOST"])
    assert get_flagged_keys("lost-readings") == format_keys([(sensor, last_lost_hour + 1)])
    assert get_flagged_keys("miscalibrated") == format_keys([GENERATOR["MISCALIBRATED"]])
