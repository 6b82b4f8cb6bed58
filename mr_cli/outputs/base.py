"""What the engine asks of each `OUTPUT`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from mr_cli.base.stamps import Stamp
from mr_cli.outputs.destination import Destination
from mr_cli.store.pages import Rows
from mr_cli.store.records import KeyColumns, Page
from mr_cli.store.results import Snapshot

FileState = tuple[bytes, Stamp]  # The digest and stamp that a run left a file with.


class CommittedResults(NamedTuple):
    """The results of one commit, which an output turns into files."""

    results: Snapshot
    key_columns: KeyColumns = None
    reported: list[Page] | None = None  # The results as the last finished run left them.


class SharedFile(Protocol):
    """A file that users may add to, so it is changed where it lies and never just replaced."""

    def is_wrong(self, destination: Destination, left: FileState | None) -> bool:
        """Whether the file differs from the results. This writes nothing."""

    def prepare(self, destination: Destination, left: FileState | None) -> None:
        """Make the changes where no reader sees them. Raise now whatever would fail `finish`."""

    def finish(self) -> FileState | None:
        """Let readers see the changes. Return None if the file holds no results any more."""

    def close(self) -> None:
        """Undo whatever was prepared and not finished."""


class FileSet(NamedTuple):
    """The files to publish, by paths that begin with the job's name."""

    digests: dict[str, bytes]
    content: Callable[[str], Iterable[bytes]] = lambda path: ()
    # The page and row of each file that holds one result. Workers can write these.
    rows: Mapping[str, tuple[Page, int]] = {}
    shared: Mapping[str, SharedFile] = {}


class Output:
    """The base of all outputs. By itself it is `OUTPUT = "none"`, and publishes nothing.

    Workers call `sizes` and `encode_page`. The coordinator calls the rest.
    """

    ending: str | None = None  # What follows the job's name in the path of its results.
    lenient = True  # Whether a result may hold values that JSON cannot.
    takes_bytes = False  # Whether a result may be `bytes`, even if the output is not lenient.
    keeps_groups = False  # Whether each key's values are published too.

    def check(self) -> None:
        """Raise if a package that this output needs is not installed."""

    def sizes(self, rows: Rows) -> list[int]:
        """The bytes that each row counts for in a page.

        They decide where a full page ends, so a change here changes the digest of the results.
        """
        return list(map(len, rows.lines))

    def encode_page(self, rows: Rows, key_columns: KeyColumns) -> tuple[Any, Any]:
        """What `files` will need of a page: a `summary` for the catalog, and its `OUTPUT` blob.

        Neither may hold a class of the job's, which the coordinator could not unpickle.
        """
        return None, None

    def files(self, source: CommittedResults) -> FileSet:
        return FileSet({})

    def leftovers(self, results: Snapshot) -> Mapping[str, SharedFile]:
        """The shared files to take the results out of, once a job has another `OUTPUT`."""
        return {}

    def ending_for(self, results: Snapshot) -> str | None:
        return self.ending
