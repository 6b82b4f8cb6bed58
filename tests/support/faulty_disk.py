"""A disk that fails at one chosen operation, and knows what a power loss would leave."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from mr_cli.base.disk import Disk


class PowerLoss(BaseException):
    pass


class FaultyDisk(Disk):
    """All under `top` counts as synced at the start.

    Each file and folder is a node. A sync of a file makes its content last, and a sync of a
    folder makes its names last. The catalog lasts as of its latest durable commit.
    """

    def __init__(self, top, fail_at=None, power=False):
        self.operations = []
        self._top, self._fail_at, self._power = top, fail_at, power
        self._nodes = {}  # By path.
        self._synced = {}  # By node: bytes, or nodes by name.
        self._catalogs = {}
        self._durable_catalogs()
        self._sync([top, *top.rglob("*")])

    def write(self, path, chunks, mode=0o666):
        data = b"".join(chunks)
        if len(self.operations) == self._fail_at:
            super().write(path, [data[: len(data) // 2]], mode)
        self._do("write", path, super().write, path, [data], mode)

    def extend(self, path, chunks):
        data = b"".join(chunks)
        if len(self.operations) == self._fail_at:
            super().extend(path, [data[: len(data) // 2]])
        self._do("extend", path, super().extend, path, [data])

    def link(self, old, new):
        self._do("link", new, super().link, old, new)
        self._nodes[Path(new)] = self._node(Path(old))

    def sync(self, paths):
        self._do("sync", next(iter(paths), ""), self._sync, list(map(Path, paths)))

    def rename(self, old, new):
        self._do("rename", new, super().rename, old, new)
        self._node(Path(old))
        for path in [path for path in self._nodes if path.is_relative_to(old)]:
            self._nodes[new / path.relative_to(old)] = self._nodes.pop(path)

    def remove(self, path):
        self._do("remove", path, super().remove, path)
        self._nodes.pop(Path(path), None)

    def make_folder(self, path, mode=0o777):
        self._do("make_folder", path, super().make_folder, path, mode)

    def remove_folder(self, path):
        self._do("remove_folder", path, super().remove_folder, path)
        self._nodes.pop(Path(path), None)

    def commit(self, transaction, durable):
        self._do("durable commit" if durable else "commit", "a database", transaction)
        if durable and getattr(transaction, "__name__", "") == "commit":
            self._durable_catalogs()
        elif durable:  # SQLite has synced the database of results, unless that is still a draft.
            for path in self._top.glob("result/*.sqlite"):
                with closing(sqlite3.connect(path)) as database:
                    self._synced[self._node(path)] = database.serialize()

    def lose_power(self, keep_names):
        """Drop all that was not synced. With `keep_names`, names and commits got there anyway."""
        if keep_names:
            self._durable_catalogs()
            self._sync(path for path in [self._top, *self._top.rglob("*")] if path.is_dir())
        shutil.rmtree(self._top)
        self._restore(self._top, self._node(self._top))
        for path, data in self._catalogs.items():
            if path.parent.exists():
                path.write_bytes(data)
                path.chmod(0o600)

    def _do(self, name, path, operation, *arguments):
        step = len(self.operations)
        self.operations.append(name)
        if self._power and step >= self._fail_at:
            raise PowerLoss
        if step == self._fail_at:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        operation(*arguments)

    def _node(self, path):
        if path not in self._nodes:
            self._nodes[path] = node = object()
            self._synced[node] = {} if path.is_dir() else b""
        return self._nodes[path]

    def _sync(self, paths):
        for path in paths:
            if path.is_dir():
                inside = [p for p in path.iterdir() if not p.name.startswith("catalog.sqlite")]
                self._synced[self._node(path)] = {p.name: self._node(p) for p in inside}
            else:
                self._synced[self._node(path)] = path.read_bytes()

    def _durable_catalogs(self):
        for path in self._top.glob("reduce/*/.store/catalog.sqlite"):
            with closing(sqlite3.connect(path)) as catalog:
                self._catalogs[path] = catalog.serialize() if path.stat().st_size else b""

    def _restore(self, path, node):
        content = self._synced[node]
        if isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.mkdir(0o700)
            for name, inner in content.items():
                self._restore(path / name, inner)
