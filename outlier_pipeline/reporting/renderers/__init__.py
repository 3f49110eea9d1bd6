"""Renders a run summary for the terminal, Markdown, HTML and CI systems."""
