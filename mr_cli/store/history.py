"""Earlier versions of a job's results, from which `--since` tells what has changed.

A version keeps only the pages that the next one lacks, so a small update costs about one page.
"""

from collections.abc import Sequence
from itertools import accumulate

from mr_cli.store.pages import digest_of
from mr_cli.store.records import Page, State, Version

# Until somebody has asked for changes with `--since`, little is kept.
_FEW_VERSIONS, _FEW_BYTES = 3, 1 << 20
_MANY_VERSIONS, _MANY_BYTES = 100, 64 << 20
_TIMES_THE_RESULTS = 3  # Large results may keep this multiple of their own size.


def reported(state: State, followed: bool) -> State:
    """The state after its results have been reported. The results before them join the history."""
    state = state._replace(followed=state.followed or followed)
    old, new = state.reported, state.results
    if old is None or (digest := digest_of(old)) == digest_of(new):
        return state._replace(reported=new)
    before, now = {page.digest for page in old}, {page.digest for page in new}
    version = Version(digest, [page for page in old if page.digest not in now], now - before)
    most, room = _FEW_VERSIONS, _FEW_BYTES
    if state.followed:
        most, room = _MANY_VERSIONS, max(_MANY_BYTES, _TIMES_THE_RESULTS * _size(new))
    versions = (version, *state.history)[:most]
    totals = accumulate(_size(version.went) for version in versions)
    return state._replace(reported=new, history=versions[: sum(t <= room for t in totals)])


def pages_at(digest: str, pages: list[Page], history: Sequence[Version]) -> list[Page] | None:
    """Go back from the last reported pages to those with this digest, if they are kept."""
    if digest == digest_of(pages):
        return pages
    for version in history:
        pages = [page for page in pages if page.digest not in version.came] + version.went
        if version.digest == digest:
            return sorted(pages, key=lambda page: page.first)
    return None


def _size(pages: list[Page]) -> int:
    return sum(page.pack.size for page in pages)
