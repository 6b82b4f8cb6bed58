"""Telling a SQLite database that a job queries from one that it only writes, such as a log."""

import os
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from mr_cli.dependencies.look import defer
from mr_cli.job.recorder import Recorder
from mr_cli.store.records import Seen

_DELETE, _INSERT, _READ, _UPDATE = 9, 18, 20, 23  # SQLite's codes for what a statement does.


class Databases:
    def __init__(self, recorder: Recorder) -> None:
        self.files: dict[str, Seen] = {}  # Each database as the job first found it.
        self._recorder = recorder

    def install(self, aside: Callable[..., None]) -> None:
        """Give each connection an authorizer, which SQLite asks about every new statement.

        Requires that `sqlite3` has not yet taken `connect` from its native module.
        """
        import _sqlite3

        connect = _sqlite3.connect

        @wraps(connect)
        def connect_and_watch(database: Any, *rest: Any, **options: Any) -> Any:
            names = self._names(os.fsdecode(database))
            new: list[bool] = []
            aside(lambda: new.append(bool(names) and not os.path.exists(names[0])))
            connection = connect(database, *rest, **options)
            connection.set_authorizer(partial(self._authorize, names, any(new)))
            return connection

        _sqlite3.connect = connect_and_watch

    def connect(self, address: str) -> None:
        for name in self._names(address):
            if name not in self.files:
                self.files[name] = defer("database", name, self._recorder.root)
                self._recorder.add("database", name, self.files[name])

    def _names(self, address: str) -> list[str]:
        """The database and its write-ahead log, which may hold the latest commits."""
        if address.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            address = unquote(urlsplit(address).path)
        name = self._recorder.name(address) if address not in ("", ":memory:") else None
        return [name, f"{name}-wal"] if name else []

    def _authorize(self, names: list[str], new: bool, action: int, table: Any, *rest: Any) -> int:
        recorder = self._recorder
        of_the_job = rest[1] in ("main", None) and not str(table).startswith("sqlite_")
        for name in names:
            if action == _READ and of_the_job:
                recorder.add("file", name, self.files.get(name))
            elif action in (_INSERT, _UPDATE, _DELETE) and (of_the_job or new):
                recorder.wrote(os.path.join(recorder.root, name))
        return 0  # Allowed.
