"""Benchmarks of the `mrun` command. Run `python -m benchmarks --help`."""
