"""The data-entry errors that could have produced a value, and their likelihoods."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats
from outlier_pipeline.rules.detectors.cellwise.marginal import Marginal
from outlier_pipeline.rules.detectors.cellwise.model import Prediction
from outlier_pipeline.rules.detectors.cellwise.numerics import (
    compute_t_density,
    is_multiple,
    round_to_step,
    sum_in_order,
)

# Prior probabilities of each kind of error, given that a cell is wrong.
SWAP_PRIOR = 0.06
_SIGN_PRIOR = 0.05
_TRANSPOSITION_PRIOR = 0.12
_DOUBLING_PRIOR = 0.08
_PLACEHOLDER_PRIOR = 0.1
_OTHER_ROW_PRIOR = 0.15
_ARBITRARY_PRIOR = 0.04
_SHIFT_PRIORS = {1: 0.07, 2: 0.03, 3: 0.02, 6: 0.001}
_UNIT_PRIORS = {
    ("inches and centimeters", 2.54): 0.012,
    ("kilograms and pounds", 2.20462): 0.012,
    ("miles and kilometers", 1.609344): 0.008,
    ("meters and feet", 3.28084): 0.008,
    ("feet and inches, or years and months", 12.0): 0.008,
    ("hours and minutes, or minutes and seconds", 60.0): 0.008,
    ("days and hours", 24.0): 0.002,
    ("weeks and days", 7.0): 0.001,
    ("ounces and grams", 28.3495): 0.001,
    ("gallons and liters", 3.78541): 0.001,
}
_TEMPERATURE_PRIOR = 0.002
PLACEHOLDER_PRIORS = {0: 0.3, -1: 0.12} | {
    sign * (10**digits - 1): 0.055 for sign in (1, -1) for digits in range(2, 7)
}
_RECORDED_FRACTION = 0.8
_MAX_CANDIDATE_SCORE = 30
_MAX_DIGITS = 10
IMPLIED_NOTE = "implied by an exact identity"
_TOLERANCE = 0.01
"""The relative error within which a correction counts as the true value."""


@dataclass(frozen=True)
class Explanation:
    """How likely some observed values are if they are correct, and if they are wrong."""

    correct_likelihoods: Floats
    error_likelihoods: Floats
    corrections: Floats
    confidences: Floats
    """The probability that the correction is the true value, given that the cell is wrong."""
    notes: NDArray[np.object_]


@dataclass(frozen=True)
class _Candidate:
    note: str
    priors: Floats | float
    """The probability of the observed value, given that `values` are true and an error occurred."""
    values: Floats
    widths: Floats
    """The width of the interval of true values that give the observed value."""


def explain_values(values: Floats, marginal: Marginal, prediction: Prediction) -> Explanation:
    """Weigh every error hypothesis for `values`, which are present cells of one column."""
    steps = np.full(len(values), marginal.step)
    for _ in range(3):
        steps = np.where(
            is_multiple(values, steps) | (steps < 1e-9 * np.abs(values)), steps, steps / 10
        )
    candidates = [
        *_list_conversions(values, steps, marginal.step),
        *_list_typos(values, marginal.step),
    ]
    originals = np.array([item.values for item in candidates])
    widths = np.array([item.widths for item in candidates])
    priors = np.array([np.broadcast_to(item.priors, len(values)) for item in candidates])

    weights = np.zeros_like(priors)
    is_possible = (priors > 0) & (originals != values)
    is_possible &= (
        prediction.compute_scores(originals)
        < _MAX_CANDIDATE_SCORE
        + widths * prediction.transform.compute_slope(originals) / prediction.scales
    )
    weights[is_possible] = priors[is_possible] * _compute_probability(
        originals[is_possible],
        widths[is_possible],
        marginal,
        prediction.take(np.nonzero(is_possible)[1]),
    )
    unexplained = _compute_unexplained_likelihoods(values, steps, marginal, prediction)
    total = sum_in_order(weights) + unexplained + 1e-300

    best, rows = weights.argmax(axis=0), np.arange(len(values))
    corrections = round_to_step(originals[best, rows], marginal.step)
    tolerances = _TOLERANCE * np.abs(corrections)
    is_close = np.abs(originals - corrections) <= tolerances
    coverage = np.where(widths <= 1.001 * marginal.step, 1, np.minimum(2 * tolerances / widths, 1))
    confidences = sum_in_order(weights * is_close * coverage) / total
    notes = np.array([item.note for item in candidates], object)[best]

    centers = prediction.compute_quantile(0)
    implied = round_to_step(centers, marginal.step)
    implied_errors = prediction.compute_quantile(2) - centers
    is_unique = marginal.step - np.abs(implied - centers) > 1.05 * implied_errors
    is_exact = prediction.is_implied & (is_unique | (implied_errors < _TOLERANCE * np.abs(implied)))
    is_unexplained = is_exact & (
        (confidences < 0.5) | (np.abs(corrections - centers) > 1.05 * implied_errors)
    )
    return Explanation(
        _compute_probability(values, steps, marginal, prediction)
        + _compute_novelty_likelihoods(values, steps, marginal, prediction),
        total,
        np.where(is_unexplained, implied, corrections),
        np.where(is_exact, 1, confidences),
        np.where(is_unexplained, IMPLIED_NOTE, notes),
    )


def _compute_probability(
    values: Floats, widths: Floats, marginal: Marginal, prediction: Prediction
) -> Floats:
    """Return the probability that the true value lies within `widths` / 2 of `values`."""
    is_single = (widths <= 1.5 * marginal.step) & ~prediction.is_implied
    heaping = np.ones(len(values))
    heaping[is_single] = marginal.compute_heaping(values[is_single])
    return np.minimum(prediction.compute_probability(values, widths) * heaping, 1)


def _compute_novelty_likelihoods(
    values: Floats, steps: Floats, marginal: Marginal, prediction: Prediction
) -> Floats:
    """Return the likelihood of a valid value that the regression cannot predict.

    A small training set lacks some kinds of row, and a robust fit ignores a sparse column's values.
    """
    points, widths = marginal.transform.map_interval(values, steps)
    likelihoods = marginal.novelty_rate * compute_t_density(points, 3.0, 4) * np.minimum(widths, 1)
    if marginal.is_sparse:
        likelihoods += marginal.compute_smooth_probability(values) * steps / marginal.step
    return likelihoods * ~prediction.is_implied + 1e-300


def _compute_unexplained_likelihoods(
    values: Floats, steps: Floats, marginal: Marginal, prediction: Prediction
) -> Floats:
    """Return the likelihood under the errors that retain nothing of the true value."""
    placeholder = sum_in_order(
        (values == value) * prior for value, prior in PLACEHOLDER_PRIORS.items()
    )
    other_row = marginal.compute_smooth_probability(values) * marginal.compute_heaping(values)
    # An arbitrary error is Cauchy-distributed in orders of magnitude around the true value.
    expected = prediction.compute_quantile(0)
    knees = np.abs(expected) / 10 + marginal.step
    distances = np.arcsinh(values / knees) - np.arcsinh(expected / knees)
    arbitrary = compute_t_density(distances, 1.0, 1) * steps / np.hypot(values, knees)
    # Or it is Cauchy-distributed in standard deviations of the column, which suits a large offset.
    points, widths = marginal.transform.map_interval(values, steps)
    arbitrary += compute_t_density(points, 5.0, 1) * widths / 4
    return (
        _PLACEHOLDER_PRIOR * placeholder
        + _OTHER_ROW_PRIOR * other_row * steps / marginal.step
        + _ARBITRARY_PRIOR * np.minimum(arbitrary, 1)
    )


def _list_conversions(values: Floats, steps: Floats, step: float) -> Iterator[_Candidate]:
    """Yield the errors of the form `observed = true * factor + offset`."""
    conversions = [("sign reversed", _SIGN_PRIOR, -1.0, 0.0)]
    for shift, prior in _SHIFT_PRIORS.items():
        note = f"decimal point shifted by {shift}"
        conversions += [(note, prior, 10.0**shift, 0), (note, prior, 10.0**-shift, 0)]
    for (units, factor), prior in _UNIT_PRIORS.items():
        note = f"wrong unit: a factor of {factor:.4g}, as between {units}"
        conversions += [(note, prior, factor, 0), (note, prior, 1 / factor, 0)]
    conversions += [
        ("wrong unit: Fahrenheit for Celsius", _TEMPERATURE_PRIOR, 1.8, 32),
        ("wrong unit: Celsius for Fahrenheit", _TEMPERATURE_PRIOR, 1 / 1.8, -32 / 1.8),
    ]
    for note, prior, factor, offset in conversions:
        originals, widths = (values - offset) / factor, steps / abs(factor)
        rounded = round_to_step(originals, step)
        # Where several observed values map to one true value, the error more likely started from
        # the recorded digits than from a more precise measurement.
        is_finer = widths < step
        is_exact = np.abs(rounded - originals) <= 0.5001 * widths
        fractions = np.where(
            is_finer, _RECORDED_FRACTION * is_exact + (1 - _RECORDED_FRACTION) * widths / step, 1
        )
        yield _Candidate(
            note,
            prior * fractions * ((rounded != 0) | (offset != 0)),
            np.where(is_finer, rounded, originals),
            np.maximum(widths, step),
        )


def _list_typos(values: Floats, step: float) -> Iterator[_Candidate]:
    """Yield the errors of two adjacent digits transposed, or one digit doubled."""
    digits, widths = np.rint(np.abs(values) / step), np.full(len(values), step)
    is_typed = (digits < 10.0**_MAX_DIGITS) & is_multiple(values, step)
    lengths = np.maximum(np.floor(np.log10(np.maximum(digits, 1))), np.rint(-np.log10(step))) + 1
    for position in range(_MAX_DIGITS):
        unit = 10.0**position
        low, high = digits // unit % 10, digits // (10 * unit) % 10
        # At the leading position, the true value's second digit was 0.
        is_valid = is_typed & (position < lengths)
        transposed = digits + 9 * unit * (low - high)
        priors = is_valid * _TRANSPOSITION_PRIOR / np.maximum(lengths - 1, 1)
        yield _Candidate(
            "digits transposed", priors, np.copysign(transposed * step, values), widths
        )
        shortened = digits // (10 * unit) * unit + digits % unit
        priors = (
            (is_valid & (low == high) & (position < lengths - 1))
            * _DOUBLING_PRIOR
            / np.maximum(lengths - 1, 1)
        )
        yield _Candidate("digit doubled", priors, np.copysign(shortened * step, values), widths)
