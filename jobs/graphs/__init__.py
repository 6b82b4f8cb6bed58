"""What the `graph_*.py` jobs are built from. Nothing in this package knows of mrun."""
