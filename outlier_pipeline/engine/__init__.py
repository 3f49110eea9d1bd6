"""Runs a spec's rules on a narrow table. It reads no file and writes none."""
