"""Every path under a project's state folder: `fs/`, or what `--state` names."""

from typing import NamedTuple

STATE_FOLDER = "fs"


class StorePaths(NamedTuple):
    """What one job keeps between runs."""

    folder: str
    job: str
    lock: str  # Held by the job's one run.
    readers: str  # Held by all who read segments, so that none is removed under them.
    catalog: str
    segments: str
    first_host: str  # Holds the host name that goes into the name of the folder under `--store`.


class MemoPaths(NamedTuple):
    """The answers of all memos, which jobs share."""

    folder: str

    @property
    def current(self) -> str:
        """The folder of answers, which is named for the version of their format."""
        return f"{self.folder}/v2"

    @property
    def version1(self) -> str:
        """Where an earlier mrun kept them. They are moved from there on first use."""
        return f"{self.folder}/v1"

    @property
    def claims(self) -> str:
        return f"{self.current}/claims"

    def function(self, name: str) -> str:
        return f"{self.current}/{name}"

    def database(self, name: str) -> str:
        return f"{self.function(name)}/answers.sqlite"


class Layout(NamedTuple):
    folder: str

    @classmethod
    def of(cls, root: str, state: str | None = None) -> "Layout":
        return cls(state or f"{root}/{STATE_FOLDER}")

    @property
    def results(self) -> str:
        """Where results are published, unless `--output` names another place."""
        return f"{self.folder}/result"

    @property
    def groups(self) -> str:
        """The folder that has a subfolder for each job, with its group files and its store."""
        return f"{self.folder}/reduce"

    @property
    def memos(self) -> MemoPaths:
        return MemoPaths(f"{self.folder}/memo")

    def store(self, job: str) -> StorePaths:
        folder = f"{self.groups}/{job}/.store"
        names = ("lock", "readers", "catalog.sqlite", "segments", "birthplace")
        return StorePaths(folder, job, *(f"{folder}/{name}" for name in names))

    def jobs(self) -> list[str]:
        """The names that have a folder of their own."""
        from glob import glob

        return sorted(glob("*", root_dir=self.groups))


def manifest_name(job: str) -> str:
    """The list of the job's published files, which lies beside them."""
    return f".{job}.files"


def drafts_name(job: str) -> str:
    return f".{job}.drafts"
