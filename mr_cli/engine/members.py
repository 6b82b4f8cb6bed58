"""Archives among a job's inputs. Each has no splits of its own, and stands for its members."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property

from mr_cli.base.stamps import Stamp
from mr_cli.protocol.steps import Cut, StoredSplit
from mr_cli.store.records import KnownSplits

Found = dict[str, Cut]  # For a file, or for an archive and its members.


class EarlierCuts:
    """How the inputs of the last commit were cut into splits."""

    def __init__(self, known: Mapping[str, KnownSplits], patterns: tuple[str, ...]) -> None:
        self._known, self._patterns = known, patterns

    def found(self, name: str, stamp: Stamp) -> Found | None:
        """The file's earlier cuts, without their spooled bytes. None if it is new or changed."""
        old = self._known.get(name)
        if old is None or old.stamp != (stamp if old.splits else self.archive_stamp(stamp)):
            return None
        names = [name]
        if not old.splits:  # An archive. Its members sort between "name/" and "name0".
            ordered = self._ordered
            names += ordered[bisect_left(ordered, f"{name}/") : bisect_left(ordered, f"{name}0")]
        return {name: _unspooled(self._known[name]) for name in names}

    def archive_stamp(self, stamp: Stamp) -> Stamp:
        """An archive's stamp includes INPUT, since another INPUT may select other members."""
        return (*stamp, self._patterns)

    @cached_property
    def _ordered(self) -> list[str]:
        return sorted(self._known)


def _unspooled(known: KnownSplits) -> Cut:
    return Cut([StoredSplit(split, None) for split in known.splits], known.digest)


def file_of(name: str, known: Mapping[str, KnownSplits]) -> str:
    """The file that holds an input: its archive, if it is a member."""
    folder = name
    while folder := folder.rpartition("/")[0]:
        if folder in known and not known[folder].splits:
            return folder
    return name
