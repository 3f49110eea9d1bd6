import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

from outlier_pipeline import Pipeline

SERIES_COUNT = 100


def build_pipeline(**keys):
    rule = {"column": "x", "detector": "level_shift", "action": "keep", "reason": "Test."}
    return Pipeline.from_dict({"rules": [rule | keys], "checks": {"max_unjudged": "100%"}})


def find_shifts(matrix):
    """Return the flagged indices of each row of `matrix`."""
    length = matrix.shape[1]
    frame = pl.DataFrame({"x": matrix.ravel(), "g": np.arange(matrix.size) // length})
    rows = build_pipeline(group_by="g").run(frame).audit["row"].to_numpy() - 1
    return [(rows[rows // length == group] % length).tolist() for group in range(len(matrix))]


def draw_noise(length):
    return np.random.default_rng(length).normal(size=(SERIES_COUNT, length))


@pytest.mark.parametrize("length", [40, 500])
@pytest.mark.parametrize("autocorrelation", [0, 0.5, 0.9])
def test_level_shift_rarely_flags_stationary_series(autocorrelation, length):
    shifts = find_shifts(lfilter([1], [1, -autocorrelation], draw_noise(length)))
    assert sum(map(bool, shifts)) <= 0.05 * SERIES_COUNT


def test_level_shift_locates_three_sigma_step():
    shifts = find_shifts(draw_noise(300) + 3 * (np.arange(300) >= 110))
    assert sum(len(rows) == 1 and abs(rows[0] - 110) <= 2 for rows in shifts) >= 95


def test_level_shift_finds_every_step_of_square_wave():
    (shifts,) = find_shifts(draw_noise(400)[:1] + 10 * (np.arange(400) // 50 % 2))
    assert shifts == list(range(50, 400, 50))


def test_level_shift_ignores_trend():
    assert find_shifts(draw_noise(400)[:5] + 0.3 * np.arange(400)) == [[]] * 5


def test_level_shift_lock_uses_batch_levels(tmp_path):
    noise = draw_noise(200)
    build_pipeline().fit(pl.DataFrame({"x": noise[0]})).save(tmp_path / "lock.json")
    locked = build_pipeline().with_lock(tmp_path / "lock.json")
    batch = pl.DataFrame({"x": 50 + noise[1, :30] + 8 * (np.arange(30) >= 12)})
    assert locked.run(batch).audit["row"].to_list() == [13]
    assert locked.run(batch.head(1)).summary["rules"][0]["unjudged"] == 1
