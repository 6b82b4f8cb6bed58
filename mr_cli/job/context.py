"""The functions that a job may call, and the state behind them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from mr_cli.base.errors import UsageError
from mr_cli.dependencies.calls import map_call, memo_call
from mr_cli.protocol.job import JobRef

if TYPE_CHECKING:
    from mr_cli.outputs.results import TableResults

T = TypeVar("T")


class SideInputMissing(BaseException):
    """Ends the loading of a job until the coordinator has run another. Jobs must not catch it."""


class Context:
    def __init__(self, ref: JobRef) -> None:
        self.ref = ref
        self.loading = True
        self.parameters: dict[str, object] = {}
        self.side_inputs: dict[str, TableResults] = {}
        # None inside `combine` and `unreduce`, and where each call has counters of its own.
        self.counters: dict[str, int] | None = {}
        # Hears each request for a parameter or a side input, by its kind and name.
        self.on_request: Callable[[str, str], None] = lambda kind, name: None

    def side_input(self, job: str) -> "TableResults":
        if job not in self.side_inputs:
            if not self.loading:
                raise UsageError(f"call results({job!r}) at the job's top level")
            if job not in self.ref.side_inputs:
                raise SideInputMissing(job)
            from mr_cli.outputs.results import TableResults

            self.side_inputs[job] = TableResults(self.ref.side_inputs[job])
        self.on_request("results", job)
        return self.side_inputs[job]


# None when a job is imported like any module, as by a unit test.
current: Context | None = None


@contextmanager
def importing(module: str) -> Iterator[None]:
    """An earlier job that is imported for its classes has its own parameters and side inputs."""
    global current
    outer = current
    if outer and (ref := dict(outer.ref.earlier).get(module)):
        current = Context(ref)
    try:
        yield
    finally:
        current = outer


def param(name: str, default: T) -> T:
    """A value from `--set` or the configuration, in the type of `default`.

    Call it at a job's top level.
    """
    if current is None:
        return default
    if not current.loading and name not in current.parameters:
        raise UsageError(f"call param({name!r}, ...) at the job's top level")
    value = default
    if name in current.ref.parameters:
        given = current.ref.parameters[name]
        try:
            value = _like(default, given)
        except (TypeError, ValueError, ArithmeticError):
            kind = type(default).__name__
            raise UsageError(f"the parameter {name} takes a {kind} value, not {given!r}") from None
    current.parameters[name] = value
    current.on_request("parameter", name)
    return value


def count(name: str, n: int = 1) -> None:
    """Add `n` to a counter, from `map` or `reduce`."""
    if current is None:
        return
    counters = memo.counts if (memo := memo_call.get()) else current.counters
    if counters is None:
        if (call := map_call.get()) is None:
            raise UsageError(
                "count() works in map and reduce: how often combine is called varies."
                " With CONCURRENCY, map's own threads can count only in a ThreadPoolExecutor"
            )
        counters = call.counters
    if name not in counters:
        counters.setdefault(name, 0)
    counters[name] += n  # No call lies between the read and the write, so no other thread can.


def _like(default: Any, given: Any) -> Any:
    from mr_cli.base.config import parse_switch

    kind = type(default)
    if default is None or type(given) is kind:
        return given
    if kind is bool:
        return parse_switch(given)
    if kind in (list, tuple, set, frozenset, dict):
        if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
            import json

            return kind(json.loads(given))
        if isinstance(given, str):
            given = [part.strip() for part in given.split(",") if part.strip()]
        return kind(_like(next(iter(default), None), part) for part in given)
    return getattr(kind, "fromisoformat", kind)(str(given))
