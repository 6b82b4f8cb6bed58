"""Keeping results current: the engine in a loop, woken by file events."""
