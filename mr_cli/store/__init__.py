"""What a job keeps between runs: segments of packed data, and the catalog of them."""
