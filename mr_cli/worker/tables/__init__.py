"""Frames as blocks, and expressions on them: what the map and reduce of a table job share."""
