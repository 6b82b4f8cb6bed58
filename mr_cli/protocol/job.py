"""What the coordinator and a worker tell each other of a job."""

from typing import NamedTuple

from mr_cli.store.records import Dependencies, KeyColumns
from mr_cli.store.results import Snapshot

# For each folder: its ctime, and the names of its subfolders and links.
Listings = dict[str, tuple[int, list[str]]]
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
    own: tuple[str, ...] = ()  # The places that mrun writes to, which hold no side files.
    memos: str = ""  # The folder of their answers.
    listings: Listings = {}  # noqa: RUF012  # As the first worker found them.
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
    tables: bool = False  # It has `map_table` in place of `map`.


class JobSpec(NamedTuple):
    """What a worker found on loading a job."""

    settings: Settings
    modules: dict[str, str]  # The job's file by its module's name.
    parameters: list[str]  # Those that it reads.
    map_side: Dependencies
    reduce_side: Dependencies
    touched: Dependencies  # What loading read. The spec holds until any of this changes.
    sources: dict[str, bytes]
    listings: Listings
    sees_name: bool  # Whether `map` can tell the name of its input.
    reads_by_name: bool  # Whether an input's name may decide what its records are.
    loading_reads_clock: bool  # If so, its constants can go out of date with no file changing.
    memos: tuple[str, ...] = ()  # The names of those that it defines or imports.


class SideInputWanted(NamedTuple):
    """In place of a spec: loading cannot go on without the results of this job."""

    job: str


class Observations(NamedTuple):
    """What a job has read and written while it ran."""

    read: Dependencies
    written: set[str]  # Files, and folders that the job made.
    memos: MemoUse = {}  # noqa: RUF012
    # A missing file or variable that ended the task, and that no other call has asked for.
    fatal: tuple[str, str] | None = None
