"""Bringing a destination in line with a commit, in a way that can always be repeated.

The job's manifest lies beside the files, so even without the catalog no file of ours is taken for
a user's, nor the reverse.
"""

from collections.abc import Iterable
from itertools import pairwise

from mr_cli.base.errors import MrunError
from mr_cli.base.layout import manifest_name
from mr_cli.base.text import shown
from mr_cli.outputs import OUTPUTS, output_named
from mr_cli.outputs.base import FileSet, FileState
from mr_cli.outputs.destination import Destination
from mr_cli.outputs.drafts import PageDrafts, write_drafts
from mr_cli.outputs.manifest import Manifest
from mr_cli.outputs.names import caseless, parents
from mr_cli.store.results import Snapshot

Published = dict[str, FileState]  # By path. The manifest is among them.

_FEW_DRAFTS = 5000  # Removing more than this would delay the exit after Ctrl-C noticeably.


class Publication:
    def __init__(
        self, destination: Destination, results: Snapshot, files: FileSet, before: Published
    ) -> None:
        self._destination = destination
        self._results, self._job = results, results.job
        self._files = files
        self._shared = dict(files.shared)
        self._before = before
        self._manifest = Manifest(destination, manifest_name(self._job))
        self._drafts: dict[str, str] = {}
        self._folders: list[str] = []  # The folders that were made for drafts.
        self._manifest_drafts: list[str] = []
        self._gone: list[str] = []

    def exists(self) -> bool:
        return bool(self._destination.stamps([self._manifest.name]))

    def survey(self) -> list[str]:
        """The paths that are wrong: missing, different or left over. Writes nothing."""
        self._compare()
        left, shared = self._before.get, self._shared.items()
        wrong = [path for path, file in shared if file.is_wrong(self._destination, left(path))]
        return self._wrong + wrong + self._gone

    def prepare(self) -> None:
        """Write all that is needed, out of sight, and raise whatever would fail `finish`."""
        for drafts in self.begin():
            write_drafts(self._destination.disk, self._results.segments, drafts)
        self.sync()

    def begin(self) -> list[PageDrafts]:
        """The first half of `prepare`. The caller writes the drafts that it returns."""
        destination = self._destination
        self._compare()
        if self._wrong or self._gone:
            taken = [path for path in self._wrong if path in self._stamps]
            destination.check_way(self._wrong, taken, self._gone)
            self._check_ours(taken)
        for path, shared in self._shared.items():
            shared.prepare(destination, self._before.get(path))
        self._drafts = self._reserve_drafts()
        pages: list[PageDrafts] = []
        for path, draft in self._drafts.items():
            if path not in self._files.rows:
                destination.disk.write(draft, self._files.content(path))
                continue
            page, row = self._files.rows[path]
            if not pages or pages[-1].page is not page:
                pages.append(PageDrafts(page, {}))
            pages[-1].paths[row] = draft
        # Two manifests: one of the old and the new files for the time of the switch, and one of
        # just the new. Neither is written if it would change nothing.
        for earlier, paths in pairwise([self._listed, self._ours | self._wanted, self._wanted]):
            same = paths == earlier
            self._manifest_drafts.append("" if same else self._manifest.draft(paths))
        return pages

    def sync(self) -> None:
        """The second half of `prepare`."""
        drafts = [*self._drafts.values(), *self._folders, *filter(None, self._manifest_drafts)]
        self._destination.sync_drafts(drafts)

    def finish(self) -> Published:
        destination, wanted = self._destination, self._files.digests
        claim, release = self._manifest_drafts
        # Each step is durable before the next begins, so the manifest never lacks a file of ours.
        if claim:
            self._manifest.put(claim)
            destination.sync()
        shared = {path: left for path, file in self._shared.items() if (left := file.finish())}
        if self._gone:
            destination.remove(self._gone)
        if self._moves:
            destination.put(self._moves)
        destination.sync()
        if release and self._wanted:
            self._manifest.put(release)
        elif release:
            destination.remove([self._manifest.name])
        destination.sync()
        if self._drafts or claim or release:
            self._stamps.pop(self._manifest.name, None)
            self._stamps |= destination.stamps([*self._drafts, self._manifest.name])
        return {p: (wanted.get(p, b""), stamp) for p, stamp in self._stamps.items()} | shared

    def __enter__(self) -> "Publication":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for shared in self._shared.values():
            shared.close()
        # A signal must end the run at once. The next one removes what is left.
        if not (isinstance(error, KeyboardInterrupt) and len(self._drafts) > _FEW_DRAFTS):
            self._destination.drop_drafts()

    def _compare(self) -> None:
        """Find the files that are wrong, and those that are gone, among all but the shared ones."""
        destination, wanted, before = self._destination, self._files.digests, self._before
        sought: Iterable[str] = wanted
        if destination.is_bare(self._job):  # Then no file in it needs looking for.
            inside = f"{self._job}/"
            sought = [path for path in wanted if not path.startswith(inside)]
        self._stamps = stamps = destination.stamps([*sought, self._manifest.name])
        self._wrong = [
            path
            for path, digest in wanted.items()
            if before.get(path) != (digest, stamps.get(path)) and not self._holds(path)
        ]
        self._listed = before.keys() - {self._manifest.name}
        self._ours = set(self._listed)
        if before.get(self._manifest.name) != (b"", stamps.get(self._manifest.name)):
            self._listed = self._read_manifest() if self._manifest.name in stamps else set()
            self._ours |= self._listed
        self._wanted = wanted.keys() | self._files.shared.keys()
        gone = self._ours - self._wanted
        for name in OUTPUTS:
            if f"{self._job}.{name}" in gone:
                self._shared |= output_named(name).leftovers(self._results)
        self._gone = sorted(gone - self._shared.keys())

    def _holds(self, path: str) -> bool:
        """Whether a file has the wanted content, though the catalog does not say so."""
        stamp, left = self._stamps.get(path), self._before.get(path)
        # The file is missing, or is untouched and so has the content of the last run.
        if stamp is None or (left and left[1] == stamp):
            return False
        return self._destination.holds(path, self._files.content(path))

    def _reserve_drafts(self) -> dict[str, str]:
        """Where each wrong file is drafted. A new folder is drafted whole, to be moved at once."""
        destination, inside = self._destination, f"{self._job}/"
        if not (self._wrong and self._wrong[0].startswith(inside) and destination.lacks(self._job)):
            self._moves = dict(zip(self._wrong, destination.reserve(len(self._wrong))))
            return self._moves
        (top,) = destination.reserve(1)
        self._moves = {self._job: top}
        self._folders = [top + folder[len(self._job) :] for folder in sorted(parents(self._wrong))]
        for folder in self._folders:
            destination.disk.make_folder(folder)
        return {path: top + path[len(self._job) :] for path in self._wrong}

    def _check_ours(self, taken: list[str]) -> None:
        foreign = [path for path in taken if path not in self._ours]
        # Where case is ignored, a file of ours may answer to another spelling.
        leaving = set(map(caseless, self._gone)) if foreign else set()
        for path in foreign:
            if caseless(path) not in leaving and not self._destination.is_folder(path):
                place = shown(f"{self._destination.place}/{path}")
                raise MrunError(f"{place} is in a result's way, and is not mrun's. Move it.")

    def _read_manifest(self) -> set[str]:
        """The listed paths that this job could have written. No others may be deleted."""
        tables = [f"{self._job}.{output}" for output in OUTPUTS]
        inside = f"{self._job}/"
        return {path for path in self._manifest.read() if path in tables or path.startswith(inside)}
