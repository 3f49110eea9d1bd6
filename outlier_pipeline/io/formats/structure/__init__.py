"""Finds the table inside a text file or a sheet, and classifies the records that are not data."""
