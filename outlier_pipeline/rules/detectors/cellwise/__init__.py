"""The `cellwise` detector. Its arrays have the shape (columns, rows)."""
