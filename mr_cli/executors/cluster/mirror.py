"""The folder on a cluster's worker that holds copies of a job's files, under their full paths."""

import os
from collections.abc import Sequence
from contextlib import suppress

from mr_cli.base.errors import MrunError
from mr_cli.dependencies.look import LOOK_HERE, complete, look
from mr_cli.executors.cluster.bundles import Bundle, travels
from mr_cli.protocol.job import JobRef, Observations

# A cluster's machines may have other builds of one package, and other shells. A copy has a time
# of its own.
_PER_MACHINE = ("build", "program", "time")


class Mirror:
    def __init__(self, folder: str, ref: JobRef) -> None:
        self.folder = os.path.realpath(folder)
        self.version = 0  # Rises whenever it gains something.
        self._ref = ref
        self._unpacked = 0
        self._environment: dict[str, str | None] = {}

    def ref(self) -> JobRef:
        ref, folder = self._ref, self.folder
        return ref._replace(
            path=folder + ref.path,
            root=folder + ref.root,
            sources={folder + path: source for path, source in ref.sources.items()},
            mirror=folder,
            environment=tuple(self._environment.items()),
        )

    def unpack(self, bundles: Sequence[Bundle]) -> None:
        """Those that are new. Each task brings all that were sent before it."""
        for bundle in bundles[self._unpacked :]:
            for path, content in bundle.files.items():
                copy = self.folder + path
                os.makedirs(copy if content is None else os.path.dirname(copy), exist_ok=True)
                if content is not None:
                    with suppress(FileExistsError), open(copy, "xb") as file:
                        file.write(content)
                        if path in bundle.programs:
                            os.chmod(copy, 0o700)
            self._environment |= bundle.environment
            self._unpacked += 1
            self.version += 1

    def link(self, path: str) -> None:
        """What lies outside the root does not travel, but `../` must still lead to it."""
        if os.path.isabs(path) and os.path.exists(path):
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(self.folder + path), exist_ok=True)
                os.symlink(path, self.folder + path)
                self.version += 1

    def plain_observations(self, observations: Observations) -> Observations:
        """As a local run would have them. What the job sought outside the root is linked in."""
        read = {}
        for (kind, name), seen in observations.read.items():
            if name.startswith(f"{self.folder}/"):
                self.link(name := name.removeprefix(self.folder))
                seen = look(kind, name, self._ref.root)
            if kind in _PER_MACHINE and not travels(kind, name):
                seen = LOOK_HERE
            elif seen != LOOK_HERE:
                seen = complete((kind, name), seen, self.folder + self._ref.root)
            read[kind, name] = seen
        written = {
            (k, n.removeprefix(self.folder)): s for (k, n), s in observations.written.items()
        }
        return observations._replace(read=read, written=written)

    def plain_error(self, error: MrunError) -> MrunError:
        error.args = (str(error).replace(self.folder, ""),)
        return error
