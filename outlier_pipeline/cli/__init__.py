"""The `run-pipeline` command line interface."""
