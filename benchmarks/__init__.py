"""Benchmarks. Each command explains itself with `--help`."""
