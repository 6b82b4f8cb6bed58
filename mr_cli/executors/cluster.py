"""Running tasks on the workers of a Dask scheduler. The job is loaded here too, for its spec."""

import os
import queue
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mr_cli.config import Options
from mr_cli.errors import MrunError, UsageError
from mr_cli.executors import shipment
from mr_cli.executors.base import Task
from mr_cli.executors.pool import Pool
from mr_cli.job.dependencies import describe, look
from mr_cli.job.spec import JobRef, JobSpec, SideInputWanted
from mr_cli.store.records import Dependencies
from mr_cli.text import redacted

try:
    from distributed import Client

    from mr_cli.executors import outpost
except ImportError:
    raise UsageError(
        "--cluster needs `pip install 'dask[distributed]'` (mrun's cluster extra)"
    ) from None

_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 60
_TASKS_PER_THREAD = 2  # One runs while the next is on its way.


class Cluster:
    def __init__(self, options: Options, segments: str, echo: Callable[[str], None]) -> None:
        self._address = str(options.cluster)
        self._places = [options.input, segments]
        self._echo = echo
        self._local = Pool(1, echo)
        self._client: Any = None
        self._order: outpost.Order | None = None
        self._parcels: list[Any] = []
        self._shipped: dict[tuple[str, str], int] = {}  # The number of the parcel that has it.
        self._seen: Dependencies = {}
        self._running: dict[Any, tuple[Task, int]] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads = 1
        self._counted = self._staffed = 0.0

    @property
    def slots(self) -> int:
        return _TASKS_PER_THREAD * max(self._threads, 1)

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        self._recall()
        answer = self._local.load(ref)
        self._local.close()
        if isinstance(answer, JobSpec):
            self._ref, self._spec = ref._replace(sources=answer.sources), answer
            self._connect()
        return answer

    def prepare(self) -> None:
        self._connect()

    def submit(self, task: Task) -> None:
        self._connect()
        with self._explained():
            order = self._order or self._first_order(task)
            key = f"mrun-{os.urandom(8).hex()}"
            future = self._client.submit(outpost.run, order, task, *self._parcels, key=key)
        self._running[future] = (task, len(self._parcels))
        future.add_done_callback(self._ended.put)

    def wait(self) -> tuple[Any, Any]:
        while True:
            with self._explained():
                self._count_threads()
                try:
                    future = self._ended.get(timeout=0.25)
                except queue.Empty:
                    continue
                if future not in self._running:
                    continue
                task, parcels = self._running.pop(future)
                answer, printed = future.result()
            if not isinstance(answer, MrunError) and self._lacked(answer.observations, parcels):
                self.submit(task)
                continue
            for text in printed:
                self._echo(text)
            if isinstance(answer, MrunError):
                raise answer
            return task, answer

    def cancel(self) -> None:
        futures = list(self._running)
        self._running.clear()
        self._seen.clear()
        for future in futures:
            future.release()

    def close(self) -> None:
        self._local.close()
        self._recall()
        if self._client:
            client, self._client = self._client, None
            with suppress(OSError, TimeoutError):
                client.close(timeout=0.5)

    def _recall(self) -> None:
        self.cancel()
        if self._order and self._client and self._client.status == "running":
            with suppress(OSError, TimeoutError):
                self._client.run(
                    outpost.drop, self._order.id, on_error="ignore", callback_timeout=0.4
                )
        self._order, self._parcels, self._shipped = None, [], {}

    def _connect(self) -> None:
        if self._client and self._client.status == "running":
            return
        self._order, self._parcels, self._shipped = None, [], {}
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            address = redacted(self._address)
            raise MrunError(f"cannot reach the scheduler at {address}: {error}") from None
        self._staffed = time.monotonic()
        with self._explained():
            self._count_threads()

    def _count_threads(self) -> None:
        """Workers may join and leave."""
        now = time.monotonic()
        if now > self._counted + 0.5:
            if not self._running:
                self._staffed = now
            self._counted, self._threads = now, sum(self._client.nthreads().values())
            if self._threads:
                self._staffed = now
            elif now > self._staffed + _NO_WORKER_SECONDS:
                raise MrunError(f"the cluster has had no worker for {_NO_WORKER_SECONDS} s")

    def _first_order(self, task: Task) -> outpost.Order:
        spec = self._spec
        loaded = spec.map_side | spec.reduce_side
        fixed = ("package", "file", "path", "listing")
        installed = {k: v for k, v in loaded.items() if k[0] in fixed and not shipment.travels(*k)}
        installed["python", "time zone"] = loaded["python", "time zone"]
        places = self._places[1:] if spec.settings.after else self._places
        order = outpost.Order(os.urandom(8).hex(), self._ref, places, outpost.versions(), installed)
        answers = self._client.run(outpost.objection, order, on_error="return")
        for address, reason in answers.items():
            if isinstance(reason, Exception):
                reason = f"does not have {order.versions}: {reason}"
            if reason:
                raise MrunError(f"the worker {address} {reason}")
        globs = [("glob", pattern) for pattern in spec.settings.depends]
        code = [path for job in task.modules.values() for path in shipment.modules_beside(job)]
        self._ship([*loaded, *globs, ("environment", "TZ")], code)
        self._order = order
        return order

    def _ship(self, dependencies: list[tuple[str, str]], paths: list[str]) -> None:
        """As a task's result: it goes to each worker once, and can be made again if they die."""
        travelling = [key for key in dependencies if shipment.travels(*key)]
        parcel = shipment.pack(self._ref.root, travelling, paths)
        key = f"mrun-parcel-{os.urandom(8).hex()}"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Dask advises against large arguments.
            self._parcels.append(self._client.submit(shipment.Parcel, *parcel, key=key))
        self._shipped |= dict.fromkeys(travelling, len(self._parcels))

    def _lacked(self, observations: Any, parcels: int) -> bool:
        """Whether the task asked for something that it had not been sent. That is sent now."""
        lacked = []
        for key, seen in observations.read.items():
            if key[1] in observations.written or self._shipped.get(key, parcels + 1) <= parcels:
                continue
            self._seen[key] = look(key[0], key[1], self._ref.root, self._seen.get(key))
            if self._seen[key].digest == seen.digest:
                continue
            if shipment.travels(*key):
                lacked.append(key)
            elif key[0] == "package" or (key[0] == "file" and seen.stamp is None):
                raise MrunError(f"{describe([key])[0]} is missing or differs on a worker")
        if unsent := [key for key in lacked if key not in self._shipped]:
            with self._explained():
                self._ship(unsent, [])
        return bool(lacked)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MrunError:
            raise
        except Exception as error:
            address = redacted(self._address)
            raise MrunError(f"the cluster at {address} failed: {error!r}") from error
