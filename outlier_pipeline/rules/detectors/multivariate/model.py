"""The fitted parameters of a multivariate detector, and the scoring model built from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.parallel import BLOCK_ROWS, map_blocks
from outlier_pipeline.rules.detectors.multivariate.array_validation import Arrays


class CannotFitError(Exception):
    """A group cannot be fitted. The message gives the cause and a hint."""


class CollinearError(CannotFitError):
    """Columns are collinear. It can be chance in one group, so it is fatal only if all fail."""


@dataclass(frozen=True)
class ModelParameters:
    arrays: Arrays
    notes: Sequence[str] = ()


class ScoringModel:
    """Scores points. The base class is the model of constant columns, whose scores are all zero.

    A point's results must be bitwise independent of the other points. That excludes matrix products
    and NumPy's sums over features, whose order of addition varies with the shape.
    """

    is_multithreaded = False
    block_rows = BLOCK_ROWS
    """The block size of `map_point_blocks`, which limits the size of temporary arrays."""

    def score_points(self, points: Floats) -> Floats:
        return np.zeros(points.shape[1])

    def score_candidates(self, points: Floats, threshold: float, required_mask: Mask) -> Floats:
        """Like `score_points`, but may skip a point, which then scores -inf.

        No point that is in `required_mask` or above `threshold` is skipped.
        """
        return self.score_points(points)

    def compute_contributions(self, points: Floats) -> Floats:
        """Return each feature's contribution to each point's score, in any unit."""
        return np.zeros_like(points)

    def score_in_blocks(self, points: Floats) -> Floats:
        return _map_points(self.score_points, points, BLOCK_ROWS, not self.is_multithreaded)

    def map_point_blocks(self, function: Callable[[Floats], Floats], points: Floats) -> Floats:
        return _map_points(function, points, self.block_rows, use_threads=False)


def _map_points(
    function: Callable[[Floats], Floats], points: Floats, block_rows: int, use_threads: bool
) -> Floats:
    blocks = map_blocks(
        lambda b: function(points[:, b]), points.shape[1], block_rows, use_threads=use_threads
    )
    return np.hstack(blocks)
