"""What the `graph_*.py` jobs are built from."""
