"""`mrun verify`: the engine over a scratch store, compared with what is published."""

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
from mr_cli.outputs.lines import key_and_value, key_text
from mr_cli.store.results import Delta

_SHOWN = 5
_LONGEST_VALUE = 100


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
            raise MrunError("\n".join([*failures, _cause(inspector, inspector.target(path))]))


def _cause(inspector: Inspector, target: Stage) -> str:
    reasons = inspector.reasons(target) or [
        reason for job in inspector.load(target).chain() for reason in inspector.repairs(job.stage)
    ]
    if reasons:
        return f"A run has work to do: {'; '.join(reasons)}."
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
    def value(line: bytes | None) -> str:
        text = key_and_value(line)[1] if line else "nothing"
        return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."

    key = key_text(old or new or b"")
    return f"the key {key} has {value(old)}, but a first run gives {value(new)}"
