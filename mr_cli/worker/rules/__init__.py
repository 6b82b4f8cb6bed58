"""Checking, on a small sample, that a job's results do not depend on how its work is divided."""
