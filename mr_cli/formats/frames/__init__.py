"""A split's records as a Polars frame, for table jobs."""
