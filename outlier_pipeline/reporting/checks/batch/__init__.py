"""Checks on a batch as a whole, computed from mergeable summaries during the rules' pass."""
