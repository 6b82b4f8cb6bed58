"""`mrun try`: the engine over a small sample, in this process, showing each step."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from tempfile import TemporaryDirectory
from types import GeneratorType
from typing import Any, NamedTuple

from mr_cli import config
from mr_cli.cli.console import Console, write
from mr_cli.engine.link import Link, Sample, Setup
from mr_cli.engine.mapper import checked, pairs_of
from mr_cli.engine.session import Session
from mr_cli.engine.shape import Shape
from mr_cli.errors import MrunError
from mr_cli.executors.base import Executor
from mr_cli.executors.inline import Inline
from mr_cli.job.loader import Job
from mr_cli.keys import label
from mr_cli.outputs.lines import key_and_value
from mr_cli.report import Report
from mr_cli.store.results import Delta, Table
from mr_cli.text import counted, printable

_SAMPLE = Sample(inputs=5, records=50)
_SHAPE = Shape(split_bytes=1 << 16)
_SHOWN_RECORDS = 5
_SHOWN_PAIRS = 5
_SHOWN_RESULTS = 10
_WIDTH = 78


def try_job(path: str, inputs: Sequence[str], debug: bool, flags: dict[str, Any]) -> None:
    console = _Quiet(config.resolve(path, flags))
    console.live = False
    if console.options.verbose:
        import logging

        logging.basicConfig(level=logging.INFO if console.options.verbose == 1 else logging.DEBUG)
    with TemporaryDirectory(prefix="mrun-") as scratch:
        setup = Setup(console, inputs, scratch, _SAMPLE, shape=_SHAPE)
        with closing(_Trial(flags, setup, path)) as trial:
            try:
                report = trial.run(path)
            except MrunError as error:
                _say(trial.tracer.lines)
                if debug:
                    _debug(error, console)
                raise
            link = trial.target(path)
            _say([*trial.tracer.lines, *_results(link.table(), report, trial.tracer.records)])
            if link.spec.settings.combines:
                link.executor.submit(_CombineCheck(trial.tracer.values, {}))
                if complaint := link.executor.wait()[1]:
                    console.warn(complaint)


class _Quiet(Console):
    def finished(self, report: Report, delta: Delta | None) -> None:
        pass


class _Trial(Session):
    def __init__(self, flags: dict[str, Any], setup: Setup, path: str) -> None:
        super().__init__(flags, setup)
        self.tracer = _Tracer()
        self._path = path

    def executor(self, link: Link) -> Executor:
        return Inline(self.tracer.attach if link.path == self._path else None)

    def side_table(self, link: Link) -> Table:
        """A sample of a side input would lack keys, so take its real results if there are any."""
        real = Link(link.path, link.name, link.options, link.setup._replace(scratch=None))
        with real.store.reading():
            return real.table() if real.store.state.output else super().side_table(link)


class _Tracer:
    """Stands between the engine and `map`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.records = 0
        self.values: defaultdict[Any, list[Any]] = defaultdict(list)

    def attach(self, job: Job) -> None:
        function = job.map

        def traced(subject: Any, record: Any) -> Iterator[Any]:
            self.records += 1
            line = (
                None if job.settings.after or job.settings.format == "path" else job.reader.line()
            )
            title = (
                f"{subject}:{line}" if line else label(subject) if job.settings.after else subject
            )
            lines = [title, f"  record  {_short(record)}"]
            emitted, ended = 0, False
            try:
                for pair in pairs_of(function(subject, record)):
                    key, value = checked(pair)
                    yield pair
                    emitted += 1
                    if emitted <= _SHOWN_PAIRS:
                        lines.append(f"  pair    {_short(key)} -> {_short(value)}")
                    if job.settings.combines:
                        self.values[key].append(copy.deepcopy(value))
                ended = True
            finally:
                if emitted > _SHOWN_PAIRS:
                    lines.append(f"          and {counted(emitted - _SHOWN_PAIRS, 'more pair')}")
                if self.records <= _SHOWN_RECORDS or not ended:
                    self.lines += lines if emitted or not ended else [*lines, "  no pairs"]

        job.map = traced


class _CombineCheck(NamedTuple):
    """Compares each key's answer from its plain values with its answer after regrouping."""

    values: dict[Any, list[Any]]
    modules: dict[str, str]

    def run(self, job: Job) -> str | None:
        for key, values in islice(self.values.items(), 2000):
            if complaint := self._check(job, key, values):
                return (
                    f"combine changes the answer for the key {label(key)}: {complaint}."
                    " It must be associative, and give a value of the kind that it gets."
                )
        return None

    @staticmethod
    def _check(job: Job, key: Any, values: list[Any]) -> str | None:
        def call(function: Callable[..., Any], some: list[Any]) -> Any:
            result = function(key, copy.deepcopy(some))
            return list(result) if isinstance(result, GeneratorType) else result

        def answer(parts: list[list[Any]]) -> Any:
            total = call(job.combine, [call(job.combine, part) for part in parts if part])
            return call(job.reduce, [total]) if job.reduce else total

        try:
            total = call(job.combine, values)
            answers = [call(job.reduce, [total]) if job.reduce else total]
            answers += [answer([values[:at], values[at:]]) for at in (1, len(values) // 2)]
        except Exception as error:
            return f"on its own output it raises {type(error).__name__}: {error}"
        with suppress(Exception):  # A `reduce` may count on getting just the total.
            answers += [call(job.reduce, values)] if job.reduce else []
        other = next((other for other in answers if not _alike(other, answers[0])), answers[0])
        return (
            None
            if other is answers[0]
            else f"{_short(answers[0])} one way, {_short(other)} another"
        )


def _alike(one: Any, other: Any) -> bool:
    """Equal but for the rounding of floats."""
    if isinstance(one, float) and isinstance(other, int | float):
        return math.isclose(one, other, abs_tol=1e-12) or (one != one and other != other)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_alike(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    from mr_cli.outputs.json_text import dumps

    return dumps(one, True) == dumps(other, True) or (one == other) is True


def _results(table: Table, report: Report, records: int) -> list[str]:
    sample = f"{counted(records, 'record')} of {counted(report.inputs, 'input')}"
    lines = ["", f"{counted(report.results, 'result')} from a sample of {sample}"]
    for line in islice(chain.from_iterable(table.lines()), _SHOWN_RESULTS):
        lines.append("  {} -> {}".format(*key_and_value(line)))
    if report.results > _SHOWN_RESULTS:
        lines.append(f"  and {report.results - _SHOWN_RESULTS:,} more")
    return lines + [f"counted {name}: {total:,}" for name, total in report.counters.items()]


def _short(value: object) -> str:
    return repr(value[:200] if isinstance(value, str | bytes) else value).replace("\n", " ")[:200]


def _say(lines: list[str]) -> None:
    """A long line goes on once, and is then cut."""
    cut = (line if len(line) <= 2 * _WIDTH else line[: 2 * _WIDTH - 3] + "..." for line in lines)
    write(f"{printable(line)}\n".encode() for line in cut)


def _debug(error: MrunError, console: Console) -> None:
    import pdb

    cause: BaseException = error
    while isinstance(cause, MrunError) and cause.__cause__:
        cause = cause.__cause__
    console.echo(f"error: {error}")
    pdb.post_mortem(cause.__traceback__)
    raise SystemExit(error.exit_status)
