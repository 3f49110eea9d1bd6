"""The checks that decide whether a run may write its outputs."""
