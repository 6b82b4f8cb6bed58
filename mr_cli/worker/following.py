"""Making a job tell a beacon about each of its calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import Any

from mr_cli.job.loader import Job
from mr_cli.protocol.beacon import Beacon
from mr_cli.store.keys import label


@contextmanager
def following(beacon: Beacon, job: Job) -> Iterator[None]:
    names = ("map", "reduce", "combine", "unreduce")
    functions = {name: getattr(job, name) for name in names if getattr(job, name)}
    if job.settings.concurrency:  # Its calls overlap, so the code that makes them tells the beacon.
        del functions["map"]
    job.beacon = beacon
    for name, function in functions.items():
        setattr(job, name, _followed(beacon, name, function, bool(job.settings.after)))
    beacon.tell("")
    records = job.reader.records

    def told(name: str, *arguments: Any) -> Any:
        beacon.tell(f"reading {name}")  # Parsing an input can exhaust memory too.
        return records(name, *arguments)

    vars(job.reader)["records"] = told
    try:
        yield
    finally:
        job.beacon = None
        del vars(job.reader)["records"]
        for name, function in functions.items():
            setattr(job, name, function)


def _followed(beacon: Beacon, name: str, function: Callable[..., Any], keyed: bool) -> Any:
    by_key = keyed or name != "map"
    lazy = Iterator if name == "map" else GeneratorType  # A call lasts until its pairs are taken.

    def drained(generator: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from generator
        finally:
            beacon.set_start(0)

    def followed(subject: Any, *arguments: Any) -> Any:
        beacon.tell(f"{name} on {f'the key {label(subject)}' if by_key else subject}")
        beacon.set_start(time.monotonic())
        result = None
        try:
            result = function(subject, *arguments)
        finally:
            if not isinstance(result, lazy):
                beacon.set_start(0)
        return drained(result) if isinstance(result, lazy) else result

    return followed
