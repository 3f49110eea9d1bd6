"""Grouped statistics against NumPy, for each grouping and sorting algorithm."""

import numpy as np
import pytest

from outlier_pipeline.rules.statistics.grouped import (
    GroupedValues,
    argsort_by_group,
    count_group_sizes,
)

BLOCK_ROWS = 131_072


def generate_grouped_values(row_count, group_count, *, ascending=False):
    rng = np.random.default_rng([row_count, group_count])
    uneven = (rng.random(row_count - group_count) ** 2 * group_count).astype(int)
    groups = rng.permutation(np.append(np.arange(group_count), uneven)).astype(np.int32)
    values = rng.standard_t(2, row_count).round(1)
    values.flags.writeable = False
    return values, np.sort(groups) if ascending else groups


@pytest.mark.parametrize("ascending", [False, True])
@pytest.mark.parametrize(
    ("row_count", "group_count"),
    [
        (1, 1),
        (60, 25),
        (BLOCK_ROWS, 3),
        (BLOCK_ROWS + 1, 3),
        (2 * BLOCK_ROWS + 77, 500),
        (BLOCK_ROWS + 9, 16_384),
        (BLOCK_ROWS + 9, 16_385),
        (BLOCK_ROWS + 9, 65_536),
        (BLOCK_ROWS + 9, 65_537),
    ],
)
def test_grouped_values_match_numpy(row_count, group_count, ascending):
    values, groups = generate_grouped_values(row_count, group_count, ascending=ascending)
    order, sizes = np.argsort(groups, kind="stable"), count_group_sizes(groups, group_count)
    np.testing.assert_array_equal(sizes, np.bincount(groups))
    np.testing.assert_array_equal(argsort_by_group(groups, group_count), order)
    grouped = GroupedValues.from_group_indices(values, groups, sizes)
    np.testing.assert_array_equal(grouped.values, values[order])

    actual = np.array(
        [
            grouped.minimum,
            grouped.mean,
            grouped.compute_quantile(0.37),
            grouped.compute_mad(),
            grouped.std,
            grouped.maximum,
        ]
    )
    np.testing.assert_array_equal(grouped.sorted_values, values[np.lexsort((values, groups))])
    for group in np.unique(np.linspace(0, group_count - 1, 25).astype(int)):
        x = values[groups == group]
        mad = np.median(np.abs(x - np.median(x)))
        expected = [x.min(), x.mean(), np.quantile(x, 0.37), mad, x.std(), x.max()]
        np.testing.assert_allclose(actual[:, group], expected, atol=1e-12)


def test_from_group_indices_accepts_empty_groups():
    values, groups = generate_grouped_values(BLOCK_ROWS + 50, 4)
    grouped = GroupedValues.from_group_indices(values, groups * 2, count_group_sizes(groups * 2, 9))
    np.testing.assert_array_equal(grouped.values, values[np.argsort(groups, kind="stable")])


def test_compute_mad_skips_smallest_deviations_with_ties():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 14, 1000)
    values, skip_counts = rng.integers(-3, 4, sizes.sum()) ** 3.0, rng.integers(0, sizes)
    expected = [
        np.median(np.sort(np.abs(x - np.median(x)))[skip:])
        for x, skip in zip(np.split(values, sizes.cumsum()[:-1]), skip_counts, strict=True)
    ]
    np.testing.assert_array_equal(GroupedValues(values, sizes).compute_mad(skip_counts), expected)


def test_median_does_not_mutate_unowned_values():
    values = np.array([3.0, 1.0, 2.0])
    assert GroupedValues.from_single_group(values).median == [2]
    assert values.tolist() == [3, 1, 2]


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_std_avoids_overflow_and_underflow(unit):
    np.testing.assert_allclose(
        GroupedValues.from_single_group(np.array([1.0, 5.0]) * unit).std, [2 * unit]
    )


def test_std_of_large_constant_column_is_negligible():
    assert GroupedValues.from_single_group(np.full(2_000_000, 0.1)).std < 1e-14


LARGE_ROW_COUNT = 150_001
LARGE_COLUMNS = {
    "continuous": lambda rng: rng.lognormal(0, 2, LARGE_ROW_COUNT),
    "few values": lambda rng: rng.poisson(3, LARGE_ROW_COUNT).astype(float),
    "constant": lambda rng: np.full(LARGE_ROW_COUNT, 2.5),
    "ascending": lambda rng: np.arange(LARGE_ROW_COUNT) / 7,
    # The sample takes every ninth row, so it contains only zeros.
    "period equals sample stride": lambda rng: np.where(
        np.arange(LARGE_ROW_COUNT) % 9, rng.random(LARGE_ROW_COUNT), 0
    ),
}


@pytest.mark.parametrize("distribution", LARGE_COLUMNS)
def test_compute_quantile_selects_without_sorting(distribution):
    values = LARGE_COLUMNS[distribution](np.random.default_rng(0))
    grouped = GroupedValues.from_single_group(values)
    for quantile in (0, 0.001, 0.25, 0.5, 0.75, 0.998, 1):
        assert grouped.compute_quantile(quantile)[0] == pytest.approx(
            np.quantile(values, quantile), rel=1e-14
        )
    assert grouped.compute_mad()[0] == np.median(np.abs(values - np.median(values)))
    assert "sorted_values" not in vars(grouped)
