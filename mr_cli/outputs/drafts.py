"""Writing the drafts of `OUTPUT = "files"` a page at a time, in a worker or the coordinator."""

from typing import NamedTuple

from mr_cli.base.disk import Disk
from mr_cli.store.records import Page
from mr_cli.store.segments import Segments


class PageDrafts(NamedTuple):
    page: Page
    paths: dict[int, str]  # Where to write each draft, by its row in the page.


def write_drafts(disk: Disk, segments: Segments, drafts: PageDrafts) -> None:
    from mr_cli.outputs.key_files import contents_of

    contents = contents_of(segments, drafts.page)
    for row, path in drafts.paths.items():
        try:
            disk.write(path, [contents[row]])
        except FileExistsError:  # A worker died while it wrote this page.
            disk.remove(path)
            disk.write(path, [contents[row]])
