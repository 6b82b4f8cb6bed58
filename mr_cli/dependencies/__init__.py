"""What a job depends on. Workers note it, and the coordinator checks it on each run."""
