"""Incremental, crash-safe MapReduce over a folder of files."""
