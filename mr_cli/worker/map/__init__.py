"""The map phase: from the splits of a batch to its leaves and nodes."""
