from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, Floats
from outlier_pipeline.core.formatting import format_list
from outlier_pipeline.core.options import LIST_COERCION, SCALAR_LIST_SCHEMA, PositiveNumber
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries
from outlier_pipeline.rules.detectors.timeseries.scaling import Scaling
from outlier_pipeline.rules.detectors.timeseries.seasonality.forecast import Forecast
from outlier_pipeline.rules.detectors.timeseries.seasonality.grid import (
    Grid,
    convert_to_local_time,
    infer_grid,
)
from outlier_pipeline.rules.detectors.timeseries.seasonality.model import (
    MIN_SERIES_ROWS,
    SeasonalModel,
    fit_model,
)
from outlier_pipeline.rules.detectors.timeseries.seasonality.profiles import MIN_CYCLES
from outlier_pipeline.rules.detectors.timeseries.sizes import (
    LengthField,
    check_duration_has_times,
    format_duration,
)

type _Record = dict[str, Any]
type _Arrays = Mapping[str, Any]

_STATISTICS = pl.Schema(
    dict.fromkeys(("origin", "interval", "center", "unit", "resolution"), pl.Float64)
    | dict.fromkeys(("level", "noise_scale"), pl.Float64)
    | {"is_logarithmic": pl.Boolean, "min_history_rows": pl.Int64}
    | dict.fromkeys(("time_zone", "note", "cause"), pl.String)
)
"""With the arrays of `_serialize_model`, this is the format of a lock."""


class Seasonal(Detector):
    """Flags points and short bursts that are far from the trend plus the seasonality."""

    names = ("seasonal",)
    tags = DetectorTags(
        row_context="ordered_group", outputs=frozenset({"bounds", "score", "expected"})
    )

    period: Annotated[tuple[LengthField, ...], LIST_COERCION, SCALAR_LIST_SCHEMA] | None = Field(
        None, description="Rows or a duration, or a list of them; [] for none. Default: inferred."
    )
    threshold: PositiveNumber = Field(
        4.5, description="Multiples of the local noise, which is calibrated to the series' tails."
    )

    def check_order_by(self, order_by: str | None) -> None:
        for period in self.period or ():
            check_duration_has_times("period", period, order_by)

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        return ["a higher threshold"]

    def list_periods(self, fit: Fit | None) -> list[list[int] | None]:
        if fit is None:
            return [None]
        by_group = fit.arrays or [{}] * fit.stats.height
        return [arrays["periods"].tolist() if arrays else None for arrays in by_group]

    def find_lock_conflict(self, fit: Fit, order_by: str | None) -> str | None:
        if order_by is None and any(len(arrays.get("periods", ())) for arrays in fit.arrays):
            return "its series is periodic, and without order_by a new row has no known phase"
        return None

    @np.errstate(over="ignore", invalid="ignore")
    def fit(self, sample: Sample) -> Fit:
        series = OrderedSeries(sample)
        for period in self.period or ():
            series.check_duration("period", period)
        column_type = None if series.time_column is None else series.time_column.column_type
        is_date = column_type is not None and column_type.kind == "date"
        time_zone = None if column_type is None else column_type.time_zone
        times = convert_to_local_time(series.times, time_zone)
        fits = [
            self._fit_series(series.values[extent], times[extent], is_date=is_date)
            for _, extent in series.iter_groups()
        ]
        stats = pl.DataFrame([record | {"time_zone": time_zone} for record, _ in fits], _STATISTICS)
        return Fit(stats, [arrays for _, arrays in fits])

    def _fit_series(
        self, values: Floats, times: Floats, *, is_date: bool
    ) -> tuple[_Record, _Arrays]:
        if len(values) < MIN_SERIES_ROWS:
            return {"cause": f"their series has fewer than {MIN_SERIES_ROWS} values"}, {}
        grid = infer_grid(times, self.period or (), is_date=is_date)
        ticks, periods = grid.compute_ticks(times), None
        if self.period is not None:
            converted = {grid.convert_period(period, ticks): period for period in self.period}
            for tick_count, period in converted.items():
                if tick_count < 2:
                    return {"cause": f"period {period} is shorter than two intervals"}, {}
                if min(ticks[-1] - ticks[0] + 1, 8 * len(ticks)) < MIN_CYCLES * tick_count:
                    cause = f"their series has fewer than {MIN_CYCLES} cycles of period {period}"
                    return {"cause": cause}, {}
            periods = sorted(converted)
        model = fit_model(values, ticks, periods, self.threshold)
        record, arrays = _serialize_model(model, grid)
        return record | {"note": _describe_periods(model, grid, is_date=is_date)}, arrays

    @np.errstate(over="ignore", invalid="ignore")
    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        series, parts = OrderedSeries(sample), []
        times, all_scores = series.times, np.empty(sample.row_count) if score_all else None
        all_bounds = np.empty((sample.row_count, 2)) if sample.needs_all_bounds else None
        if series.time_column is not None and series.time_column.column_type.time_zone:
            times = convert_to_local_time(times, fit.stats["time_zone"][0])
        for group, extent in series.iter_groups():
            model, grid = _deserialize_model(fit.stats.row(group, named=True), fit.arrays[group])
            values, ticks = series.values[extent], grid.compute_ticks(times[extent])
            history_mask = np.isfinite(values)
            if series.time_column is not None:
                history_mask &= ticks <= 0
            has_history = np.count_nonzero(history_mask) >= model.min_history_rows
            if series.time_column is None and not has_history:
                ticks += 1 - ticks[0]
            result = model.evaluate(values, ticks, self.threshold, has_history=bool(has_history))
            flagged = np.flatnonzero(result.flagged_mask)
            expected, radius = result.expected[flagged], self.threshold * result.scales[flagged]
            band = model.scaling.invert(np.array([expected - radius, expected + radius, expected]))
            parts.append((flagged + extent.start, *band, result.scores[flagged]))
            if all_scores is not None:
                all_scores[extent] = result.scores
            if all_bounds is not None:
                offsets = np.outer(result.scales, [-self.threshold, self.threshold])
                all_bounds[extent] = model.scaling.invert(result.expected[:, None] + offsets)
        flagged, lower, upper, expected, score = map(np.concatenate, zip(*parts, strict=True))
        return series.restore_detections(
            Detections(
                flagged,
                lower,
                upper,
                score,
                expected=expected,
                all_scores=all_scores,
                all_bounds=all_bounds,
            )
        )


def _describe_periods(model: SeasonalModel, grid: Grid, *, is_date: bool) -> str:
    periods = model.forecast.periods.tolist()
    if not periods:
        return "No seasonality."
    texts = [f"{period} intervals" for period in periods]
    if is_date:
        durations = (_format_period(period * grid.interval) for period in periods)
        texts = [f"{text} ({duration})" for text, duration in zip(texts, durations, strict=True)]
    return f"{'Period' if len(periods) == 1 else 'Periods'}: {format_list(texts)}."


def _format_period(microseconds: float) -> str:
    """A period of calendar months has no exact length, so it is given in whole days."""
    days = round(microseconds / MICROSECONDS_PER_DAY)
    return f"{days}d" if days > 28 else format_duration(microseconds)


def _serialize_model(model: SeasonalModel, grid: Grid) -> tuple[_Record, _Arrays]:
    scaling, forecast = model.scaling, model.forecast
    record = {
        "origin": grid.origin,
        "interval": grid.interval,
        "center": scaling.center,
        "unit": scaling.unit,
        "is_logarithmic": scaling.is_logarithmic,
        "resolution": scaling.resolution,
        "level": forecast.level,
        "noise_scale": forecast.noise_scale,
        "min_history_rows": model.min_history_rows,
    }
    arrays = {
        "periods": forecast.periods,
        "profiles": forecast.profiles,
        "horizons": forecast.horizons,
        "horizon_scales": forecast.horizon_scales,
    }
    return record, arrays


def _deserialize_model(record: _Record, arrays: _Arrays) -> tuple[SeasonalModel, Grid]:
    scaling = Scaling(
        record["center"], record["unit"], record["is_logarithmic"], record["resolution"]
    )
    forecast = Forecast(
        periods=arrays["periods"],
        profiles=arrays["profiles"],
        level=record["level"],
        noise_scale=record["noise_scale"],
        horizons=arrays["horizons"],
        horizon_scales=arrays["horizon_scales"],
    )
    model = SeasonalModel(scaling, forecast, record["min_history_rows"])
    return model, Grid(record["origin"], record["interval"])
