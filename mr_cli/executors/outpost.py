"""The part of a cluster run that lives in a Dask worker.

The job never runs in the Dask process. Each of its threads supervises a worker like a local one,
so the hash seed, `TIMEOUT` and crashes behave the same, and no edited module can linger.
"""

import os
import shutil
import sys
import tempfile
import threading
from typing import Any, NamedTuple

from distributed import get_worker

from mr_cli.errors import MrunError
from mr_cli.executors.base import Task
from mr_cli.executors.pool import Pool
from mr_cli.executors.shipment import Parcel
from mr_cli.job.dependencies import describe, differences
from mr_cli.job.spec import JobRef, JobSpec
from mr_cli.store.records import Dependencies
from mr_cli.text import is_url
from mr_cli.version import __version__

_IDLE_SECONDS = 60  # Then the coordinator is taken to be gone. If it is not, it costs a restart.


class Order(NamedTuple):
    """One loading of one job."""

    id: str
    ref: JobRef
    places: list[str]  # What must be shared with the coordinator.
    versions: str
    installed: Dependencies  # Those that do not travel.


def versions() -> str:
    return f"Python {sys.version_info[0]}.{sys.version_info[1]} and mrun {__version__}"


def objection(order: Order) -> str | None:
    """Why this worker cannot take part."""
    if versions() != order.versions:
        return f"has {versions()}, but this machine has {order.versions}"
    for place in order.places:
        if not is_url(place) and not os.access(place, os.R_OK | os.X_OK):
            return f"cannot see {place}. Share it under the same path, or use a bucket"
    return None


class _Outpost:
    def __init__(self, order: Order) -> None:
        self.mirror = os.path.realpath(tempfile.mkdtemp(dir=get_worker().local_directory))
        self.unpacked = 0
        self.busy = 0
        self.idle: list[tuple[Pool, list[str], int]] = []  # With its output and its parcels.
        self.timer = threading.Timer(0, drop, [order.id])


_outposts: dict[str, _Outpost] = {}
_lock = threading.Lock()


def run(order: Order, task: Task, *parcels: Parcel) -> tuple[Any, list[str]]:
    """The task's answer or `MrunError`, and what the job printed."""
    worker = get_worker()
    key = worker.get_current_task()
    if reason := objection(order):
        return MrunError(f"the worker {worker.address} {reason}"), []
    with _lock:
        outpost = _outposts.get(order.id) or _outposts.setdefault(order.id, _Outpost(order))
        outpost.timer.cancel()
        outpost.busy += 1
        for parcel in parcels[outpost.unpacked :]:
            parcel.unpack(outpost.mirror)
        outpost.unpacked = max(outpost.unpacked, len(parcels))
        printed: list[str] = []
        fresh = (Pool(1, printed.append), printed, 0)
        pool, printed, known = outpost.idle.pop() if outpost.idle else fresh

    def check() -> None:
        state = worker.state.tasks.get(key)
        if state is None or state.state == "cancelled":
            raise MrunError("the task was cancelled")

    pool.check = check
    try:
        if known != len(parcels):  # The job may remember that a file was missing.
            _load(pool, order, outpost.mirror, parcels)
            printed.clear()  # The coordinator has shown what loading prints.
        pool.submit(task)
        answer = pool.wait()[1]
        known = len(parcels)
    except MrunError as error:
        pool.close()
        answer, known = error, 0
    output = printed.copy()
    printed.clear()
    with _lock:
        outpost.idle.append((pool, printed, known))
        outpost.busy -= 1
        outpost.timer.cancel()
        outpost.timer = threading.Timer(_IDLE_SECONDS if known else 1, drop, [order.id])
        outpost.timer.daemon = True
        outpost.timer.start()
    return answer, output


def drop(order_id: str) -> None:
    with _lock:
        outpost = _outposts.get(order_id)
        if outpost is None or outpost.busy:
            return
        del _outposts[order_id]
        outpost.timer.cancel()
    for pool, _, _ in outpost.idle:
        pool.close()
    shutil.rmtree(outpost.mirror, ignore_errors=True)


def _load(pool: Pool, order: Order, mirror: str, parcels: tuple[Parcel, ...]) -> None:
    ref = order.ref._replace(
        path=mirror + order.ref.path,
        root=mirror + order.ref.root,
        sources={mirror + path: source for path, source in order.ref.sources.items()},
        mirror=mirror,
        environment=tuple(item for parcel in parcels for item in parcel.environment.items()),
    )
    spec = pool.load(ref)
    assert isinstance(spec, JobSpec)
    here = spec.map_side | spec.reduce_side
    common = {key: seen for key, seen in here.items() if key in order.installed}
    if unlike := describe(differences({key: order.installed[key] for key in common}, common)):
        raise MrunError(f"{unlike[0]} differs on the worker {get_worker().address}")
