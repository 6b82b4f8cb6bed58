"""The tables of test_real_jobs.py."""
