"""The views of `mrun status` for people."""

import time
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from rich.console import Console
from rich.text import Text

from mr_cli.base.errors import FIRST_JOB
from mr_cli.base.text import counted, listed, size_text
from mr_cli.cli import tables
from mr_cli.cli.tables import plain
from mr_cli.engine.report import FIRST_RUN

_SHOWN_RUNS = 5
_SHOWN_DEPENDENCIES = 40
_COLOURS = {"current": "green", "stale": "yellow", "error": "red"}

Status = dict[str, Any]  # The object that `status --json` prints.
_Run = dict[str, Any]


def overview(statuses: list[Status], root: str) -> None:
    terminal = tables.terminal()
    if not statuses:
        return terminal.print(plain(f"There are no jobs in {root}. {FIRST_JOB}"))
    rows = [
        (
            one["job"],
            _state(one),
            one["results"] if one["runs"] else None,
            _last_run(one),
            "; ".join(reason.partition("\n")[0] for reason in _reasons(one)),
        )
        for one in statuses
    ]
    columns = tables.columns_of(("job", "state", "results", "last run", "why"), rows)
    terminal.print(tables.table(columns, terminal.width))


def details(one: Status) -> None:
    terminal = tables.terminal()
    terminal.print(plain(f"{one['job']} ({one['file']}):", "bold"), _state(one))
    for reason in _reasons(one):
        terminal.print(plain(f"  {reason}"), soft_wrap=True)
    for name, answers in one["answers"].items():
        terminal.print(plain(f"  memo {name}: {_answers(answers)}"), soft_wrap=True)
    if one["observer"] == "kernel":
        terminal.print("The kernel tells mrun which files the job reads.")
    elif one["observer"]:
        text = (
            f"The kernel cannot tell which files the job reads: {one['observer_reason']}. mrun"
            " goes by Python's own reads, the files that strings name, and DEPENDS."
        )
        terminal.print(plain(text), soft_wrap=True)
    if not (runs := one["runs"]):
        return
    results, store = (size_text(one["disk"][part]) for part in ("results", "store"))
    terminal.print(f"{counted(one['results'], 'result')}. On disk: {results}, and a {store} store.")
    if earlier := one["disk"]["earlier_work"]:
        terminal.print(f"{size_text(earlier)} of the store is earlier work, kept for reuse.")
    names = ("run", "mapped", "reduced", "changed", "seconds", "why")
    _section(terminal, names, map(_run_row, runs[-_SHOWN_RUNS:]))
    whole = (run for run in reversed(runs) if run["ok"])
    worked = next((run for run in whole if run["mapped"] or run["reduced"]), runs[-1])
    phases = [(phase, _seconds(seconds)) for phase, seconds in worked["phases"].items()]
    _section(terminal, ("last run with work", "seconds"), phases)
    _section(terminal, ("counter", "total"), one["counters"].items())
    memos = [(n, m["hits"], m["calls"], size_text(m["bytes"])) for n, m in one["memos"].items()]
    _section(terminal, ("memo", "hits", "calls", "size"), memos)
    dependencies = [tuple(row.values()) for row in one["dependencies"]]
    if more := dependencies[_SHOWN_DEPENDENCIES:]:
        dependencies[_SHOWN_DEPENDENCIES:] = [(f"and {len(more):,} more, which --json lists", None)]
    _section(terminal, ("depends on", "side"), dependencies)
    _section(terminal, ("largest keys", "values"), map(dict.values, one["largest_keys"]))
    slowest = [(split["input"], _seconds(split["seconds"])) for split in one["slowest_inputs"]]
    _section(terminal, ("slowest inputs", "seconds"), slowest)
    _section(terminal, ("skipped record", "reason"), map(dict.values, one["skipped"]))


def _answers(state: dict[str, Any]) -> str:
    text = f"{counted(state['standing'], 'answer')} standing"
    if state["at_stake"]:
        text += f", {state['at_stake']:,} at stake, since {listed(state['causes'])} changed"
        text += ". A run will stop and ask" if state["stops"] else ""
    if state["unchecked"]:
        text += f". {state['unchecked']:,} from mrun 0.2, each checked when it is asked for"
    return text + (f". {state['old']:,} old" if state["old"] else "")


def _section(terminal: Console, names: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    columns = tables.columns_of(names, rows)
    if columns:
        terminal.print()
        terminal.print(tables.table(columns, terminal.width))


def _run_row(run: _Run) -> tuple[Any, ...]:
    why = f"failed: {run['error'].splitlines()[0]}" if run["error"] else run["reason"]
    counts = (run[name] for name in ("mapped", "reduced", "changed"))
    return _when(run), *counts, _seconds(run["seconds"]), why


def _state(one: Status) -> Text:
    return plain(one["state"], _COLOURS.get(one["state"], ""))


def _reasons(one: Status) -> list[str]:
    reasons = [reason for reason in one["reasons"] if reason != FIRST_RUN]
    if (error := one["last_error"]) and error not in reasons:
        reasons.append(f"the last run failed\n{error}")
    return reasons


def _last_run(one: Status) -> Text:
    if one["runs"]:
        return _when(one["runs"][-1])
    return plain("" if one["state"] == "error" else "never")  # Its store may be closed to us.


def _when(run: _Run) -> Text:
    return plain(time.strftime("%Y-%m-%d %H:%M", time.localtime(run["started"])))


def _seconds(seconds: float) -> Decimal:
    """With all three places, so that a column of them lines up."""
    return Decimal(f"{seconds:.3f}")
