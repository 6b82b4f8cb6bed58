"""Loading, checking, observing and fingerprinting a job, in the process that calls it."""
