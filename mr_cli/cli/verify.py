"""`mrun verify`: the engine over a scratch store, compared with what is published."""

from collections import Counter
from contextlib import closing
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

from mr_cli.base import config
from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.text import counted, listed
from mr_cli.cli.console import Unsummarized, write_json
from mr_cli.engine.inspector import Inspector, locate
from mr_cli.engine.publishing import results_publication
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup, Stage
from mr_cli.outputs.json_text import dumps
from mr_cli.outputs.lines import key_and_value, key_text, loads
from mr_cli.store.results import Delta, unabridged

_SHOWN = 5
_LONGEST_VALUE = 100
_REORDERED = "the same rows as in a first run, but in another order"


def verify(job: str, flags: dict[str, Any]) -> None:
    path, flags = locate(job, flags)
    console = Unsummarized(config.resolve(path, flags))
    if (name := console.options.name or "").endswith(".selected"):
        raise UsageError(f"{name} keeps no list of its inputs. Verify the whole job.")
    failures = []
    with (
        TemporaryDirectory(prefix="mrun-") as scratch,
        closing(console),
        closing(Session(flags, Setup(console, scratch=scratch))) as session,
        closing(Inspector(flags, Setup(console))) as inspector,
    ):
        session.run(path)
        for fresh in session.reports:
            kept = Stage(fresh.path, fresh.name, fresh.options, inspector.setup)
            inspector.open(kept)
            found = _differences(fresh, kept)
            report = session.reports[fresh]
            if console.options.json:
                write_json({**report, "ok": not found, "differences": found})
            if found:
                failures += [f"{fresh.name} differs from a first run:", *(f"  {d}" for d in found)]
            else:
                console.note(f"{fresh.name}: {counted(report.results, 'result')} as in a first run")
        if failures:
            reordered = any(line.endswith(_REORDERED) for line in failures)
            cause = _cause(inspector, inspector.target(path), reordered)
            raise MrunError("\n".join([*failures, cause]))


def _cause(inspector: Inspector, target: Stage, reordered: bool) -> str:
    reasons = inspector.reasons(target) or [
        reason for job in inspector.load(target).chain() for reason in inspector.repairs(job.stage)
    ]
    if reasons:
        return f"A run has work to do: {'; '.join(reasons)}."
    if reordered:
        return (
            "Polars and DuckDB keep no order in unique, group_by, join or among ties. End"
            " reduce_table with a sort that leaves no ties, or give those maintain_order."
        )
    return (
        "A run would change nothing, so the job depends on something that mrun cannot see,"
        " such as the network or state kept between calls. --full starts over."
    )


def _differences(fresh: Stage, kept: Stage) -> list[str]:
    found = []
    if kept.store.state.output:
        changes = Delta(fresh.results(), kept.results()).changes()
        found += [_describe(old, new) for old, new in islice(changes, _SHOWN)]
        if more := sum(1 for _ in changes):
            found.append(f"and {counted(more, 'more key')}")
    elif fresh.store.state.output == "none":
        found.append("it has not been run")
    if wrong := results_publication(fresh, fresh.store.state).survey():
        found.append(f"wrong, missing or left over: {listed(wrong)}")
    return found


def _describe(old: bytes | None, new: bytes | None) -> str:
    key = key_text(old or new or b"")
    full = [line and unabridged(line) for line in (old, new)]
    was, now = (key_and_value(line)[1] if line else "nothing" for line in full)
    if old and new and full[0] != old and full[1] != new:  # Both are parts.
        return f"the key {key} {_how_parts_differ(loads(was), loads(now))}"
    return f"the key {key} has {_cut(was)}, but a first run gives {_cut(now)}"


def _how_parts_differ(old: Any, new: Any) -> str:
    was, now = (
        [dumps(row, True).decode() for rows in tables for row in rows]
        for tables in (side.values() if isinstance(side, dict) else [side] for side in (old, new))
    )
    if was == now:
        return "has the same rows as in a first run, but with other types or in other tables"
    lost, gained = Counter(was) - Counter(now), Counter(now) - Counter(was)
    if not (lost or gained):
        return f"has {_REORDERED}"
    one, other = (_cut(next(iter(rows), "no such row")) for rows in (lost, gained))
    return f"has {one}, but a first run gives {other}"


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."
