"""What the engine asks of each `OUTPUT`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from mr_cli.base.stamps import Stamp
from mr_cli.outputs.destination import Destination
from mr_cli.store.pages import Rows
from mr_cli.store.records import KeyColumns, Page
from mr_cli.store.results import Snapshot

Left = tuple[bytes, Stamp]  # The digest and stamp of a file as a run left it.


class Source(NamedTuple):
    """What an output makes its files of."""

    results: Snapshot
    key_columns: KeyColumns = None
    reported: list[Page] | None = None  # The results as the last finished run left them.


class SharedFile(Protocol):
    """A file that users may add to, so it is changed where it lies and never just replaced."""

    def is_wrong(self, destination: Destination, left: Left | None) -> bool:
        """Writes nothing."""

    def prepare(self, destination: Destination, left: Left | None) -> None:
        """Make the changes out of sight, and raise whatever would fail `finish`."""

    def finish(self) -> Left | None:
        """Show the changes. The result is None if the file holds no results any more."""

    def close(self) -> None:
        """Undo whatever was prepared and not finished."""


class Files(NamedTuple):
    """The files that a commit stands for, by paths that begin with the job's name."""

    digests: dict[str, bytes]
    content: Callable[[str], Iterable[bytes]] = lambda path: ()
    # For the files that are one row's each, and that workers can write: the page and the row.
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

    def files(self, source: Source) -> Files:
        return Files({})

    def leftovers(self, results: Snapshot) -> Mapping[str, SharedFile]:
        """This output's shared files with no results in them, for a job that has given it up."""
        return {}

    def ending_for(self, key_columns: KeyColumns) -> str | None:
        return self.ending
