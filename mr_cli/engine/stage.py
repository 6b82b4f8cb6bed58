"""A *stage* is one job of a chain, under one name, with its options and its store."""

import os
from collections.abc import Sequence
from typing import Final, NamedTuple

from mr_cli.base.config import Options, job_stem
from mr_cli.base.disk import Disk
from mr_cli.base.errors import UsageError
from mr_cli.base.layout import Layout
from mr_cli.engine.report import Listener
from mr_cli.executors.base import Executor
from mr_cli.protocol.job import JobRef, JobSpec
from mr_cli.protocol.shape import Shape
from mr_cli.store.records import Dependencies, State
from mr_cli.store.results import Snapshot
from mr_cli.store.store import Store


class Sample(NamedTuple):
    inputs: int
    records: int


class Setup(NamedTuple):
    """What all stages of a session share."""

    listener: Listener
    selection: Sequence[str] = ()
    scratch: str | None = None  # A folder to keep stores in, publishing nothing.
    sample: Sample | None = None
    watching: bool = False  # Queue for locks, and keep no record of runs that change nothing.
    shape: Shape = Shape()
    disk: Disk = Disk()
    scratch_memos: bool = False  # Otherwise even a scratch store uses the project's answers.


class Lineage(NamedTuple):
    """How a stage came to run, which decides the names and options of the stages before it."""

    after_prefix: str | None = None  # Goes before the names of the jobs in its AFTER.
    side_prefix: str | None = None  # Goes before the names of its side inputs.
    later: tuple[str, ...] = ()  # The names of the jobs that it runs for.


class Stage:
    def __init__(
        self, path: str, name: str, options: Options, setup: Setup, lineage: Lineage | None = None
    ) -> None:
        self.path: Final = path
        self.stem: Final = job_stem(path)
        self.title: Final = os.path.relpath(path, options.root)  # As the catalog records it.
        self.name: Final = name
        self.options: Final = options
        self.setup: Final = setup
        self.lineage: Final = lineage or Lineage()
        self.layout: Final = Layout(setup.scratch) if setup.scratch else options.layout
        self.memos: Final = (self.layout if setup.scratch_memos else options.layout).memos
        elsewhere = None if setup.scratch else options.store
        self.store: Final = Store(self.layout.store(name), elsewhere, setup.disk)
        # Whether planning opens every input to see if it needs cutting, and does not trust names.
        self.inspects_inputs = False

    def results(self, state: State | None = None) -> Snapshot:
        """Those of the last commit, unless a `state` is given."""
        state = state or self.store.state
        return Snapshot(
            self.name,
            self.store.segments,
            state.results,
            state.modules,
            state.key_columns,
            state.parts,
            state.columns,
        )

    def check_owner(self) -> None:
        owner = self.store.get("owner", self.title)
        other = os.path.join(self.options.root, owner)
        if owner != self.title and os.path.exists(other) and not os.path.samefile(other, self.path):
            raise UsageError(
                f"the name {self.name} belongs to {owner}. Give {self.title} another with --name,"
                f" or free it with `mrun clean {owner} --name {self.name}`."
            )


class LoadedJob(NamedTuple):
    """A stage whose workers have loaded its job, with the jobs that it turned out to read."""

    stage: Stage
    executor: Executor
    ref: JobRef
    spec: JobSpec
    cached: Dependencies  # What its workers have read. If any of it changes, they are replaced.
    side_inputs: dict[str, "LoadedJob"]
    after: tuple["LoadedJob", ...] = ()

    @property
    def shape(self) -> Shape:
        shape, settings = self.stage.setup.shape, self.spec.settings
        shape = shape.for_tables() if settings.tables else shape
        # This is in the map side's fingerprint, as it must be: such a job has other nodes.
        return shape.for_parts() if settings.parts else shape

    def earlier(self) -> list["LoadedJob"]:
        return [*self.after, *self.side_inputs.values()]

    def chain(self) -> list["LoadedJob"]:
        """This job and all that it reads, each once, the earlier ones first."""
        found: dict[Stage, LoadedJob] = {}

        def visit(job: LoadedJob) -> None:
            for earlier in job.earlier():
                if earlier.stage not in found:
                    visit(earlier)
            found[job.stage] = job

        visit(self)
        return list(found.values())

    def modules(self) -> dict[str, str]:
        """The job files whose classes its values may have, by module name."""
        return {name: path for job in self.chain() for name, path in job.spec.modules.items()}
