"""The libraries of the `graph` extra, or how to install them."""

from importlib.util import find_spec

from mr_cli import MrunError

# Most are slow to import, so that is left to the pairs that need them.
LIBRARIES = "pygraphviz", "javaobj", "networkx", "numpy", "scipy"


def require() -> None:
    if missing := [name for name in LIBRARIES if not find_spec(name)]:
        raise MrunError(
            f"Comparing graphs needs mrun's `graph` extra, and {missing[0]} is missing. Run"
            " `pip install '.[graph]'` in mrun's folder, or"
            " `pip install pygraphviz javaobj-py3 networkx numpy scipy`."
        )
