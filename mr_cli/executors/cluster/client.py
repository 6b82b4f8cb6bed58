"""Running tasks on the workers of a Dask scheduler. The job is loaded here too, for its spec."""

import logging
import os
import pickle
import queue
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from mr_cli.base.config import Options
from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.text import redacted
from mr_cli.dependencies.compare import describe
from mr_cli.dependencies.look import LOOK_HERE, UNMATCHED, complete_all, look
from mr_cli.executors.cluster import bundles
from mr_cli.executors.pool import Pool
from mr_cli.protocol.job import JobRef, JobSpec, SideInputWanted
from mr_cli.protocol.tasks import Done, Task
from mr_cli.store.records import Dependencies

try:
    from distributed import Client

    from mr_cli.executors.cluster import supervisor
except ImportError:
    from mr_cli.base.installing import needs

    raise UsageError(needs("--cluster", "dask[distributed]", "cluster")) from None

_CONNECT_SECONDS = 5
_NO_WORKER_SECONDS = 60
_TASKS_PER_THREAD = 2  # One runs while the next is on its way.


class _Sent(NamedTuple):
    task: Task
    bundles: int  # How many went with it.
    worker: str | None


class Cluster:
    takes_early_answers = False  # A Dask task has one result.

    def __init__(self, options: Options, segments: str, echo: Callable[[str], None]) -> None:
        self._address = str(options.cluster)
        self._places = [options.input, segments]
        self._echo = echo
        self._local = Pool(1, echo)
        self._client: Any = None
        self._keeper: Any = None  # Of memos.
        self._shares_state = not options.store
        self._deployment: str | None = None
        self._bundles: list[Any] = []
        self._shipped: dict[tuple[str, str], int] = {}  # The number of the bundle that has it.
        self._seen: Dependencies = {}
        self._running: dict[Any, _Sent] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._threads: dict[str, int] = {}  # By worker.
        self._counted = self._had_workers = 0.0
        self.memory: int | None = None

    @property
    def slots(self) -> int:
        return _TASKS_PER_THREAD * max(sum(self._threads.values()), 1)

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        self._withdraw()
        answer = self._local.load(ref)
        self._local.close()
        if isinstance(answer, JobSpec):
            self._ref, self._spec = ref._replace(sources=answer.sources), answer
            self._connect()
        return answer

    def submit(self, task: Task) -> None:
        self._connect()
        worker = self._least_busy()
        with self._explained():
            self._deployment = self._deployment or self._deploy(task)
            if self._keeper:
                self._keeper.serve(self._threads)
            future = self._client.submit(
                supervisor.run,
                *self._demands(),
                pickle.dumps((self._deployment, task), 5),
                *self._bundles,
                key=f"mrun-{os.urandom(8).hex()}",
                workers=worker,
                allow_other_workers=bool(worker),
            )
        self._running[future] = _Sent(task, len(self._bundles), worker)
        future.add_done_callback(self._ended.put)

    def wait(self) -> tuple[Task, Done]:
        while True:
            with self._explained():
                sent, answer = self._next()
                if not isinstance(answer.done, MrunError) and self._lacked(answer.read, sent):
                    self.submit(sent.task)
                    continue
            for text in answer.printed:
                self._echo(text)
            if isinstance(answer.done, MrunError):
                raise answer.done
            return sent.task, answer.done

    def cancel(self) -> None:
        futures = list(self._running)
        self._running.clear()
        self._seen.clear()
        for future in futures:
            future.release()

    def close(self) -> None:
        self._local.close()
        self._withdraw()
        if self._client:
            client, self._client = self._client, None
            with suppress(OSError, TimeoutError):
                client.close(timeout=0.5)

    def _next(self) -> tuple[_Sent, supervisor.Reply]:
        while True:
            self._count_threads()
            with suppress(queue.Empty):
                future = self._ended.get(timeout=0.25)
                if sent := self._running.pop(future, None):
                    answer = future.result()
                    if isinstance(answer, str):
                        raise MrunError(answer)
                    return sent, pickle.loads(answer)

    def _least_busy(self) -> str | None:
        """Left to itself, the scheduler piles tasks on the worker that holds their bundles."""
        load = Counter(sent.worker for sent in self._running.values())
        return min(self._threads, key=lambda w: load[w] / self._threads[w], default=None)

    def _withdraw(self) -> None:
        """Release the bundles. Workers notice that, and end the job's processes."""
        self.cancel()
        if self._keeper:
            self._keeper.close()
            self._keeper = None
        for bundle in self._bundles:
            bundle.release()
        self._deployment, self._bundles, self._shipped = None, [], {}

    def expect(self, files: int, size: int) -> None:
        """A cluster's workers are there already."""

    def _connect(self) -> None:
        """Connect to the scheduler, unless the connection is up."""
        if self._client and self._client.status == "running":
            return
        if self._running:
            raise self._lost()
        self.close()
        # It logs each failure with a traceback, and then raises it too.
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
        try:
            self._client = Client(self._address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            address = redacted(self._address)
            raise MrunError(f"cannot reach the scheduler at {address}: {error}") from None
        self._counted, self._had_workers = 0.0, time.monotonic()
        with self._explained():
            self._count_threads()

    def _count_threads(self) -> None:
        """Workers may join and leave."""
        if self._client.status != "running":
            raise self._lost()
        now = time.monotonic()
        if now > self._counted + 0.5:
            if not self._running:
                self._had_workers = now
            threads = self._client.nthreads()
            if not threads and (self._threads or not self._counted):
                self._echo(f"waiting for a worker to join {redacted(self._address)}")
            if threads != self._threads:
                self.memory = self._least_memory()
            self._counted, self._threads = now, threads
            if self._keeper:
                self._keeper.serve(threads)
            if self._threads:
                self._had_workers = now
            elif now > self._had_workers + _NO_WORKER_SECONDS:
                raise MrunError(f"the cluster has had no worker for {_NO_WORKER_SECONDS} s")

    def _least_memory(self) -> int | None:
        """A worker's `--memory-limit` is shared by the processes of all its threads."""
        workers = self._client.sync(self._client.scheduler.identity)["workers"].values()
        shares = (w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"])
        return min(map(int, shares), default=None)

    def _demands(self) -> tuple[str, list[str]]:
        """The versions that a worker must have, and the places that it must see."""
        return supervisor.versions(), self._places[
            1:
        ] if self._spec.settings.after else self._places

    def _deploy(self, task: Task) -> str:
        answers = self._client.run(supervisor.objection, *self._demands(), on_error="return")
        for address, reason in answers.items():
            if isinstance(reason, OSError):  # It has just died.
                continue
            if isinstance(reason, Exception):
                reason = f"does not have {supervisor.versions()}: {reason}"
            if reason:
                raise MrunError(f"the worker {address} {reason}")
        spec = self._spec
        loaded = spec.loaded()
        fixed = ("package", "file", "path", "listing")
        installed = {k: v for k, v in loaded.items() if k[0] in fixed and not bundles.travels(*k)}
        installed = complete_all(installed, self._ref.root, {})
        installed["python", "time zone"] = loaded["python", "time zone"]
        deployment = supervisor.Deployment(_bundle_key(), self._ref, installed)
        globs = [("glob", pattern) for pattern in spec.settings.depends]
        code = [path for job in task.modules.values() for path in bundles.modules_beside(job)]
        if spec.memos or bundles.define_memos(code):
            from mr_cli.executors.cluster.memo_relay import Keeper

            self._keeper = keeper = Keeper(self._client, deployment.id, self._ref.memos)
            deployment = deployment._replace(memos=keeper.identity if self._shares_state else ())
            globs += bundles.named_by(self._ref.root, spec.sources)
        self._ship([*loaded, *globs, ("environment", "TZ")], [*code, *spec.sources], deployment)
        return deployment.id

    def _ship(
        self,
        keys: list[tuple[str, str]],
        paths: list[str],
        deployment: supervisor.Deployment | None = None,
    ) -> None:
        """As a task's result, a bundle reaches each worker once and outlives any that die."""
        travelling = [key for key in keys if bundles.travels(*key)]
        bundle = bundles.pack(self._ref.root, travelling, paths)
        sealed = pickle.dumps(bundle._replace(deployment=pickle.dumps(deployment, 5)), 5)
        key = deployment.id if deployment else _bundle_key()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Dask advises against large arguments.
            self._bundles.append(self._client.submit(pickle.loads, sealed, key=key))
        self._shipped |= dict.fromkeys(travelling, len(self._bundles))

    def _lacked(self, read: Dependencies, sent: _Sent) -> bool:
        """Whether the task asked for something that it had not been sent. That is sent now."""
        lacked = []
        for key, seen in read.items():
            if seen == LOOK_HERE or self._shipped.get(key, sent.bundles + 1) <= sent.bundles:
                continue
            if key not in self._seen or self._seen[key].digest != seen.digest:
                self._seen[key] = look(key[0], key[1], self._ref.root, self._seen.get(key))
            if self._seen[key].digest == seen.digest:
                continue
            if bundles.travels(*key):
                lacked.append(key)
            elif seen != UNMATCHED and key[0] in ("package", "file"):
                # A file that changed while it was read is instead dealt with as in a local run.
                raise MrunError(f"{describe([key])[0]} is missing or differs on a worker")
        if unsent := [key for key in lacked if key not in self._shipped]:
            self._ship(unsent, [])
        return bool(lacked)

    def _lost(self) -> MrunError:
        return MrunError(f"lost the scheduler at {redacted(self._address)}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MrunError:
            raise
        except Exception as error:
            if self._client.status != "running":
                raise self._lost() from error
            address = redacted(self._address)
            raise MrunError(f"the cluster at {address} failed: {error!r}") from error


def _bundle_key() -> str:
    return f"mrun-bundle-{os.urandom(8).hex()}"
