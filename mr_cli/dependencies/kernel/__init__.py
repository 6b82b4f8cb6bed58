"""Learning from Linux which files the job's processes use, by seccomp's user notification.

    worker ── seccomp.py ──► kernel ──► listener.py ──► a log in memory ──► events.py ──► worker

A filter stops each system call on a path until the *listener* has looked at that path. The
listener is the worker's parent. It must be another process, since the stopped thread may hold the
GIL, and an ancestor, since many systems let no other process read a caller's memory.
"""
