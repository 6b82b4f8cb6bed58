"""The part of a cluster run that lives in a Dask worker.

The job never runs in the Dask process. Each of its threads supervises a worker like a local one,
so the hash seed, `TIMEOUT` and crashes behave the same, and no edited module can linger.
"""

import os
import pickle
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from distributed import get_worker
from distributed.utils import sync

from mr_cli.base.errors import MrunError
from mr_cli.base.text import is_url
from mr_cli.base.version import __version__
from mr_cli.dependencies.compare import describe, differences
from mr_cli.dependencies.look import LOOK_HERE, complete_all
from mr_cli.executors.cluster.bundles import Bundle
from mr_cli.executors.cluster.mirror import Mirror
from mr_cli.executors.pool import Pool
from mr_cli.protocol.job import JobRef, JobSpec
from mr_cli.store.records import Dependencies

_LEASE_SECONDS = 1


class Deployment(NamedTuple):
    """One loading of one job. It lasts as long as the scheduler holds the key `id`."""

    id: str
    ref: JobRef
    installed: Dependencies  # What is not sent, so that the workers must have it already.
    memos: tuple[int, ...] | None = None  # If the job may have any: their folder's identity.


def versions() -> str:
    return f"Python {sys.version_info[0]}.{sys.version_info[1]} and mrun {__version__}"


def objection(wanted: str, places: list[str]) -> str | None:
    """Why this worker cannot take part. Every version of mrun must understand this call."""
    if versions() != wanted:
        return f"has {versions()}, but this machine has {wanted}"
    for place in places:
        if not is_url(place) and not os.access(place, os.R_OK | os.X_OK):
            return f"cannot see {place}. Share it under the same path, or use a bucket"
    return None


class Reply(NamedTuple):
    done: Any  # What the task returned, or its `MrunError`.
    read: Dependencies  # By the process that ran it, which may remember any of them.
    printed: list[str]


class _Slot:
    """A process that runs the job, for one thread at a time."""

    def __init__(self, deployment: Deployment, mirror: Mirror) -> None:
        self._deployment, self._mirror = deployment, mirror
        self._printed: list[str] = []
        self._pool = Pool(1, self._printed.append)
        self._version: int | None = None  # Of the mirror, when the job was loaded.
        self._read: Dependencies = {}
        self._written: set[str] = set()

    def run(self, task: Any, check: Callable[[], None]) -> Reply:
        self._pool.check = check
        try:
            done = self._attempt(task)
            while self._version != self._mirror.version:
                done = self._attempt(task)
        except MrunError as error:
            self.close()
            done = self._mirror.plain_error(error)
        return Reply(done, dict(self._read), list(self._printed))

    def close(self) -> None:
        self._pool.close()
        self._version = None

    def _attempt(self, task: Any) -> Any:
        if self._version != self._mirror.version:  # The job may remember that a file was missing.
            self._load()
        self._printed.clear()  # The coordinator has shown what loading prints.
        self._pool.submit(task)
        done = self._pool.wait()[1]
        observations = self._mirror.plain_observations(done.observations)
        self._read |= observations.read
        self._written |= {name for _, name in observations.written}
        self._read = {key: seen for key, seen in self._read.items() if key[1] not in self._written}
        error = done.error and self._mirror.plain_error(done.error)
        return done._replace(observations=observations, error=error)

    def _load(self) -> None:
        self._version, self._read = self._mirror.version, {}
        spec = self._pool.load(self._mirror.ref())
        assert isinstance(spec, JobSpec)
        here, installed = spec.loaded(), self._deployment.installed
        common = {key: seen for key, seen in here.items() if key in installed and seen != LOOK_HERE}
        common = complete_all(common, "/", {})
        if unlike := describe(differences({key: installed[key] for key in common}, common)):
            raise MrunError(f"{unlike[0]} differs on the worker {get_worker().address}")


class _Supervisor:
    def __init__(self, deployment: Deployment, worker: Any) -> None:
        self.deployment = deployment
        ref = deployment.ref
        if deployment.memos is not None:
            from mr_cli.executors.cluster.memo_relay import open_desk

            ref = ref._replace(memo_relay=open_desk(deployment.id, ref.memos, deployment.memos))
        self.mirror = Mirror(tempfile.mkdtemp(dir=worker.local_directory), ref)
        for _, name in deployment.installed:
            self.mirror.link(name)
        self.busy = 0
        self.idle: list[_Slot] = []
        threading.Thread(target=self._expire, args=[worker], daemon=True).start()

    def _expire(self, worker: Any) -> None:
        """The scheduler forgets a client's keys however it ends, even by SIGKILL."""
        while True:
            time.sleep(_LEASE_SECONDS)
            if not self.busy and not _held(worker, self.deployment.id):
                with _lock:
                    if not self.busy:
                        del _supervisors[self.deployment.id]
                        break
        for slot in self.idle:
            slot.close()
        if self.deployment.memos is not None:
            from mr_cli.executors.cluster.memo_relay import close_desk

            close_desk(self.deployment.id)
        shutil.rmtree(self.mirror.folder, ignore_errors=True)


_supervisors: dict[str, _Supervisor] = {}
_lock = threading.Lock()


def run(wanted: str, places: list[str], sealed: bytes, *bundles: Bundle) -> bytes | str:
    """The pickled `Reply` to a pickled deployment's id and a task, or else an objection.

    Dask would search every list and tuple of them for futures, on each of its hops.
    """
    worker = get_worker()
    key = worker.get_current_task()
    if reason := objection(wanted, places):
        return f"the worker {worker.address} {reason}"
    name, task = pickle.loads(sealed)
    with _lock:
        if name not in _supervisors:
            _supervisors[name] = _Supervisor(pickle.loads(bundles[0].deployment), worker)
        supervisor = _supervisors[name]
        supervisor.mirror.unpack(bundles)
        slot = (
            supervisor.idle.pop()
            if supervisor.idle
            else _Slot(supervisor.deployment, supervisor.mirror)
        )
        supervisor.busy += 1

    def check() -> None:
        state = worker.state.tasks.get(key)
        if state is None or state.state == "cancelled":
            raise MrunError("the task was cancelled")

    try:
        return pickle.dumps(slot.run(task, check), 5)
    except BaseException:
        slot.close()
        raise
    finally:
        with _lock:
            supervisor.idle.append(slot)
            supervisor.busy -= 1


def _held(worker: Any, key: str) -> bool:
    with suppress(Exception):  # Then the scheduler has gone. A wrong "no" costs only a restart.
        return bool(
            sync(worker.loop, worker.scheduler.who_has, keys=[key], callback_timeout=5)[key]
        )
    return False
