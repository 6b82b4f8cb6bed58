"""What a store of the last release's format hands on to the one that is rebuilt in its place.

The text of its pages is stored as it is today. So its results can stay as those last reported, and
the first run after an upgrade tells what has changed, as any other run does.
"""

import pickle
import sqlite3
from contextlib import closing, suppress
from io import BytesIO
from typing import Any

from mr_cli.store.catalog import record_digest
from mr_cli.store.records import Page, State, Version
from mr_cli.store.segments import Pack

_FORMAT = 2
_REPORTED, _HISTORY, _FOLLOWED = 7, 12, 13  # Their positions in that format's state.


class _Fields(tuple[Any, ...]):
    """Stands for every class of the old records, which may have gone or changed."""

    def __new__(cls, *fields: Any) -> "_Fields":
        return super().__new__(cls, fields)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _Fields


def handed_on(catalog: str) -> State | None:
    """An empty state with the reported results and their history, if the catalog has those."""
    with suppress(sqlite3.Error, pickle.UnpicklingError), closing(sqlite3.connect(catalog)) as old:
        if old.execute("PRAGMA user_version").fetchone() != (_FORMAT,):
            return None
        for record, digest in old.execute(
            "SELECT record, digest FROM records WHERE name = 'state'"
        ):
            if isinstance(record, bytes) and record_digest("state", record) == digest:
                return _converted(_Unpickler(BytesIO(record)).load())
    return None


def _converted(state: _Fields) -> State | None:
    if state[_REPORTED] is None:
        return None
    return State.empty()._replace(
        reported=_pages(state[_REPORTED]),
        history=tuple(Version(name, _pages(went), came) for name, went, came in state[_HISTORY]),
        followed=state[_FOLLOWED],
    )


def _pages(old: list[_Fields]) -> list[Page]:
    """Only their tokens and lines can be read."""
    return [Page._make([*fields, None, Pack(*pack)]) for *fields, _, pack in old]
