"""Delimited text: a reader that validates every record, and a byte-preserving rewriter."""
