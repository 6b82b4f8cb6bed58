"""Loading, checking, fingerprinting and calling a job."""
