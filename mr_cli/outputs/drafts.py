"""Writing the files of single results as drafts, a page at a time, in whichever process."""

from typing import NamedTuple

from mr_cli.base.disk import Disk
from mr_cli.store.pages import FILES, column
from mr_cli.store.records import Page
from mr_cli.store.segments import Segments


class PageDrafts(NamedTuple):
    page: Page
    paths: dict[int, str]  # Of the drafts, by row.


def write_drafts(disk: Disk, segments: Segments, drafts: PageDrafts) -> None:
    files = column(segments, drafts.page, FILES)
    for row, path in drafts.paths.items():
        try:
            disk.write(path, files[row][1:])
        except FileExistsError:  # A worker died while it wrote this page.
            disk.remove(path)
            disk.write(path, files[row][1:])
