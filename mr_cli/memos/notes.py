"""The notes beside an answer: what its call read, and what it counted."""

import json
import os
import sys
from typing import Any, NamedTuple

from mr_cli.dependencies import packages
from mr_cli.dependencies.look import CONTENT_KINDS, complete, digest, look, matches
from mr_cli.job.context import MemoCall
from mr_cli.job.loader import Job
from mr_cli.stamps import file_digest, stamp_now
from mr_cli.store.records import Dependencies, Seen

_OF_PACKAGES = ("package", "build")
_PER_MACHINE = ("build", "program")  # A cluster's machines may differ in these.
_MOST_CACHED = 4096


class Notes(NamedTuple):
    read: Dependencies
    counts: dict[str, int]


class Notary:
    """Writes notes, and tells whether old ones still hold. Requires the session's lock."""

    def __init__(self, job: Job) -> None:
        self.verdicts: dict[bytes, Notes | None] = {}
        self._job, self._root, self._recorder = job, job.ref.root, job.observer.recorder
        self._looks: Dependencies = {}

    def write(self, read: Dependencies, call: MemoCall, paths: list[str]) -> list[Any]:
        """The entries for what a call read. The content of `paths` is in its key already."""
        entries: list[Any] = []
        inside = tuple(f"{self._recorder.name(path, even_input=True)}/" for path in paths)
        for (kind, name), seen in sorted(read.items()):
            if kind not in _OF_PACKAGES and not f"{name}/".startswith(inside):
                if now := self._settled(kind, name, seen, call):
                    stamps: Any = now.stamp
                    kind = "file" if kind in CONTENT_KINDS else kind
                    entries.append([kind, name, now.digest.hex(), stamps and stamps[0][1]])
                    if kind == "matches":
                        files = {
                            ("file", n): self._look("file", n) for n in matches(name, self._root)
                        }
                        entries += self.write(files, call, paths)
        # One entry stands for all packages, of which there may be dozens.
        names = sorted({n for kind, n in read if kind == "package" and self._is_installed(n)})
        for kind in _OF_PACKAGES if names else ():
            entries.append([kind, names, self._of_packages(kind, names).hex(), None])
        return [entry for entry in entries if not self._varies(entry[0])]

    def judge(self, data: bytes) -> Notes | None:
        """The notes, if all that they list is as it was. It then is a dependency of the job."""
        if len(self.verdicts) > _MOST_CACHED:
            self.verdicts.clear()
        self.verdicts[data] = notes = self._holding(json.loads(data) if data else {})
        for (kind, name), seen in notes.read.items() if notes else ():
            if kind not in CONTENT_KINDS or self._recorder.name(os.path.join(self._root, name)):
                self._recorder.note(kind, name, seen)
                if kind == "file" and seen.stamp and _in_child():
                    # The worker knows of its children's reads only by their opens.
                    os.close(os.open(os.path.join(self._root, name), os.O_RDONLY | os.O_NONBLOCK))
        return notes

    def content(self, path: str) -> bytes:
        """The digest of a file or a folder that is given as a `Path`."""
        recorder, full = self._recorder, os.path.abspath(path)
        if os.path.isdir(full):
            recorder.read("listing", full)
            return digest([(n, self.content(f"{full}/{n}")) for n in sorted(os.listdir(full))])
        os.stat(full)  # A missing file is an error.
        recorder.read("file", full)
        return self._content(full)

    def _content(self, path: str) -> bytes:
        stamp, known = stamp_now(path), self._looks.get(("content", path))
        if not known or known.stamp != stamp:
            known = self._looks["content", path] = Seen(stamp, file_digest(path))
        return known.digest

    def _holding(self, notes: dict[str, Any]) -> Notes | None:
        read: Dependencies = {}
        for kind, name, expected, stamp in notes.get("read", ()):
            if self._varies(kind):
                continue
            if kind in _OF_PACKAGES:
                now = self._of_packages(kind, name)
                read |= {(kind, one): self._look(kind, one) for one in name}
            else:
                then = Seen([(name, tuple(stamp))], bytes.fromhex(expected)) if stamp else None
                read[kind, name] = self._look(kind, name, then)
                now = read[kind, name].digest
            if now.hex() != expected:
                return None
        return Notes(read, notes.get("counts", {}))

    def _settled(self, kind: str, name: str, seen: Seen, call: MemoCall) -> Seen | None:
        """The dependency as the call found it, or None if it is the job's own product."""
        if kind == "environment":
            return None if name in self._recorder.secrets else seen
        native, written = self._job.observer.native, self._recorder.written
        path = os.path.join(self._root, name)
        if name in call.written or (native and native.made(name)):
            return None
        now = self._look(kind, name)
        then = complete((kind, name), seen, self._root, now)
        if then.digest == now.digest:
            return now
        if kind == "listing":
            own = any((os.path.dirname(other) or ".") == name for other in list(written))
            return None if own else then
        own = name in written or kind == "database" or not os.path.exists(path)
        return None if own else then

    def _look(self, kind: str, name: str, before: Seen | None = None) -> Seen:
        known = self._looks.get((kind, name))
        if not (known and kind in _OF_PACKAGES):  # A process goes on with those that it loaded.
            known = self._looks[kind, name] = look(kind, name, self._root, known or before)
        return known

    def _of_packages(self, kind: str, names: list[str]) -> bytes:
        return digest([self._look(kind, name).digest for name in names])

    def _is_installed(self, package: str) -> bool:
        """Libraries look for many optional packages, and installing one changes few answers."""
        if ("installed", package) not in self._looks:
            self._looks["installed", package] = Seen(bool(packages.build(package)), b"")
        return bool(self._looks["installed", package].stamp)

    def _varies(self, kind: str) -> bool:
        return bool(self._job.ref.mirror) and kind in _PER_MACHINE


def _in_child() -> bool:
    processes = sys.modules.get("multiprocessing")
    return bool(processes and processes.parent_process())


def encoded(entries: list[Any], counts: dict[str, int]) -> bytes:
    notes = {name: part for name, part in (("read", entries), ("counts", counts)) if part}
    return json.dumps(notes, separators=(",", ":")).encode() if notes else b""
