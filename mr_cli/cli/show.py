"""`mrun show`: results, and what lies behind one of them."""

import sys
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple

from mr_cli.base import config
from mr_cli.base.errors import MrunError, UsageError
from mr_cli.cli.console import Console, write
from mr_cli.cli.origins import origins
from mr_cli.cli.ranking import Ranking, rank
from mr_cli.cli.typed_keys import result_of, unknown_key
from mr_cli.engine.inspector import Inspector, locate, repeatable
from mr_cli.engine.stage import Setup, Stage
from mr_cli.outputs.parts import part_tables
from mr_cli.store.results import Snapshot, unabridged

if TYPE_CHECKING:
    from mr_cli.cli.show_screen import Screen


class ShowOptions(NamedTuple):
    key: str | None
    top: int | None
    by: str | None
    mapped: bool
    raw: bool

    def check(self) -> None:
        if self.mapped and self.raw:
            raise UsageError("give --mapped or --raw, not both")
        if (self.mapped or self.raw) and self.key is None:
            raise UsageError("--mapped and --raw need a KEY")
        if self.by and not self.top:
            raise UsageError("--by goes with --top N")
        if self.top and self.key is not None:
            raise UsageError("give a KEY or --top, not both")


class Pipe:
    """Every view as JSON Lines. `Screen` draws the same views for a terminal."""

    def results(self, snapshot: Snapshot) -> None:
        write(snapshot.texts())

    def ranking(self, snapshot: Snapshot, ranking: Ranking) -> None:
        write(ranking.lines)

    def result(self, snapshot: Snapshot, key: Any, line: bytes) -> None:
        write([unabridged(line)])

    origins = staticmethod(write)


def show(job: str, view: ShowOptions, flags: dict[str, Any]) -> None:
    view.check()
    path, flags = locate(job, flags)
    console = Console(config.resolve(path, flags), bars=False)
    with closing(Inspector(flags, Setup(console))) as inspector:
        stage = inspector.target(path)
        snapshot = inspector.results(stage)
        output = _output(stage)
        if view.top:
            output.ranking(snapshot, rank(snapshot, view.top, view.by))
        elif view.key is None:
            output.results(snapshot)
        elif view.mapped or view.raw:
            output.origins(origins(inspector, stage, view.key, view.raw))
        elif result := result_of(snapshot, view.key):
            output.result(snapshot, *result)
        else:
            raise unknown_key(snapshot, view.key)
        _warn_if_stale(inspector, stage, console)


def _output(stage: Stage) -> "Pipe | Screen":
    if stage.options.json or not sys.stdout.isatty():
        return Pipe()
    from mr_cli.cli.show_screen import Screen

    results = stage.results()
    if results.parts and any(names := list(part_tables(results))):
        return Screen(dict.fromkeys(names, tuple(results.key_columns or ())))
    return Screen(results.key_columns)


def _warn_if_stale(inspector: Inspector, stage: Stage, console: Console) -> None:
    try:
        if repeatable(stage) and (reasons := inspector.reasons(stage)):
            console.warn(f"these results are out of date: {'; '.join(reasons)}")
    except MrunError as error:
        console.warn(f"these results may be out of date: {error}")
