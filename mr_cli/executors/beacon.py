"""Shared memory in which a worker tells which call it is in, and since when.

The supervisor reads it to enforce `TIMEOUT`, and to name what killed a worker. Lighting it costs
a microsecond a call, so only jobs with a `TIMEOUT` and tasks that have killed a worker do.
"""

from __future__ import annotations

import mmap
import os
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import GeneratorType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mr_cli.job.loader import Job

_TIME = struct.Struct("d")
_CALL = struct.Struct("255p")
_SIZE = _TIME.size + _CALL.size


class Beacon:
    def __init__(self, path: str | None = None) -> None:
        """Create one, or join the one at `path`. Joining removes the name, so none is left over."""
        if path is None:
            from tempfile import mkstemp

            descriptor, self.path = mkstemp(prefix="mrun-")
            os.write(descriptor, bytes(_SIZE))  # A hole would mean SIGBUS on a full disk.
        else:
            descriptor = os.open(path, os.O_RDWR)
            os.unlink(path)
        self._memory = mmap.mmap(descriptor, _SIZE)
        os.close(descriptor)

    def read(self) -> tuple[float, str]:
        """The age of the call under way, or else 0, and what the worker is at, if that is known."""
        (since,) = _TIME.unpack_from(self._memory)
        (call,) = _CALL.unpack_from(self._memory, _TIME.size)
        return since and time.monotonic() - since, call.decode(errors="replace")

    def discard(self) -> None:
        """Remove the name, in case the worker died before it joined."""
        with suppress(FileNotFoundError):
            os.unlink(self.path)

    @contextmanager
    def following(self, job: Job) -> Iterator[None]:
        names = ("map", "reduce", "combine", "unreduce")
        functions = {name: getattr(job, name) for name in names if getattr(job, name)}
        for name, function in functions.items():
            setattr(job, name, self._followed(name, function, bool(job.settings.after)))
        self._tell("")
        records = job.reader.records

        def told(name: str, *arguments: Any) -> Any:
            self._tell(f"reading {name}")  # Parsing an input can exhaust memory too.
            return records(name, *arguments)

        vars(job.reader)["records"] = told
        try:
            yield
        finally:
            del vars(job.reader)["records"]
            for name, function in functions.items():
                setattr(job, name, function)

    def _tell(self, doing: str) -> None:
        _CALL.pack_into(self._memory, _TIME.size, doing.encode(errors="backslashreplace"))

    def _followed(self, name: str, function: Callable[..., Any], keyed: bool) -> Callable[..., Any]:
        from mr_cli.keys import label

        memory = self._memory
        describe = "the key {}".format if keyed or name != "map" else None
        # A call lasts until its pairs have been taken.
        lazy = Iterator if name == "map" else GeneratorType

        def drained(generator: Iterator[Any]) -> Iterator[Any]:
            try:
                yield from generator
            finally:
                _TIME.pack_into(memory, 0, 0)

        def followed(subject: Any, *arguments: Any) -> Any:
            self._tell(f"{name} on {describe(label(subject)) if describe else subject}")
            _TIME.pack_into(memory, 0, time.monotonic())
            result = None
            try:
                result = function(subject, *arguments)
            finally:
                if not isinstance(result, lazy):
                    _TIME.pack_into(memory, 0, 0)
            return drained(result) if isinstance(result, lazy) else result

        return followed
