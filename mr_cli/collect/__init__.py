"""`mrun collect`, which turns rotating logs into inputs that last.

A *log* is a live file with its rotations. Each of those files is a *source*, and each source has
one *copy*, which holds the source's first bytes and only ever grows. To *take* a source is
to add its new lines to its copy. A *stray* is a rotation whose name does not show that it is one.
"""
