"""What the `graph_*.py` jobs are built from."""

from .extra import require

require()
