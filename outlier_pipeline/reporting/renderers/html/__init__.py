"""The HTML report of a run, and the fragment that a notebook shows."""

from outlier_pipeline.reporting.renderers.html.collector import ReportCollector
from outlier_pipeline.reporting.renderers.html.page import render_notebook, render_report

__all__ = ["ReportCollector", "render_notebook", "render_report"]
