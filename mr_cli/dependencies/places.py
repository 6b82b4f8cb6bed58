"""The places that hold no side files. The listener needs this, so it imports little."""

import os

LIBRARY = os.path.dirname(os.__file__)
OWN = os.path.dirname(os.path.dirname(__file__))
_INSTALLATION = (f"{LIBRARY}/", f"{LIBRARY}.zip", f"{OWN}/")
_LIBRARIES = [
    f"{top}/lib{bits}/" for top in ("", "/usr", "/usr/local") for bits in ("", "32", "64")
]
_SYSTEM = ("/etc/", "/run/", "/var/run/", *_LIBRARIES)


def installed(path: str) -> bool:
    """Whether the path belongs to Python, to mrun or to a package, and not to a job."""
    return path.startswith(_INSTALLATION) or "/site-packages/" in path or "/dist-packages/" in path


def volatile(path: str) -> bool:
    """Whether the path shows the state of the machine, and not data."""
    return path.startswith(("/proc/", "/sys/", "/dev/")) and not path.startswith("/dev/shm/")


def of_system(path: str) -> bool:
    """Whether it is among the settings and shared libraries that any program may open."""
    return path.startswith(_SYSTEM)
