"""Table jobs: blocks that are Polars frames, and what makes, folds and reduces them."""
