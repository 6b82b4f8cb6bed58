"""`mrun status`: whether jobs are current, and how their runs went."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from heapq import nlargest
from itertools import groupby
from operator import itemgetter
from typing import Any

from mr_cli.base import config
from mr_cli.base.errors import DamagedError, MrunError, UsageError
from mr_cli.cli.check import alarm, parse_age
from mr_cli.cli.console import write_json
from mr_cli.dependencies.compare import describe
from mr_cli.dependencies.look import is_absent
from mr_cli.engine import skips
from mr_cli.engine.discovery import jobs_in
from mr_cli.engine.inspector import Inspector, locate, repeatable
from mr_cli.engine.report import FIRST_RUN, Listener
from mr_cli.engine.stage import Setup, Stage
from mr_cli.memos.usage import size
from mr_cli.protocol.job import JobSpec
from mr_cli.store import trust
from mr_cli.store.health import Health, health
from mr_cli.store.records import total_counters

_MOST_LISTED = 5

Status = dict[str, Any]  # The object that --json prints.


def status(job: str | None, check: bool, max_age: str | None, flags: dict[str, Any]) -> None:
    seconds = None if max_age is None else parse_age(max_age)
    check = check or seconds is not None
    located = [locate(job, flags)] if job else _all_jobs(flags)
    options = config.resolve(*located[0]) if job else config.resolve(None, flags)
    statuses = {one["job"]: one for one in _statuses(located)}
    ordered = [statuses[name] for name in sorted(statuses)]
    if options.json or not (check and options.quiet):
        _show(ordered, bool(job), options)
    if check:
        if not ordered:
            raise MrunError(f"there are no jobs to check in {options.root}")
        # Nothing repeats a selection, or the run of a job that is gone.
        watched = (one for one in ordered if job or one["state"] != "unchecked")
        if alarms := [f"{one['job']}: {why}" for one in watched if (why := alarm(one, seconds))]:
            raise MrunError("\n".join(alarms))


def _show(ordered: list[Status], in_detail: bool, options: config.Options) -> None:
    if options.json:
        for one in ordered:
            write_json(one)
        return
    from mr_cli.cli import status_screen

    if in_detail:
        status_screen.details(ordered[0])
    else:
        status_screen.overview(ordered, options.root)


def _all_jobs(flags: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The files in `jobs/` that define `map`, and whatever else has a store."""
    options = config.resolve(None, flags)
    jobs = {config.job_stem(path): path for path in jobs_in(options.root)}
    located = [(path, flags) for path in jobs.values()]
    for name in options.layout.jobs():
        if name not in jobs and trust.exists(options.layout.store(name).catalog):
            with suppress(UsageError, DamagedError):  # Its store does not say which job it is of.
                located.append(locate(name, flags))
    return located


def _statuses(located: list[tuple[str, dict[str, Any]]]) -> Iterator[Status]:
    """Jobs share an inspector where they can, so that one which many read is loaded once."""
    for flags, places in groupby(located, itemgetter(1)):
        with closing(Inspector(flags, Setup(Listener()))) as inspector:
            for path, _ in places:
                yield _status(inspector, path)
                inspector.end_workers()


def _status(inspector: Inspector, path: str) -> Status:
    stage = inspector.target(path)
    known = Health()
    try:
        _open(inspector, stage)
        known = health(stage.store.paths)
        state, reasons = _judged(inspector, stage)
    except MrunError as error:
        state, reasons = "error", [str(error)]
    head = {
        "job": stage.name,
        "file": stage.title,
        "state": state,
        "current": state == "current",
    }
    last = {"last_success": known.succeeded, "last_error": known.error}
    job = inspector.jobs.get(stage)
    spec = job.spec if job else None
    stored = _stored(stage) | _dependencies(stage, spec)
    for name, memo in spec.memos.items() if spec else ():
        unused = {"hits": 0, "calls": 0, "bytes": size(stage.memos, name)}
        stored["memos"][name] = unused | stored["memos"].get(name, {})
        stored["answers"][name] = memo._asdict() if memo else {}
    return {**head, "reasons": reasons, **last, **stored}


def _open(inspector: Inspector, stage: Stage) -> None:
    try:
        inspector.open(stage)
    except MrunError:
        with suppress(MrunError):  # The answers of memos outlast a store that must be rebuilt.
            inspector.load(stage)
        raise


def _judged(inspector: Inspector, stage: Stage) -> tuple[str, list[str]]:
    if not os.path.isfile(stage.path):
        return "unchecked", [f"{stage.title} is gone"]
    if not repeatable(stage):
        return "unchecked", ["it is part of a run with a selection or --name"]
    reasons = inspector.reasons(stage) + inspector.repairs(stage)
    return "new" if reasons == [FIRST_RUN] else "stale" if reasons else "current", reasons


def _stored(stage: Stage) -> Status:
    store = stage.store
    batches, partitions = store.committed(), store.state.partitions
    largest = nlargest(_MOST_LISTED, (key for partition in partitions for key in partition.largest))
    slowest = nlargest(_MOST_LISTED, (split for batch in batches for split in batch.merged.slowest))
    segments = store.segments.sizes() if store.state.output else {}
    catalog = os.path.getsize(store.paths.catalog) if os.path.exists(store.paths.catalog) else 0
    published = store.get("published", {}).values()
    return {
        "results": stage.results().rows,
        "runs": store.get("runs", []),
        "counters": total_counters(batches, partitions),
        "memos": _memos(stage),
        "answers": {},
        "skipped": [
            skip._asdict() for skip in skips.located(skips.skips_of(batches), store.state.splits)
        ],
        "largest_keys": [{"key": key, "values": values} for values, key in largest],
        "slowest_inputs": [{"input": _title(*name), "seconds": round(s, 4)} for s, name in slowest],
        "disk": {
            "store": sum(segments.values()) + catalog,
            "earlier_work": sum(
                store.get(n).size() for n in store.retired.priorities if store.get(n)
            ),
            "results": sum(stamp[0] for files in published for _, stamp in files.values()),
        },
    }


def _dependencies(stage: Stage, spec: JobSpec | None) -> Status:
    """How reads are seen, and what the last run's results rest on besides their inputs."""
    state = stage.store.state
    sides = {"map": stage.store.generations.get(state.generation), "reduce": state.reduce_side}
    found: dict[str, str] = {}
    for title, side in sides.items():
        seen = side.loaded | side.observed if side else {}
        # A job's values follow from its code, and the rest is the same for every job.
        keys = [key for key in seen if key[0] not in ("mrun", "python", "constant")]
        absent = {key for key in keys if is_absent(key, seen[key])}
        # Finding a program or a package passes many places, which would bury the rest.
        shown = [k for k in keys if k[0] not in ("path", "link") or not os.path.isabs(k[1])]
        shown = [k for k in shown if k not in absent or k[0] not in ("package", "build", "program")]
        missing = set(describe(absent))
        for text in describe(shown):
            found.setdefault(f"{text} (missing)" if text in missing else text.rstrip(","), title)
    return {
        "observer": spec and ("python" if spec.blind else "kernel"),
        "observer_reason": (spec and spec.blind) or None,
        "dependencies": [{"dependency": text, "side": side} for text, side in found.items()],
    }


def _memos(stage: Stage) -> dict[str, dict[str, int]]:
    """Each one's hits and calls in the last run that used it, and its size now."""
    found: dict[str, dict[str, int]] = {}
    for run in stage.store.get("runs", []):
        for name, use in run.get("memos", {}).items():
            if use["hits"] or use["calls"] or name not in found:
                found[name] = {**use, "bytes": size(stage.memos, name)}
    return found


def _title(name: str, part: int | str) -> str:
    if isinstance(part, str):  # The token of a result, which is readable if its key is text.
        return f"a result of {name}" if part.startswith("\0") else f"{name}: {part}"
    return name if part < 0 else f"{name}, split {part + 1}"
