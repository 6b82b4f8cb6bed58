"""Encoding, naming and publishing results."""
