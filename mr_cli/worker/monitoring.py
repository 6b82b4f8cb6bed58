"""Making a job tell a call status about each of its calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import GeneratorType
from typing import Any

from mr_cli.job.loader import Job
from mr_cli.protocol.call_status import CallStatus
from mr_cli.store.keys import label


@contextmanager
def monitoring(call_status: CallStatus, job: Job) -> Iterator[None]:
    names = ("map", "reduce", "reduce_table", "combine", "unreduce")
    functions = {name: getattr(job, name) for name in names if getattr(job, name)}
    if (
        job.settings.concurrency
    ):  # Its calls overlap, so the code that makes them tells the call status.
        del functions["map"]
    job.call_status = call_status
    for name, function in functions.items():
        setattr(job, name, _monitored(call_status, name, function, bool(job.settings.after)))
    call_status.tell("")
    readers = {job.reader, job.map_reader}

    def told(records: Callable[..., Any], name: str, *arguments: Any) -> Any:
        call_status.tell(f"reading {name}")  # Parsing an input can exhaust memory too.
        return records(name, *arguments)

    for reader in readers:
        vars(reader)["records"] = partial(told, reader.records)
    try:
        yield
    finally:
        job.call_status = None
        for reader in readers:
            del vars(reader)["records"]
        for name, function in functions.items():
            setattr(job, name, function)


def _monitored(
    call_status: CallStatus, name: str, function: Callable[..., Any], keyed: bool
) -> Any:
    by_key = keyed or name != "map"
    lazy = Iterator if name == "map" else GeneratorType  # A call lasts until its pairs are taken.

    def drained(generator: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from generator
        finally:
            call_status.set_start(0)

    def monitored(subject: Any, *arguments: Any) -> Any:
        call_status.tell(f"{name} on {f'the key {label(subject)}' if by_key else subject}")
        call_status.set_start(time.monotonic())
        result = None
        try:
            result = function(subject, *arguments)
        finally:
            if not isinstance(result, lazy):
                call_status.set_start(0)
        return drained(result) if isinstance(result, lazy) else result

    return monitored
