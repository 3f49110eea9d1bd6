"""A Matplotlib canvas that is fast and renders identically on every machine.

It uses neither pyplot nor a layout engine, and the browser renders the text.
"""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any, Literal
from unicodedata import east_asian_width

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from outlier_pipeline.core.column import ColumnType, Floats
from outlier_pipeline.core.formatting import escape_control_characters
from outlier_pipeline.reporting.renderers.html.axis_scale import AxisScale

# These colors are legible in the light and dark themes, and match the legend in report.css.
PASSED_COLOR = "#7d9cc4"
FLAGGED_COLOR = "#e4572e"
CHANGED_COLOR = "#12a182"
GAP_COLOR = "#d9a021"
SHIFT_COLOR = "#a05fd0"
FOREGROUND_COLOR = "#78828f"
AxisName = Literal["x", "y"]
AXIS_NAMES: tuple[AxisName, AxisName] = ("x", "y")
MAX_LABEL_WIDTH = 100
_WIDTH, _HEIGHT = 360, 176
_LABEL_FONT_SIZE, _LABEL_PADDING = 8, 14
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.facecolor": "none",
    "figure.facecolor": "none",
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    **dict.fromkeys(
        ("text.color", "axes.edgecolor", "xtick.color", "ytick.color"), FOREGROUND_COLOR
    ),
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's style, isolated from the caller's Matplotlib settings."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def get_bottom_margin(column_type: ColumnType) -> float:
    """Return the height below an x axis, in points. A time of day needs a second line."""
    return 30 if column_type.kind == "date" else 20


def compute_left_margin(names: Sequence[str]) -> float:
    """Return the width, in points, of a y axis labeled with `names`."""
    widths = (sum(_estimate_widths(escape_control_characters(name))) for name in names)
    max_width = max(widths, default=0)
    return min(max_width + _LABEL_PADDING, MAX_LABEL_WIDTH)


def _estimate_widths(text: str) -> Iterator[float]:
    """Yield each character's approximate width in points; the browser's font is unknown."""
    for character in text:
        is_wide = east_asian_width(character) in "WF" or character in "MWmw"
        yield _LABEL_FONT_SIZE * (1 if is_wide else 0.7 if character.isupper() else 0.6)


def _truncate_label(name: str, max_width: float) -> str:
    text = escape_control_characters(name)
    length = sum(width <= max_width for width in accumulate(_estimate_widths(text)))
    return text if length == len(text) else text[: length - 1].rstrip() + "…"


class Canvas:
    def __init__(self, left: float, bottom: float) -> None:
        """Create a figure with the `left` and `bottom` margins, in points."""
        self.figure = Figure(figsize=(_WIDTH / 72, _HEIGHT / 72))
        width, height = 1 - (left + 22) / _WIDTH, 1 - (bottom + 6) / _HEIGHT
        self.axes: Axes = self.figure.add_axes((left / _WIDTH, bottom / _HEIGHT, width, height))
        # With fixed positions, Matplotlib does not measure every label.
        self.axes.set_title("", y=1)
        self.axes.xaxis.set_label_coords(0, 0)
        self.axes.yaxis.set_label_coords(0, 0)

    def set_axis_scale(self, side: AxisName, scale: AxisScale) -> None:
        """Set the ticks and limits of axis `side`, and shade each overflow margin."""
        axes, (start, end) = self.axes, scale.limits
        axis, draw_span = (axes.xaxis, axes.axvspan) if side == "x" else (axes.yaxis, axes.axhspan)
        axis.set_ticks(*scale.compute_ticks(6 if side == "x" else 5))
        padding = 0.015 if side == "x" else 0.035
        for edge, limit in ((0, start - padding), (1, end + padding)):
            if abs(limit - edge) > 2 * padding:
                draw_span(edge, limit, color=FOREGROUND_COLOR, alpha=0.1, linewidth=0)
        axes.set(**{f"{side}lim": (start - padding, end + padding)})

    def set_axis_labels(self, side: AxisName, names: Sequence[str]) -> None:
        """Put `names` at coordinates 0, 1 and so on; from the top on the y axis."""
        axis = self.axes.xaxis if side == "x" else self.axes.yaxis
        x_width = (_WIDTH - MAX_LABEL_WIDTH - 40) / len(names)
        max_width = x_width if side == "x" else MAX_LABEL_WIDTH - _LABEL_PADDING
        labels = [_truncate_label(name, max_width) for name in names]
        axis.set_ticks(range(len(names)), labels, size=_LABEL_FONT_SIZE)
        limits = (-0.6, len(names) - 0.4)
        self.axes.set(**{f"{side}lim": limits if side == "x" else limits[::-1]})

    def draw_points(
        self, x: Floats, y: Floats | float, color: str, *, is_background: bool = False
    ) -> None:
        # Overlapping points are drawn once.
        points = np.column_stack(np.broadcast_arrays(x, y))
        points = points[~np.isnan(points).any(axis=1)]
        points = points[np.unique(np.round(points * 300), axis=0, return_index=True)[1]]
        size, alpha = (2.6, 0.5) if is_background else (4, 0.85)
        self.axes.plot(*points.T, "o", color=color, ms=size, mew=0, alpha=alpha)

    def to_data_url(self) -> str:
        """Return the SVG as a data URL. Inside an <img>, it cannot run scripts or make requests."""
        svg = io.StringIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(self.figure).print_svg(svg, metadata=metadata)  # type: ignore[no-untyped-call]
        text = svg.getvalue().replace("'DejaVu Sans'", "system-ui")
        return "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()
