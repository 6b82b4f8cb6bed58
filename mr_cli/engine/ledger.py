"""Keeping account, during a run, of what the workers have seen the job read and write."""

import os

from mr_cli.dependencies.look import (
    PATH_KINDS,
    UNMATCHED,
    complete,
    describe,
    differences,
    is_own,
    look,
    look_again,
)
from mr_cli.engine.stage import LoadedJob
from mr_cli.protocol.job import MemoUse, Observations
from mr_cli.store.records import Dependencies, Fingerprint, Seen

_MARK = Seen(None, b"mark")
_OF_A_FILE = {*PATH_KINDS, "writing", "written"}


class Ledger:
    """Adds to the `observed` of the two fingerprints, and to the job's `cached`, in place."""

    def __init__(
        self,
        job: LoadedJob,
        map_side: Fingerprint,
        reduce_side: Fingerprint,
        memos: dict[str, dict[str, int]],
    ) -> None:
        """`memos` is the report's, and gains the use of each."""
        self._root, cached = job.ref.root, job.cached
        self._memos, self._memo_paths = memos, job.stage.memos
        self._count(dict.fromkeys(job.spec.memos, (0, 0)))
        self._loaded = map_side.loaded
        self._map, self._reduce, self._cached = map_side.observed, reduce_side.observed, cached
        self._unsaved: Dependencies = {}
        self._unsteady: set[tuple[str, str]] = set()
        self._remade: set[str] = set()  # By native code, which then read them.

    def note(self, news: Observations, mapping: bool) -> None:
        self._count(news.memos)
        for name in news.written:
            self._add(("writing", name), _MARK, mapping=True)
        for (kind, name), seen in news.read.items():
            if kind == "secret":
                continue
            if kind == "output":
                self._remade.add(name)
            elif ("written", name) in self._map and ("writing", name) not in self._map:
                if kind == "file" or (kind == "opened" and not self._knows("database", name)):
                    kind = "output"
            new = (kind, name) not in self._map
            self._add((kind, name), seen, mapping)
            if new and (kind, name) == news.fatal:  # No kept work rests on its being absent.
                self._unsaved.pop((kind, name), None)

    def unsaved(self) -> Dependencies:
        """What the map side has gained since the last call."""
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def reads_own_output(self) -> bool:
        return any(self._read_back(name) for kind, name in self._map if kind == "writing")

    def settle(self) -> None:
        """Take the files that the job wrote as it has left them. Requires that no task runs."""
        written = {name for kind, name in self._map if kind == "writing"}
        outputs = {name for name in written if self._read_back(name)} | self._remade
        marked = {name for name in written if any(self._knows(k, name) for k in PATH_KINDS)}
        folders = written | {os.path.dirname(name) or "." for name in written}
        for holder in (self._map, self._reduce, self._cached):
            for kind, name in list(holder):
                if kind in ("listing", "matches"):
                    if (name if kind == "listing" else os.path.dirname(name) or ".") in folders:
                        holder[kind, name] = look(kind, name, self._root)
                    continue
                # Most likely native code wrote a file that was missing.
                appeared = kind == "missing" and self._exists(name)
                own = name in (outputs if kind == "output" else written) and kind in _OF_A_FILE
                if appeared or own:
                    del holder[kind, name]
        for name in filter(self._exists, marked):  # The others were temporary.
            self._map["written", name] = look("written", name, self._root)
        for name in filter(self._exists, outputs):
            key = "output", name
            self._map[key] = self._cached[key] = look(*key, self._root)
            self._unsteady.discard(key)

    def changed(self) -> list[str]:
        """What has changed since the job read it, and is now unmatched. Requires `settle`."""
        seen = self._map | self._reduce
        keys = self._unsteady.union(differences(seen, look_again(seen, self._root))) & seen.keys()
        keys = {key for key in keys if not is_own(key, self._map)}
        for key in keys & self._map.keys():
            self._map[key] = self._unsaved[key] = UNMATCHED
        return describe(keys)

    def _count(self, use: MemoUse) -> None:
        for name, (hits, calls) in use.items():
            from mr_cli.memos.usage import size

            old = self._memos.get(name, {"hits": 0, "calls": 0})
            totals = {"hits": old["hits"] + hits, "calls": old["calls"] + calls}
            self._memos[name] = {**totals, "bytes": size(self._memo_paths, name)}

    def _add(self, key: tuple[str, str], seen: Seen, mapping: bool) -> None:
        holder = self._map if mapping or key in self._map else self._reduce
        known = holder.get(key)
        seen = complete(key, seen, self._root, known or self._reduce.get(key))
        if key[0] != "writing":
            self._cached.setdefault(key, seen)
        if known and known.digest == seen.digest:
            return
        if known:  # Two versions have been used, so no later look may match.
            self._unsteady.add(key)
        holder[key] = UNMATCHED if known else seen
        if holder is self._map:
            self._unsaved[key] = holder[key]

    def _knows(self, kind: str, name: str) -> bool:
        return any((kind, name) in holder for holder in (self._loaded, self._map, self._reduce))

    def _read_back(self, name: str) -> bool:
        """Whether the job reads a file that it writes. SQLite opens a database just to add rows."""
        natively = self._knows("opened", name) and not self._knows("database", name)
        return natively or self._knows("file", name) or self._knows("output", name)

    def _exists(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self._root, name))
