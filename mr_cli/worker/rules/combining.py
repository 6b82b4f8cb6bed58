"""The rules of `combine` and `unreduce`, tried on two values of one key."""

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from mr_cli.base.errors import UsageError
from mr_cli.job.loader import Job
from mr_cli.store.keys import Key, label, plain
from mr_cli.worker.reduce.totals import integers
from mr_cli.worker.rules.likeness import alike, cells_of, is_number, largest_fraction
from mr_cli.worker.rules.trying import NoAnswerError, applied, refusal, renamed, text_of, tried

_MOST_CELLS = 16  # A total with more may be a sketch.
_SKETCH_ERROR = 0.1  # The share by which a sketch's estimate may move when it is merged again.
_REPEATS = 6  # Of a call that shows a fault, to be sure that chance plays no part in it.

_SUMS = """\
def combine(key, pairs):  # Of (amount, 1) from map.
    return sum(amount for amount, _ in pairs), sum(n for _, n in pairs)

def reduce(key, totals):
    amount, n = totals[0]
    return {"count": n, "mean": amount / n}"""


class Combining:
    """This class calls functions. A subclass applies a table job's expressions."""

    sums = _SUMS  # How to carry a count and a mean through `combine`.

    def __init__(self, job: Job, key: Key) -> None:
        self.job, self.key = job, key

    def combined(self, values: list[Any]) -> Any:
        return applied(self.job, self.job.combine, self.key, values)

    def reduced(self, totals: list[Any]) -> Any:
        if not self.job.reduce:
            return self.seen(totals[0])
        return applied(self.job, self.job.reduce, self.key, list(map(self.seen, totals)))

    def seen(self, value: Any) -> Any:
        """The value as Python's objects."""
        return value

    def may_count_totals(self) -> bool:
        """Unless it may, `reduce` is left alone: it could pass a made-up total on to the world."""
        return "len" in getattr(getattr(self.job.reduce, "__code__", None), "co_names", ())

    def check(self, one: Any, other: Any) -> bool:
        """Raise if a rule is broken. Tell whether these values could have shown that."""
        values = [one, other, other]
        try:
            total = self.combined(values)
            first, second = self.combined([one]), self.combined([other])
        except NoAnswerError as error:
            return not error.is_free
        self._check_grouping(
            values, total, lambda: self.combined([total]), "that total combined again"
        )
        if alike(self.seen(first), self.seen(second)):
            second = total
        if alike(self.seen(first), self.seen(second)):
            return not cells_of(self.seen(first))  # Of such a value, no sample would show more.
        with suppress(NoAnswerError):
            self._check_associative(first, second)
            if self.job.settings.unreduces:
                self._check_unreduce(first, second)
            if self.may_count_totals():
                self._check_one_total(first, second)
        return True

    def _check_associative(self, first: Any, second: Any) -> None:
        # The second value is the commonest of the five, but not once its three copies are one.
        values = [first, first, second, second, second]
        total = self.combined(values)
        # A sketch is only roughly associative. Unlike an average, it grows if a value comes twice.
        if self._is_record(total, first, second) or self._is_average(first):
            self._check_grouping(
                values,
                total,
                lambda: self.combined([first, first, self.combined(values[2:])]),
                "the last three first",
            )

    def _check_grouping(
        self, values: list[Any], total: Any, regrouped: Callable[[], Any], how: str
    ) -> None:
        largest = largest_fraction(list(map(self.seen, values)))
        try:
            other = regrouped()
        except NoAnswerError as error:
            with suppress(NoAnswerError):
                self.combined(values)  # If this fails too now, the total is not to blame.
                if error.is_free and _fails(regrouped):
                    raise self._refusal(values, self.seen(total), how, f"raises {error}") from None
            return
        if alike(self.seen(total), self.seen(other), largest):
            return
        answers, is_record = [self.seen(total), self.seen(other)], self._is_record(total, other)
        try:
            answers = [self.reduced([total]), self.reduced([other])]
        except NoAnswerError:
            if not is_record:
                return
        if alike(answers[0], answers[1], largest):
            return
        if not is_record and alike(answers[0], answers[1], largest, _SKETCH_ERROR):
            return
        with suppress(NoAnswerError):
            repeats = ((self.combined(values), regrouped()) for _ in range(_REPEATS))
            before = cells_of([self.seen(total), self.seen(other)])
            if all(alike(before, cells_of(list(map(self.seen, again)))) for again in repeats):
                raise self._refusal(values, answers[0], how, text_of(answers[1]))

    def _check_unreduce(self, first: Any, second: Any) -> None:
        job, total = self.job, self.combined([first, second])
        if not (plain([self.key]) and all(map(integers, (first, second, total)))):
            return  # Then no run calls it.
        for gone, left in ((first, second), (second, first)):
            found = tried(job, job.unreduce, self.key, total, gone)
            if found != left and not alike(self.reduced([found]), self.reduced([left])):
                raise refusal(
                    job,
                    f"unreduce changes the answer for the key {label(self.key)}",
                    {
                        f"combine of {text_of([left])}": text_of(left),
                        f"combine of {text_of([first, second])}, less {text_of(gone)}": text_of(
                            found
                        ),
                    },
                    "It must undo combine, wherever the value stood. Remove it, since it only saves"
                    " time. For a sum, it is:",
                    "def unreduce(key, total, value):\n    return total - value",
                )

    def _check_one_total(self, first: Any, second: Any) -> None:
        """Raise if `reduce` is written for the values, as a count or a mean of its list is."""
        lists = [first, second], [self.combined([first, second])], [first], [second]
        answers = list(map(self.reduced, lists))
        largest = largest_fraction([self.seen(first), self.seen(second)])
        without, *others = map(cells_of, answers)
        if any(other.keys() != without.keys() for other in others):
            return
        for path, cell in without.items():
            total, one, two = (other[path] for other in others)
            if not all(map(is_number, (cell, total, one, two))) or alike(cell, total, largest):
                continue
            is_count = one == two == total  # Only the length of the list has changed the answer.
            is_mean = not alike(one, two) and alike(cell, (Decimal(one) + Decimal(two)) / 2)
            if is_count or is_mean:
                raise refusal(
                    self.job,
                    self._fault(lists[0]),
                    {"with combine": text_of(answers[1]), "without": text_of(answers[0])},
                    "After combine, reduce gets one total, and not the values. Remove combine, or"
                    " carry the count in the total:",
                    self.sums,
                )

    def _is_record(self, *totals: Any) -> bool:
        """Whether all have the same few cells, as a number or a tuple of numbers has."""
        first, *others = (cells_of(self.seen(total)).keys() for total in totals)
        return len(first) <= _MOST_CELLS and all(paths == first for paths in others)

    def _is_average(self, total: Any) -> bool:
        return alike(self.seen(total), self.seen(self.combined([total, total])))

    def _fault(self, values: list[Any]) -> str:
        shown = text_of(list(map(self.seen, values)))
        return f"combine changes the answer for the key {label(self.key)}, with the values {shown}"

    def _refusal(self, values: list[Any], answer: Any, how: str, other: str) -> UsageError:
        job, advice = self.job, "combine also gets its own totals, so it must be associative."
        ways: tuple[str, ...]
        whole = not (job.reduce or "reduce" in job.expressions) and renamed(
            job, "combine", "reduce"
        )
        if whole:
            ways = (
                f"{advice} Replace it by reduce, which gets all of a key's values at once:",
                whole,
                "Or, for quicker updates of a count or a mean, combine sums:",
            )
        else:
            ways = (
                f"{advice} Move its work into reduce. Or, for a count or a mean, combine sums:",
            )
        answers = {"in one step": text_of(answer), how: other}
        return refusal(job, self._fault(values), answers, *ways, self.sums)


def _fails(call: Callable[[], Any]) -> bool:
    with suppress(NoAnswerError):
        call()
        return False
    return True
