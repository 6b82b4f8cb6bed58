"""`mrun status`: whether jobs are current, and how their runs went."""

import os
import re
import time
from contextlib import closing
from glob import glob
from heapq import nlargest
from pathlib import Path
from typing import Any

from mr_cli import config
from mr_cli.cli.console import write_json
from mr_cli.engine.inspector import Inspector, NeverRunError, locate, repeatable
from mr_cli.engine.link import Link, Setup
from mr_cli.errors import MrunError
from mr_cli.report import FIRST_RUN, Listener
from mr_cli.store.records import total_counters
from mr_cli.text import size_text

_SHOWN = 5
_DEFINES_MAP = re.compile(rb"^(def map\b|map\s*=|from .* import .*\bmap\b)", re.MULTILINE)

Status = dict[str, Any]


def status(job: str | None, flags: dict[str, Any]) -> None:
    options = config.resolve(None, flags)
    statuses = [_status(word, flags) for word in ([job] if job else _all_jobs(options.root))]
    if options.json:
        for one in statuses:
            write_json(one)
    elif job:
        _print_one(statuses[0])
    else:
        _print_all(statuses, options.root)


def _all_jobs(root: str) -> list[str]:
    """The files in `jobs/` that define `map`, and whatever else has a store."""
    paths = [
        path for path in Path(root, "jobs").glob("*.py") if _DEFINES_MAP.search(path.read_bytes())
    ]
    stored = [
        path.split("/")[0] for path in glob("*/.store/catalog.sqlite", root_dir=f"{root}/fs/reduce")
    ]
    jobs = {name: name for name in stored} | {path.stem: str(path) for path in paths}
    return [jobs[name] for name in sorted(jobs)]


def _status(word: str, flags: dict[str, Any]) -> Status:
    path, flags = locate(word, flags)
    with closing(Inspector(flags, Setup(Listener()))) as inspector:
        link = inspector.target(path)
        state, reasons = "unchecked", []
        try:
            inspector.open(link)
            if repeatable(link):
                reasons = inspector.reasons(link) + inspector.spoilt(link)
                state = "new" if reasons == [FIRST_RUN] else "stale" if reasons else "current"
        except NeverRunError as error:
            state, reasons = "stale", [str(error)]
        except MrunError as error:
            state, reasons = "error", [str(error)]
        head = {"job": link.name, "file": link.title, "state": state, "current": state == "current"}
        return {**head, "reasons": reasons, **_stored(link)}


def _stored(link: Link) -> Status:
    store = link.store
    batches, partitions = store.committed(), store.state.partitions
    largest = nlargest(_SHOWN, (key for partition in partitions for key in partition.largest))
    slowest = nlargest(_SHOWN, (split for batch in batches for split in batch.slowest))
    segments = store.segments.sizes() if store.state.output else {}
    catalog = os.path.getsize(f"{store.folder}/catalog.sqlite") if store.exists() else 0
    published = store.get("published", {}).values()
    return {
        "results": link.table().rows,
        "runs": store.get("runs", []),
        "counters": total_counters(batches, partitions),
        "skipped": [skip._asdict() for batch in batches for skip in batch.skips],
        "largest_keys": [{"key": key, "values": values} for values, key in largest],
        "slowest_inputs": [{"input": _title(*name), "seconds": round(s, 4)} for s, name in slowest],
        "disk": {
            "store": sum(segments.values()) + catalog,
            "results": sum(stamp[0] for files in published for _, stamp in files.values()),
        },
    }


def _title(name: str, part: int | str) -> str:
    if isinstance(part, str):  # The token of a result, which is readable if its key is text.
        return f"a result of {name}" if part.startswith("\0") else f"{name}: {part}"
    return name if part < 0 else f"{name}, split {part + 1}"


def _when(run: dict[str, Any]) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(run["started"]))


def _print_all(statuses: list[Status], root: str) -> None:
    from mr_cli.cli import tables

    screen = tables.output()
    if not statuses:
        return screen.print(tables.plain(f"There are no jobs in {root}. `mrun init` makes one."))
    rows = [
        (
            tables.plain(one["job"]),
            _state_text(one),
            one["results"] if one["runs"] else None,
            tables.plain(_when(one["runs"][-1]) if one["runs"] else "never"),
            _why(one).partition("\n")[0],
        )
        for one in statuses
    ]
    screen.print(tables.table(["job", "state", "results", "last run", "why"], list(zip(*rows))))


def _state_text(one: Status) -> Any:
    from mr_cli.cli import tables

    colours = {"current": "green", "stale": "yellow", "error": "red"}
    return tables.plain(one["state"], colours.get(one["state"], ""))


def _why(one: Status) -> str:
    failed = ["the last run failed"] if one["runs"] and not one["runs"][-1]["ok"] else []
    return "; ".join([*(reason for reason in one["reasons"] if reason != FIRST_RUN), *failed])


def _print_one(one: Status) -> None:
    from mr_cli.cli import tables

    screen = tables.output()
    screen.print(tables.plain(f"{one['job']} ({one['file']}):", "bold"), _state_text(one))
    if why := _why(one):
        screen.print(tables.plain(why), soft_wrap=True)
    if not one["runs"]:
        return
    sizes = {part: size_text(size) for part, size in one["disk"].items()}
    screen.print(
        f"{one['results']:,} results in {sizes['results']}; the store takes {sizes['store']}"
    )
    runs = one["runs"][-_SHOWN:]
    sections = {
        ("run", "mapped", "reduced", "changed", "seconds", "why"): [
            (
                tables.plain(_when(run)),
                *(run[name] for name in ("mapped", "reduced", "changed")),
                round(run["seconds"], 2),
                (run["error"] and f"failed: {run['error'].splitlines()[0]}") or run["reason"],
            )
            for run in runs
        ],
        ("phase of the last run with work", "seconds"): list(
            max(reversed(runs), key=lambda run: bool(run["mapped"] or run["reduced"]))[
                "phases"
            ].items()
        ),
        ("counter", "total"): list(one["counters"].items()),
        ("largest keys", "values"): [tuple(key.values()) for key in one["largest_keys"]],
        ("slowest inputs", "seconds"): [tuple(split.values()) for split in one["slowest_inputs"]],
        ("skipped record", "reason"): [tuple(skip.values()) for skip in one["skipped"]],
    }
    for names, rows in sections.items():
        if rows:
            screen.print()
            screen.print(tables.table(names, list(zip(*rows))))
