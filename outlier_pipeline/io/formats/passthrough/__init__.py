"""Parquet and Arrow IPC through PyArrow, which represents types and metadata that Polars cannot."""
