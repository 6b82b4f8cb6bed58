"""Tells whether an exception from the job's code is the fault of a record, or of the machine."""

import errno

from mr_cli.base.errors import MrunError

_NO_ANSWER = {
    errno.ECONNABORTED,
    errno.ECONNREFUSED,
    errno.ECONNRESET,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.ENETUNREACH,
    errno.ETIMEDOUT,
}


def is_fatal(error: BaseException) -> bool:
    """Whether the machine or mrun has failed, so that skipping the record would hide the fault."""
    if isinstance(error, OSError):
        return _from_system_call(error) and not _from_network(error)
    return isinstance(error, MemoryError | MrunError | KeyboardInterrupt)


def _from_system_call(error: OSError) -> bool:
    """Libraries also raise `OSError` for bad data, as Pillow and gzip do, but with no number."""
    # Libraries in Rust, such as Polars, pass a call's number on only in the text.
    numbered = error.errno in errno.errorcode or "(os error " in str(error)
    return numbered or isinstance(error, FileNotFoundError | PermissionError)


def _from_network(error: OSError) -> bool:
    """A service that is down fails only the records that need it, which can be tried again."""
    from socket import gaierror
    from ssl import SSLError

    # These two have numbers of their own, which may equal those of the system.
    return error.errno in _NO_ANSWER or isinstance(error, gaierror | SSLError)
