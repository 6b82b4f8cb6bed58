"""The tables of real jobs, which are run with the kernel's help and without it."""
