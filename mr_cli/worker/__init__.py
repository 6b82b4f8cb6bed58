"""The code that runs in worker processes, which load the job and call it."""
