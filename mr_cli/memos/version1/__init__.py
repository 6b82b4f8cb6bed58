"""Serving the answers that were stored in format version 1.

Their keys and notes are digests of what mrun computed at the time, so this is a frozen copy of that
computation, flaws included. Any change to what it computes makes users pay for answers again.
"""
