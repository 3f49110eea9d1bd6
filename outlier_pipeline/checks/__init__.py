"""The documented import path of `export`."""
