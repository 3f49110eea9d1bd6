"""Readers and writers for each file format, database and dataframe library."""
