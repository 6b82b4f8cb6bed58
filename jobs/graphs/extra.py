"""Names the packages of the `graph` extra, once one of its libraries is missed."""

from collections.abc import Iterator
from contextlib import contextmanager

from mr_cli import MrunError


@contextmanager
def needed() -> Iterator[None]:
    """Seeking the libraries in advance would make every run check whether their files changed."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MrunError(
            f"Comparing graphs needs mrun's `graph` extra, and {error.name} is missing. The extra"
            " has the packages pygraphviz, javaobj-py3, networkx, numpy and scipy."
        ) from error
