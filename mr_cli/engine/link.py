"""A *link* is one job of a chain, with all that stays the same from run to run."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from mr_cli.config import Options, job_stem
from mr_cli.disk import Disk
from mr_cli.engine.shape import Shape
from mr_cli.errors import UsageError
from mr_cli.executors.base import Executor
from mr_cli.job.dependencies import differences, look_again
from mr_cli.job.spec import JobRef, JobSpec
from mr_cli.report import Listener
from mr_cli.store.records import Dependencies
from mr_cli.store.results import Table
from mr_cli.store.store import Store


class Sample(NamedTuple):
    inputs: int
    records: int


class Setup(NamedTuple):
    """What all jobs of a session share."""

    listener: Listener
    selection: Sequence[str] = ()
    scratch: str | None = None  # A folder to keep stores in, publishing nothing.
    sample: Sample | None = None
    watching: bool = False  # Queue for locks, and keep no record of runs that change nothing.
    shape: Shape = Shape()
    disk: Disk = Disk()


class Prefixes(NamedTuple):
    """What goes before the names of the jobs that a renamed job reads."""

    after: str | None = None
    side: str | None = None


_UNRENAMED = Prefixes()


class Link:
    executor: Executor
    ref: JobRef
    spec: JobSpec

    def __init__(
        self, path: str, name: str, options: Options, setup: Setup, prefixes: Prefixes = _UNRENAMED
    ) -> None:
        self.path = path
        self.stem = job_stem(path)
        self.name = name
        self.options = options
        self.setup = setup
        self.prefixes = prefixes
        self.groups_place = f"{setup.scratch or f'{options.root}/fs'}/reduce"
        elsewhere = None if setup.scratch else options.store
        self.store = Store(f"{self.groups_place}/{name}/.store", elsewhere, setup.disk)
        self.later: tuple[str, ...] = ()  # The names of the jobs that it runs for.
        self.loaded = False
        self.after: list[Link] = []
        self.side_inputs: dict[str, tuple[Link, Table]] = {}
        # All that the workers have read, and may have cached. They last as long as it stands.
        self.met: Dependencies = {}
        self.damage: str | None = None  # Why the store must be rebuilt.
        self.clock_settled = False  # A watch reads the time of day again only for an update.
        self.alone = True  # Whether no job reads it, and it reads none, by AFTER.

    @property
    def title(self) -> str:
        """The job's file, as the catalog records it."""
        return os.path.relpath(self.path, self.options.root)

    def earlier(self) -> list["Link"]:
        """The jobs whose results it reads."""
        return [*self.after, *(link for link, _ in self.side_inputs.values())]

    def workers_current(self) -> bool:
        """Whether the job is loaded and all that its workers read stands. If not, unload it."""
        if not self.loaded:
            return False
        before, self.met = self.met, look_again(self.met, self.options.root)
        self.loaded = not differences(before, self.met)
        return self.loaded

    def modules(self) -> dict[str, str]:
        """The job files whose classes its values may have."""
        found = dict(self.spec.modules)
        for link in self.earlier():
            found = link.modules() | found
        return found

    def table(self) -> Table:
        state = self.store.state
        return Table(self.name, self.store.segments, state.results, state.modules)

    def check_owner(self) -> None:
        owner = self.store.get("owner", self.title)
        other = os.path.join(self.options.root, owner)
        if owner != self.title and os.path.exists(other) and not os.path.samefile(other, self.path):
            raise UsageError(
                f"the name {self.name} belongs to {owner}. Give {self.title} another with --name,"
                f" or free it with `mrun clean {owner} --name {self.name}`."
            )
