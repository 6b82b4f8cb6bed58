"""Writes a starter job for a folder of files, from what the readers find in them."""
