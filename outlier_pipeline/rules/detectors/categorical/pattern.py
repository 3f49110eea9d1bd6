import numpy as np
import polars as pl
from pydantic import Field, field_validator

from outlier_pipeline.core.errors import InvalidValueError
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags


class Pattern(Detector):
    """Flags values whose whole text does not match `regex`.

    Matching takes linear time, so look-around and backreferences are not supported.
    """

    names = ("pattern",)
    tags = DetectorTags(
        kinds=("text",),
        text_view="untrimmed",
        category="constraint",
        requires_fit=False,
        accepts_unfiltered_rows=True,
    )

    regex: str = Field(min_length=1, description="A regular expression, in single quotes.")

    @field_validator("regex")
    @classmethod
    def _check_regex(cls, regex: str) -> str:
        try:
            for candidate in (regex, _anchor_regex(regex)):
                pl.Series([""]).str.contains(candidate)
        except pl.exceptions.PolarsError as error:
            lines = [line for line in str(error).splitlines() if line.startswith("error: ")]
            cause = lines[-1].removeprefix("error: ") if lines else "it cannot be compiled"
            raise InvalidValueError(f"not a supported regular expression: {cause}") from None
        return regex

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        matches = (
            sample.columns[0].to_text().cast(pl.String).str.contains(_anchor_regex(self.regex))
        )
        return Detections((~matches).arg_true().to_numpy().astype(np.intp))


def _anchor_regex(regex: str) -> str:
    return rf"\A(?:{regex})\z"
