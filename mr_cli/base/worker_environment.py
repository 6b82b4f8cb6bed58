"""What every process that calls a job starts with. This module imports nothing."""

REQUESTS, REPLIES, LIFELINE = 3, 4, 5  # The descriptors of a worker's pipes.

# These override the caller's, so that results depend on neither the shell nor the machine. BLAS
# cuts a sum into a part for each thread, so the number of threads decides how it is rounded.
# Polars does the same.
ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "BLIS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}

# Give this as `dir_fd` with an absolute path, and the call is not stopped for the listener. The
# kernel ignores the descriptor of such a call, but the filter can see it.
UNOBSERVED = 0x6D72756E
