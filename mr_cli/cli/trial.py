"""`mrun try`: the engine over a small sample, in this process, showing each step."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from mr_cli.base import config
from mr_cli.base.errors import MrunError
from mr_cli.base.text import counted, printable
from mr_cli.cli.console import Console, Unsummarized, write
from mr_cli.cli.tracer import RECORD, Row, Tracer
from mr_cli.engine.report import Report
from mr_cli.engine.session import Session
from mr_cli.engine.stage import LoadedJob, Sample, Setup, Stage
from mr_cli.executors.base import Executor
from mr_cli.executors.inline import Inline
from mr_cli.job.loader import Job
from mr_cli.outputs.lines import key_and_value
from mr_cli.outputs.parts import part_tables
from mr_cli.protocol.shape import Shape
from mr_cli.store.parts import decoded
from mr_cli.store.results import Snapshot

_SAMPLE = Sample(inputs=10, records=50)
_SHAPE = Shape(split_bytes=1 << 16)  # Only a file's first split is read.
_SHOWN_RESULTS = 10
_RECORD_LINES = 4
_PIPE_WIDTH = 1000


def try_job(path: str, inputs: Sequence[str], debug: bool, flags: dict[str, Any]) -> None:
    console = Unsummarized(config.resolve(path, flags)._replace(json=False), bars=False)
    with TemporaryDirectory(prefix="mrun-") as scratch:
        setup = Setup(console, inputs, scratch, _SAMPLE, shape=_SHAPE)
        with closing(_Trial(flags, setup, path)) as trial:
            try:
                report = trial.run(path)
            except MrunError as error:
                _print(trial.tracer.rows)
                if debug:
                    _debug(error, console)
                raise
            stage = trial.target(path)
            _print(
                [*trial.tracer.rows, *_result_rows(stage.results(), report, trial.tracer.records)]
            )


class _Trial(Session):
    def __init__(self, flags: dict[str, Any], setup: Setup, path: str) -> None:
        super().__init__(flags, setup)
        self.tracer = Tracer()
        self._path = path

    def executor(self, stage: Stage) -> Executor:
        return Inline(self._attach if stage.path == self._path else None)

    def _attach(self, job: Job) -> None:
        if job.settings.tables:
            from mr_cli.cli.table_tracer import TableTracer

            self.tracer = TableTracer()
        self.tracer.attach(job)

    def side_results(self, job: LoadedJob) -> Snapshot:
        """A sample of a side input would lack keys, so take its real results if there are any."""
        stage = job.stage
        real = Stage(stage.path, stage.name, stage.options, stage.setup._replace(scratch=None))
        with real.store.reading():
            if real.store.state.output:
                return real.results()
        if not stage.store.exists():
            self.setup.listener.note(f"{stage.name} has never run, so all of it is computed first")
        return super().side_results(job)


def _result_rows(snapshot: Snapshot, report: Report, records: int) -> Iterator[Row]:
    sample = f"{counted(records, 'record')} of {counted(report.inputs, 'input')}"
    yield "", ""
    yield "", f"{counted(report.results, 'result')} from a sample of {sample}"
    for table in part_tables(snapshot).values() if snapshot.parts else ():
        rows = sum(entry.rows for _, entry in table.entries)
        yield "", f"{table.title}: {counted(rows, 'row')}"
        yield "  columns ", ", ".join(f"{name}: {kind}" for name, kind in decoded(table.schema))
        for line in islice(chain.from_iterable(table.row_lines()), _SHOWN_RESULTS):
            yield "  ", " -> ".join(key_and_value(line))
    for line in islice(
        chain.from_iterable(snapshot.lines()), _SHOWN_RESULTS * (not snapshot.parts)
    ):
        yield "  ", " -> ".join(key_and_value(line))
    if report.results > _SHOWN_RESULTS and not snapshot.parts:
        yield "  ", f"and {report.results - _SHOWN_RESULTS:,} more"
    for name, total in report.counters.items():
        yield "", f"counted {name}: {total:,}"


def _print(rows: Iterable[Row]) -> None:
    """A row is cut at the edge of the terminal, but a record may fold to show its fields."""
    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else _PIPE_WIDTH
    for label, text in rows:
        room = max(width - len(label), 20)
        most = room * (_RECORD_LINES if terminal and label == RECORD else 1)
        text = printable(text[: most + 1])
        text = text if len(text) <= most else text[: most - 1] + "…"
        parts = textwrap.wrap(text, room, break_on_hyphens=False) if len(text) > room else [text]
        folded = f"\n{' ' * len(label)}".join(parts)
        write([f"{label}{folded}\n".encode()])


def _debug(error: MrunError, console: Console) -> NoReturn:
    import pdb

    cause: BaseException = error
    while isinstance(cause, MrunError) and cause.__cause__:
        cause = cause.__cause__
    if isinstance(cause, MrunError):  # No code of the job raised, so there is nowhere to stop.
        raise error
    console.echo(f"error: {error}")
    pdb.post_mortem(cause.__traceback__)
    raise SystemExit(error.exit_status)
