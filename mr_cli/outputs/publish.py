"""Bringing a destination in line with a commit, in a way that can always be repeated.

A hidden *manifest* beside the files lists those that are ours. It is written before they are, so
even without the catalog no file of ours is taken for a user's, nor the reverse.
"""

import os
from collections.abc import Iterable
from itertools import pairwise

from mr_cli.errors import MrunError
from mr_cli.layout import manifest_name
from mr_cli.outputs import OUTPUTS
from mr_cli.outputs.base import Files
from mr_cli.outputs.destination import Destination
from mr_cli.outputs.names import caseless
from mr_cli.stamps import Stamp
from mr_cli.text import shown

# The digest and stamp of each file as it was left, the manifest's too.
Published = dict[str, tuple[bytes, Stamp]]

_FEW_DRAFTS = 5000


class Publication:
    def __init__(self, destination: Destination, job: str, files: Files, before: Published) -> None:
        self._destination = destination
        self._job = job
        self._files = files
        self._before = before
        self._manifest = manifest_name(job)
        self._drafts: dict[str, str] = {}
        self._manifests: list[str] = []
        self._gone: list[str] = []

    def exists(self) -> bool:
        return bool(self._destination.stamps([self._manifest]))

    def survey(self) -> list[str]:
        """The paths that are wrong: missing, different or left over. Writes nothing."""
        wanted, before = self._files.digests, self._before
        self._stamps = stamps = self._destination.stamps([*wanted, self._manifest])
        self._wrong = [
            path
            for path, digest in wanted.items()
            if before.get(path) != (digest, stamps.get(path))
            and not (path in stamps and self._destination.holds(path, self._files.content(path)))
        ]
        self._listed = before.keys() - {self._manifest}
        self._ours = set(self._listed)
        if before.get(self._manifest) != (b"", stamps.get(self._manifest)):
            self._listed = self._read_manifest() if self._manifest in stamps else set()
            self._ours |= self._listed
        self._gone = sorted(self._ours - wanted.keys())
        return self._wrong + self._gone

    def prepare(self) -> None:
        """Write all that is needed, out of sight, and raise whatever would fail `finish`."""
        destination, wanted = self._destination, self._files.digests.keys()
        if self.survey():
            taken = [path for path in self._wrong if path in self._stamps]
            destination.check_way(self._wrong, taken, self._gone)
            self._check_ours(taken)
        for path in self._wrong:
            self._drafts[path] = destination.draft(self._files.content(path))
        # One manifest that claims both the old and the new files, then one for just the new.
        lists = [self._listed, self._ours | wanted, set(wanted)]
        for earlier, paths in pairwise(lists):
            same = paths == earlier
            self._manifests.append("" if same else destination.draft(_manifest_text(paths)))
        destination.sync_drafts([*self._drafts.values(), *filter(None, self._manifests)])

    def finish(self) -> Published:
        destination, wanted = self._destination, self._files.digests
        claim, release = self._manifests
        # Each step is durable before the next begins, so the manifest never lacks a file of ours.
        if claim:
            destination.put({self._manifest: claim})
            destination.sync()
        if self._gone:
            destination.remove(self._gone)
        if self._drafts:
            destination.put(self._drafts)
        destination.sync()
        if release and wanted:
            destination.put({self._manifest: release})
        elif release:
            destination.remove([self._manifest])
        destination.sync()
        if self._drafts or claim or release:
            self._stamps.pop(self._manifest, None)
            self._stamps |= destination.stamps([*self._drafts, self._manifest])
        return {path: (wanted.get(path, b""), stamp) for path, stamp in self._stamps.items()}

    def __enter__(self) -> "Publication":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A signal must end the run at once. The next one removes what is left.
        if not (isinstance(error, KeyboardInterrupt) and len(self._drafts) > _FEW_DRAFTS):
            self._destination.drop_drafts()

    def _check_ours(self, taken: list[str]) -> None:
        foreign = [path for path in taken if path not in self._ours]
        # Where case is ignored, a file of ours may answer to another spelling.
        leaving = set(map(caseless, self._gone)) if foreign else set()
        for path in foreign:
            if caseless(path) not in leaving and not self._destination.is_folder(path):
                place = shown(f"{self._destination.place}/{path}")
                raise MrunError(f"{place} is in a result's way, and is not mrun's. Move it.")

    def _read_manifest(self) -> set[str]:
        """Only paths of this job count: the manifest says what may be deleted."""
        paths = os.fsdecode(self._destination.read(self._manifest)).split("\n")
        tables = [f"{self._job}.{output}" for output in OUTPUTS]
        inside = f"{self._job}/"
        return {p for p in paths if p in tables or (p.startswith(inside) and "/." not in p)}


def _manifest_text(paths: Iterable[str]) -> list[bytes]:
    return [os.fsencode("".join(f"{path}\n" for path in sorted(paths)))]
