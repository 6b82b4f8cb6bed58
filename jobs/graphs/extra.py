"""The libraries of the `graph` extra, or how to install them."""

try:
    import pygraphviz
    from javaobj.v2.main import loads as load_java
except ModuleNotFoundError as error:
    raise ImportError(
        f"Comparing graphs needs mrun's `graph` extra, and {error.name} is missing. Run"
        " `pip install '.[graph]'` in mrun's folder, or `pip install pygraphviz javaobj-py3`."
    ) from None

__all__ = ["load_java", "pygraphviz"]
