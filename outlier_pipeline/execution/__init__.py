"""Runs a spec in memory, in a stream or on Dask, and saves and loads locks."""
