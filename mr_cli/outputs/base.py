"""What the engine asks of each `OUTPUT`."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mr_cli.keys import Key
from mr_cli.store.pages import ResultFile, Rows
from mr_cli.store.results import Snapshot

Dumps = Callable[[Any, bool], bytes]  # `json_text.dumps`, which the coordinator need not import.


class Files(NamedTuple):
    """The files that a commit stands for."""

    digests: dict[str, bytes]  # By path, which begins with the job's name.
    content: Callable[[str], Iterable[bytes]]


class Output:
    """This class is `OUTPUT = "none"`. Workers call `encode_*`, and the coordinator `files`."""

    ending: str | None = None  # What follows the job's name in the path of its results.
    lenient = True  # Whether a result may hold values that JSON cannot.
    keeps_groups = False  # Whether each key's values are published too.

    def encode_result(self, key: Key, value: Any, dumps: Dumps) -> ResultFile | None:
        """The file of one result, if it has one of its own."""
        return None

    def encode_page(self, rows: Rows) -> tuple[Any, Any]:
        """What `files` will need of a page: its `schema`, and its `ENCODED` column."""
        return None, None

    def files(self, results: Snapshot, key_columns: tuple[str, ...] | None) -> Files:
        return Files({}, lambda path: ())
