"""One file of a log, as it was listed. Nothing here writes to it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mr_cli.base.errors import ChangedError
from mr_cli.base.stamps import stamp_of
from mr_cli.collect.log_files import LogFile
from mr_cli.collect.names import LIVE, Order


@dataclass(eq=False)
class SourceFile:
    path: str
    log: str  # The path of its log's live file, which need not exist.
    order: Order
    status: os.stat_result
    recent: bool  # It was written so lately that another write could leave its mtime as it is.
    finished: bool = False  # Its writer has moved on to a later file.
    deserted: bool = False  # It is its log's last, but a link has left it and writes have ended.

    @property
    def live(self) -> bool:
        return self.order == LIVE

    @contextmanager
    def open(self) -> Iterator[LogFile]:
        """The content as it was listed. A live file may have grown since."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            raise ChangedError(self.path) from None
        with open(descriptor, "rb", buffering=0) as file:
            if not os.path.samestat(os.fstat(descriptor), self.status):
                raise ChangedError(self.path)
            yield LogFile(self.path, file, self.status.st_size, is_source=True)

    def head(self) -> bytes:
        if not self.status.st_size:
            return b""
        with self.open() as content:
            return content.head()

    def unchanged(self) -> bool:
        try:
            return stamp_of(os.stat(self.path)) == stamp_of(self.status)
        except FileNotFoundError:
            return False
