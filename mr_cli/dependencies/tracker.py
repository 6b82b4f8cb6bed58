"""The coordinator's account, during a run, of what the workers have seen the job read and write."""

import os
from collections.abc import Iterable

from mr_cli.dependencies.compare import describe, differences
from mr_cli.dependencies.look import (
    MISSING,
    PATH_KINDS,
    SQLITE_LOG,
    UNMATCHED,
    WRITTEN,
    Key,
    complete,
    look,
    look_again,
)
from mr_cli.protocol.job import MemoUse, Observations
from mr_cli.store.records import Dependencies, Fingerprint, Seen

# Among a side's observations if the kernel has told of some. Any look at it gives the same.
SEEN_BY_KERNEL = "mrun", "observer"


class Tracker:
    """Adds to the `observed` of the two sides, and to `cached`, in place.

    While the job writes a path, what it has read of that path is marked `WRITTEN`. At the end the
    path counts as the run left it.
    """

    def __init__(
        self,
        root: str,
        sides: tuple[Fingerprint, Fingerprint],
        cached: Dependencies,
        earlier: Iterable[Dependencies],
    ) -> None:
        """`earlier` has what the last commit observed on the map side and on the reduce side."""
        self._root, self._cached = root, cached
        self._map, self._reduce = (side.observed for side in sides)
        self._earlier = list(earlier)
        self._written: dict[str, Seen] = {}  # Each as it was found.
        self._ignored: set[str] = set()
        self._written_in: set[str] = set()  # Their folders.
        self.memos: MemoUse = {}
        self._unsaved: Dependencies = {}
        self._unsteady: set[Key] = set()

    def note(self, news: Observations, mapping: bool) -> None:
        for memo, (hits, calls) in news.memos.items():
            old = self.memos.get(memo, (0, 0))
            self.memos[memo] = old[0] + hits, old[1] + calls
        for (_, name), before in news.written.items():
            self._wrote(name, before)
        for name in news.ignored - self._ignored:
            self._wrote(name, UNMATCHED)
            self._ignored.add(name)
        if news.exact and SEEN_BY_KERNEL not in self._map:
            self._add(SEEN_BY_KERNEL, look(*SEEN_BY_KERNEL, self._root), mapping=True)
        if news.blind:
            self._inherit()
        for key, seen in news.read.items():
            new = key not in self._map
            if key[0] != "secret":
                self._add(key, seen, mapping)
            if new and key == news.fatal:  # No kept work rests on its being absent.
                self._unsaved.pop(key, None)

    def unsaved(self) -> Dependencies:
        """What the map side has gained since the last call."""
        unsaved, self._unsaved = self._unsaved, {}
        return unsaved

    def reads_own_output(self) -> bool:
        return any(seen == WRITTEN and key[0] == "file" for key, seen in self._all().items())

    def settle(self) -> None:
        """Take the paths that the job wrote as it has left them. Requires that no task runs."""
        made = (name for name, before in self._written.items() if before == MISSING)
        temporary = {
            name for name in made if not self._exists(name) and not name.endswith(SQLITE_LOG)
        }
        temporary |= self._ignored
        left: Dependencies = {}
        for holder in (self._map, self._reduce, self._cached):
            for key, seen in list(holder.items()):
                # The size of a log that the job only appends to is nothing that it depends on.
                unread = seen == WRITTEN and key[0] in ("path", "time")
                if unread or (temporary and key[0] in PATH_KINDS and _within(key[1], temporary)):
                    del holder[key]
                elif seen == WRITTEN:
                    holder[key] = left[key] = left.get(key) or look(*key, self._root)
                    self._unsteady.discard(key)

    def changed(self) -> list[str]:
        """What has changed since the job read it, and is now unmatched. Requires `settle`."""
        seen = self._all()
        keys = self._unsteady.union(differences(seen, look_again(seen, self._root))) & seen.keys()
        for key in keys & self._map.keys():
            self._map[key] = self._unsaved[key] = UNMATCHED
        return describe(keys)

    def _wrote(self, name: str, before: Seen) -> None:
        if name in self._written:
            return
        self._written[name] = before
        self._written_in.add(folder := os.path.dirname(name) or ".")
        for key in [*((kind, name) for kind in PATH_KINDS), ("listing", folder)]:
            for holder in (self._map, self._reduce, self._cached):
                if key in holder:
                    holder[key] = WRITTEN
            if key in self._map:
                self._unsaved[key] = WRITTEN

    def _inherit(self) -> None:
        """This run cannot see native reads, so it keeps those that an earlier one saw."""
        earlier, self._earlier = self._earlier, []
        if earlier and SEEN_BY_KERNEL in earlier[0]:
            for observed, mapping in zip(earlier, (True, False)):
                known = self._map if mapping else self._all()
                for key in observed.keys() - known.keys():
                    if key[0] in PATH_KINDS or key == SEEN_BY_KERNEL:
                        self._add(key, look(*key, self._root, observed[key]), mapping)

    def _add(self, key: Key, seen: Seen, mapping: bool) -> None:
        holder = self._map if mapping or key in self._map else self._reduce
        known = holder.get(key)
        kind, name = key
        own = name in self._written or (kind == "listing" and name in self._written_in)
        if known == WRITTEN or (own and kind in PATH_KINDS):
            seen = self._cached[key] = WRITTEN
        else:
            told, seen = seen, complete(key, seen, self._root, known or self._known_earlier(key))
            # A worker knows only the stamp, so it is outdated even if the file is just touched.
            self._cached.setdefault(key, told if told.stamp else seen)
        if known and known.digest == seen.digest:
            return
        if known and seen != WRITTEN:  # Two versions have been used, so no later look may match.
            self._unsteady.add(key)
            seen = UNMATCHED
        holder[key] = seen
        if holder is self._map:
            self._unsaved[key] = seen

    def _known_earlier(self, key: Key) -> Seen | None:
        """Its digest spares reading a large file again."""
        found = (side.get(key) for side in (self._reduce, *self._earlier))
        return next((seen for seen in found if seen and seen.stamp), None)

    def _all(self) -> Dependencies:
        return self._map | self._reduce

    def _exists(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self._root, name))


def _within(name: str, folders: set[str]) -> bool:
    while name.strip("/") and name not in folders:
        name = os.path.dirname(name)
    return name in folders
