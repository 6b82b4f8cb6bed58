"""The release of mrun."""

__version__ = "0.1.0"
