"""The Python API: pipelines, results, spec comparison and spec generation."""
