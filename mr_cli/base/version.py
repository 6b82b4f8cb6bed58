"""The release of mrun."""

__version__ = "0.3.0"
