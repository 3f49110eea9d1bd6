"""One column's distribution: its transforms, its resolution and its repeated values."""

from dataclasses import dataclass, replace

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.cellwise.numerics import (
    compute_t_density,
    estimate_scale,
    is_multiple,
    round_to_step,
)

_GRID = np.linspace(-8, 8, 161)
_ROUNDNESS_LEVELS = 5
_MAX_SIGNIFICANT_DIGITS = 11


@dataclass(frozen=True)
class Transform:
    """A standardized `asinh(x / knee)`: linear for |x| below `knee`, and logarithmic above."""

    knee: float
    center: float
    scale: float

    def apply(self, values: Floats) -> Floats:
        return (np.arcsinh(values / self.knee) - self.center) / self.scale

    def invert(self, points: Floats) -> Floats:
        return np.sinh(np.clip(points * self.scale + self.center, -300, 300)) * self.knee

    def compute_slope(self, values: Floats) -> Floats:
        return 1 / (np.sqrt((values / self.knee) ** 2 + 1) * (self.knee * self.scale))

    def map_interval(self, values: Floats, width: Floats | float) -> tuple[Floats, Floats]:
        """Return the center and width of the image of `values` plus or minus `width` / 2."""
        low, high = self.apply(values - width / 2), self.apply(values + width / 2)
        return (low + high) / 2, np.maximum(high - low, width * self.compute_slope(values) / 2)


@dataclass(frozen=True)
class Marginal:
    transforms: tuple[Transform, ...]
    """The one closest to normality, then the other two of logarithmic, intermediate and linear."""
    step: float
    """The power of 10 that nearly all values are multiples of."""
    count: float
    is_sparse: bool
    """One value, usually 0, fills most cells, and the others are too frequent to be errors."""
    density: Floats
    """A kernel density estimate on `_GRID`, in the first transform."""
    roundness_weights: Floats
    """By number of trailing zeros: the observed frequency over that of uniform digits."""
    repeated_values: Floats
    repeat_counts: Floats
    concentration: float
    """The gamma prior's shape for a value's frequency. It is small if values repeat often."""
    normalizer: float

    @property
    def transform(self) -> Transform:
        return self.transforms[0]

    @property
    def novelty_rate(self) -> float:
        """The prior probability of a valid row of a kind that the training rows lack."""
        return (3 / self.count) ** 2

    def compute_smooth_probability(self, values: Floats) -> Floats:
        """Return the probability of each value, ignoring roundness and repetition."""
        points, widths = self.transform.map_interval(values, self.step)
        density = np.interp(points, _GRID, self.density, left=0, right=0)
        return np.minimum((density + 0.01 * compute_t_density(points, 1.0, 4)) * widths, 1)

    def compute_heaping(self, values: Floats, own_count: int = 1) -> Floats:
        """Return how much more frequent each value is than its neighbors.

        `own_count` is subtracted from its count, so that a training value does not support itself.
        """
        weights = self.roundness_weights[_count_trailing_zeros(values, self.step)]
        expected_counts = self.count * weights * self.compute_smooth_probability(values)
        rounded = round_to_step(values, self.step)
        index = np.searchsorted(self.repeated_values[:-1], rounded)
        is_listed = self.repeated_values[index] == rounded
        counts = np.where(is_listed, self.repeat_counts[index] - own_count, 0)
        ratios = (counts + self.concentration) / (expected_counts + self.concentration)
        return weights * ratios / self.normalizer


def fit_marginal(values: Floats) -> Marginal:
    """Fit on `values`, which are finite and not empty."""
    step = find_step(values)
    others = values[values != np.median(values)]
    is_sparse = max(3, 0.005 * len(values)) <= len(others) < 0.4 * len(values)
    balanced = np.append(others, np.full(len(others) // 2, np.median(values)))
    transforms = _fit_transforms(balanced if is_sparse else values, step)
    points = transforms[0].apply(values)
    bandwidth = max(len(values) ** -0.2, 0.15)
    bins = np.rint(np.interp(points, _GRID, np.arange(len(_GRID)))).astype(np.intp)
    kernel = compute_t_density(_GRID[:, None] - _GRID, bandwidth, 30)
    density = kernel @ np.bincount(bins, minlength=len(_GRID)) / len(values)

    jitter = np.random.default_rng(0).normal(0, bandwidth, max(len(values), 2000))
    smoothed = round_to_step(transforms[0].invert(np.resize(points, len(jitter)) + jitter), step)
    observed, uniform = (
        np.bincount(_count_trailing_zeros(item, step), minlength=_ROUNDNESS_LEVELS) / len(item)
        for item in (values, smoothed)
    )
    uniform = np.maximum(uniform, 0.5 * 0.1 ** np.arange(_ROUNDNESS_LEVELS))
    prior_fraction = 10 / len(values)
    roundness_weights = (observed / uniform + prior_fraction) / (1 + prior_fraction)

    distinct, counts = np.unique(round_to_step(values, step), return_counts=True)
    is_stored = counts >= 3
    marginal = Marginal(
        transforms,
        step,
        len(values),
        is_sparse,
        density,
        roundness_weights,
        # The final entry has no effect. It keeps a search's result in range.
        np.append(distinct[is_stored], 0.0),
        np.append(counts[is_stored], 1.0),
        concentration=1,
        normalizer=1,
    )
    candidates = [replace(marginal, concentration=item) for item in (1000, 5, 1, 0.3, 0.1)]
    candidates = [
        replace(item, normalizer=float(item.compute_heaping(smoothed, 0).mean()))
        for item in candidates
    ]
    return max(candidates, key=lambda item: counts @ np.log(item.compute_heaping(distinct)))


def find_step(values: Floats) -> float:
    """Return the largest power of 10, up to 1, that nearly all `values` are multiples of."""
    if not len(values := values[values != 0]):
        return 1.0
    magnitude = np.median(np.abs(values))
    finest = int(np.clip(np.floor(np.log10(magnitude)) - _MAX_SIGNIFICANT_DIGITS, -300, 0))
    steps = [10.0**exponent for exponent in range(0, finest - 1, -1)]
    return next((step for step in steps if is_multiple(values, step).mean() >= 0.97), steps[-1])


def _count_trailing_zeros(values: Floats, step: float) -> Indices:
    levels = range(1, _ROUNDNESS_LEVELS)
    return np.sum([is_multiple(values, step * 10**level) for level in levels], axis=0)


def _fit_transforms(values: Floats, step: float) -> tuple[Transform, ...]:
    magnitudes = np.abs(values[values != 0]) if values.any() else np.ones(1)
    low, middle, high = np.quantile(magnitudes, [0.02, 0.5, 0.9])
    if np.quantile(values, 0.03) <= 0 <= np.quantile(values, 0.97):
        low = middle
        middle = 1.5 * high
    transforms = []
    for knee in (low / 2, middle, 100 * high):
        points = np.arcsinh(values / knee)
        center = float(np.median(points))
        spread = float(np.quantile(np.abs(points - center), 0.9)) / 1.645
        scale = max(spread or estimate_scale(points - center), step / np.hypot(middle, knee) / 2)
        transforms.append(Transform(float(knee), center, float(scale)))

    def compute_loss(transform: Transform) -> float:
        density = compute_t_density(transform.apply(values), 0.9, 8)
        return -float(np.log(density * transform.compute_slope(values) + 1e-300).sum())

    return tuple(sorted(transforms, key=compute_loss))
