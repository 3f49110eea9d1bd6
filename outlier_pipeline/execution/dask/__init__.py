"""Runs a spec on a Dask cluster. Dask schedules and retries; the engine does the work."""
