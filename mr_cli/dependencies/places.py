"""The places that hold no side files. The listener needs this, so it imports little."""

import os
import sys

LIBRARY = os.path.dirname(os.__file__)
OWN = os.path.dirname(os.path.dirname(__file__))
_INSTALLATION = (f"{LIBRARY}/", f"{OWN}/")
_PREFIXES = ("", "/usr", "/usr/local", sys.base_prefix)
_LIBRARIES = [f"{prefix}/lib{bits}/" for prefix in _PREFIXES for bits in ("", "32", "64")]
_SYSTEM = ("/etc/", "/run/", "/var/run/", "/usr/share/locale/", *_LIBRARIES)


def installed(path: str) -> bool:
    """Whether the path belongs to Python, to mrun or to a package, and not to a job."""
    return path.startswith(_INSTALLATION) or "/site-packages/" in path or "/dist-packages/" in path


def volatile(path: str) -> bool:
    """Whether the path shows the state of the machine, and not data."""
    return path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith("/dev/shm/")


def of_system(path: str) -> bool:
    """Whether it is among the settings and shared libraries that any program may open."""
    return path.startswith(_SYSTEM)
