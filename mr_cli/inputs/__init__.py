"""Finding inputs, and fetching their bytes."""
