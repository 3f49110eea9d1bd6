from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Mask
from outlier_pipeline.core.formatting import format_number
from outlier_pipeline.core.options import PositiveNumber
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.timeseries import shifts
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries, find_infinite_rows
from outlier_pipeline.rules.detectors.timeseries.scaling import Scaling, list_scalings
from outlier_pipeline.rules.detectors.timeseries.sizes import WindowField, check_duration_has_times

_MIN_ROWS = 2 * shifts.MIN_LEVEL_ROWS
_SHORT_SERIES_CAUSE = f"their series has fewer than {_MIN_ROWS} values, too few for two levels"


class LevelShift(Detector):
    """Flags the first row of each new, lasting level."""

    names = ("level_shift",)
    tags = DetectorTags(row_context="ordered_group", is_report_only=True)

    window: WindowField | None = Field(
        None, description="The rows, or the duration, compared on each side. Default: inferred."
    )
    threshold: PositiveNumber | None = Field(
        None, description="The step in standard errors. Default: calibrated to the row count."
    )

    def check_order_by(self, order_by: str | None) -> None:
        check_duration_has_times("window", self.window, order_by)

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        return ["a higher threshold"]

    def find_unsupported_rows(self, sample: Sample) -> dict[str, Mask]:
        return find_infinite_rows(sample)

    def _get_window_rows(self, series: OrderedSeries, group: int) -> int:
        row_count = int(series.sizes[group])
        if self.window is None:
            return shifts.infer_window(row_count)
        interval = series.median_intervals[group] if self.window.is_duration else 1
        window_rows = round(self.window.size / interval) if interval else row_count
        return max(min(window_rows, row_count), shifts.MIN_LEVEL_ROWS)

    @np.errstate(over="ignore")
    def fit(self, sample: Sample) -> Fit:
        """Fit the window and the noise. The levels always come from the evaluated rows."""
        series, records = OrderedSeries(sample), []
        series.check_duration("window", self.window)
        for group, extent in series.iter_groups():
            values, window = series.values[extent], self._get_window_rows(series, group)
            scaling = list_scalings(values)[0]
            scaled = scaling.transform_clipped(values)
            noise = shifts.estimate_noise(scaled, window, float(scaling.get_min_scale(scaled)))
            records.append(
                {
                    "window": window,
                    "center": scaling.center,
                    "unit": scaling.unit,
                    "innovation_scale": noise.innovation_scale,
                    "autocorrelation": noise.autocorrelation,
                    "inflation": float(noise.inflation),
                }
            )
        return Fit(pl.DataFrame(records))

    @np.errstate(over="ignore")
    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        series, flagged, scores, notes = OrderedSeries(sample), [], [], []
        for group, extent in series.iter_groups():
            stats, values = fit.stats.row(group, named=True), series.values[extent]
            scaling = Scaling(stats["center"], stats["unit"], is_logarithmic=False, resolution=0)
            noise = shifts.Noise(
                stats["innovation_scale"], stats["autocorrelation"], stats["inflation"]
            )
            threshold = self.threshold or shifts.calibrate_threshold(len(values))
            scaled = scaling.transform_clipped(values)
            for shift in shifts.find_shifts(scaled, stats["window"], noise, threshold):
                before, after = (format_number(item) for item in shift.compute_levels(values))
                flagged.append(extent.start + shift.index)
                scores.append(shift.score)
                notes.append(f"level {before} to {after}")
        detections = Detections(
            np.array(flagged, dtype=np.intp),
            score=np.array(scores, dtype=np.float64),
            note=pl.Series(notes, dtype=pl.String),
        )
        is_short = series.restore_order((series.sizes < _MIN_ROWS).repeat(series.sizes))
        unjudged = {_SHORT_SERIES_CAUSE: np.flatnonzero(is_short)} if is_short.any() else {}
        return replace(series.restore_detections(detections), unjudged_rows=unjudged)
