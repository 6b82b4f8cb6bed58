"""Finding out, for `mrun try`, whether `combine` changes a job's answers."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from types import GeneratorType
from typing import Any, NamedTuple

from mr_cli.base.text import brief
from mr_cli.job.loader import Job
from mr_cli.outputs.json_text import dumps
from mr_cli.store.keys import Key, label

_ASSOCIATIVE = "It must be associative, and return a value of the kind that it gets."
_ONE_TOTAL = "After combine, reduce gets a list of one total, not the values."


def check_combine(job: Job, sample: dict[Key, list[Any]]) -> str | None:
    """A warning about the first key at fault, if there is one."""
    for key, values in sample.items():
        try:
            complaint = next(_Key(job, key, values).complaints(), None)
        except Exception as error:
            complaint = f"regrouping raises {type(error).__name__}: {error}. {_ASSOCIATIVE}"
        if complaint:
            return f"combine changes the answer for the key {label(key)}: {complaint}"
    return None


class _Key(NamedTuple):
    job: Job
    key: Key
    values: list[Any]

    def complaints(self) -> Iterator[str]:
        values = self.values
        total = self._combined(values)
        answer = self._answer([total])
        for at in (1, len(values) // 2):
            totals = [self._combined(part) for part in (values[:at], values[at:]) if part]
            if not alike(answer, other := self._answer([self._combined(totals)])):
                yield f"{_brief(answer)} in one step, {_brief(other)} in two. {_ASSOCIATIVE}"
        if self.job.reduce and not self._picks_total(total, answer):
            # A `reduce` may rightly insist on one value, as `(total,) = values` does.
            with suppress(Exception):
                if not alike(answer, other := self._answer(values)):
                    yield f"{_brief(answer)} with it, {_brief(other)} without. {_ONE_TOTAL}"

    def _picks_total(self, total: Any, answer: Any) -> bool:
        """Whether `reduce` reads just one end of its list, which is right after `combine`."""
        for values in ([total, object()], [object(), total]):
            with suppress(Exception):
                if alike(answer, self._answer(values)):
                    return True
        return False

    def _combined(self, values: list[Any]) -> Any:
        return self._call(self.job.combine, values)

    def _answer(self, values: list[Any]) -> Any:
        return self._call(self.job.reduce, values) if self.job.reduce else values[0]

    def _call(self, function: Callable[[Any, list[Any]], Any], values: list[Any]) -> Any:
        result = function(self.key, copy.deepcopy(values))
        return list(result) if isinstance(result, GeneratorType) else result


def _brief(value: object) -> str:
    return brief(value, 80)


def alike(one: Any, other: Any) -> bool:
    """Equal but for the rounding of floats."""
    if is_dataclass(one) and type(one) is type(other) and hasattr(one, "__dict__"):
        one, other = vars(one), vars(other)
    if isinstance(one, float) and isinstance(other, int | float):
        return math.isclose(one, other, abs_tol=1e-12) or (one != one and other != other)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(alike(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(alike, one, other))
    return dumps(one, True) == dumps(other, True) or (one == other) is True
