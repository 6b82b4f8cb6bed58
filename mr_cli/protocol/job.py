"""What the coordinator and a worker tell each other of a job."""

from typing import NamedTuple

from mr_cli.store.records import Dependencies, KeyColumns
from mr_cli.store.results import Snapshot

PAID_CALL_SECONDS = 60

MemoUse = dict[str, tuple[int, int]]  # The hits and the calls of each memo.


class JobRef(NamedTuple):
    """All that a worker needs to load a job."""

    path: str
    root: str
    parameters: dict[str, object]
    verbose: int
    side_inputs: dict[str, Snapshot]  # By the path that the job gives to `results`.
    # By absolute path. Every worker of a run compiles these, whatever the disk holds by then.
    sources: dict[str, bytes]
    # By module name: the earlier jobs that must load as they did, to give their classes.
    earlier: tuple[tuple[str, "JobRef"], ...] = ()
    input: str = ""
    memos: str = ""  # The folder of their answers.
    no_kernel: bool = False
    inspected: bool = False  # The spec is to say how reads are seen, and whether answers stand.
    keep_answers: bool = False
    drop_old_answers: bool = False
    # The most calls of memos that may be made, and the file in which all workers count them.
    most_calls: tuple[int, str] | None = None
    # On a cluster: the folder under which the job's files stand again, and its variables.
    mirror: str = ""
    memo_relay: str = ""  # A socket that stands in for `memos`, if that cannot be seen.
    environment: tuple[tuple[str, str | None], ...] = ()


class Settings(NamedTuple):
    input: tuple[str, ...]
    format: str
    output: str
    key_columns: KeyColumns
    after: str | tuple[str, ...] | None
    depends: tuple[str, ...]
    max_bad_records: int  # It has no practical limit if the job gives a share instead.
    max_bad_percent: float | None
    concurrency: int  # 0 if the job sets none.
    timeout: float | None
    combines: bool
    unreduces: bool
    tables: bool = False  # Its inputs are read as frames, since it has no `map`.
    parts: bool = False  # It has `reduce_table` in place of `reduce`.
    pieces: bool = False  # It has a `map_table` of its own, which may get an input in pieces.

    @property
    def frames(self) -> bool:
        """Whether it is a table job, whose pairs are the rows of frames."""
        return self.tables or self.parts

    @property
    def grace(self) -> float:
        """How long a memo's call may go on once its record or its run has ended."""
        return self.timeout or PAID_CALL_SECONDS


class Observations(NamedTuple):
    """What a job has read and written while it ran."""

    read: Dependencies
    written: Dependencies  # Files and folders, each as it was before the job first wrote it.
    memos: MemoUse = {}  # noqa: RUF012
    # A missing file or variable that ended the task, and that no other call has asked for.
    fatal: tuple[str, str] | None = None
    ignored: frozenset[str] = frozenset()  # Paths that have turned out to be a library's own.
    exact: bool = False  # The kernel has told of the reads that Python cannot see.
    blind: bool = False  # There may be such reads, but the kernel cannot tell.


class MemoState(NamedTuple):
    """What today's code makes of one memo's answers."""

    standing: int
    at_stake: int  # They stood when a run last used the memo, and do not now.
    old: int  # Those of earlier code and versions. With `drop_old_answers`, those removed.
    causes: list[str]  # Of those at stake.
    stops: bool  # Whether a run would stop and ask what to do with them.
    unchecked: int  # Those of format version 1, of which only a call can tell whether they stand.


class JobSpec(NamedTuple):
    """What a worker found on loading a job."""

    settings: Settings
    modules: dict[str, str]  # The job's file by its module's name.
    parameters: list[str]  # Those that it reads.
    map_side: Dependencies
    reduce_side: Dependencies
    observed: Observations  # While it loaded.
    sources: dict[str, bytes]
    sees_name: bool  # Whether `map` can tell the name of its input.
    decoding: str  # For `-v`: which fields of a record are decoded, or why all are. May be empty.
    reads_by_name: bool  # Whether an input's name may decide what its records are.
    loading_reads_clock: bool  # If so, its constants can go out of date with no file changing.
    # Those that it defines or imports. They have a state only if the job is inspected.
    memos: dict[str, MemoState | None]
    blind: str  # Why the kernel cannot tell what it reads, if it was asked to.

    def loaded(self) -> Dependencies:
        """All that is known once the job has loaded, without what it has written itself."""
        written = {name for _, name in self.observed.written}
        read = {key: seen for key, seen in self.observed.read.items() if key[1] not in written}
        return self.map_side | self.reduce_side | read


class SideInputWanted(NamedTuple):
    """In place of a spec: loading cannot go on without the results of this job."""

    job: str
