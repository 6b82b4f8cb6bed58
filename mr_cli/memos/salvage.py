"""Finding the intact rows in a memo's database without SQLite's help.

SQLite gives up on a file with one bad page in the wrong place. So each row carries a mark and a
checksum, by which it can be found wherever it lies. Nothing here relies on the file's header, its
schema or its trees. https://www.sqlite.org/fileformat2.html describes the pages.
"""

import os
import struct
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple

from xxhash import xxh3_64_digest

PAGE_BYTES = 4096

_MARK = b"\xffmr2"
_CHECKED_FROM = 12  # After the mark and the checksum.

_TABLE_LEAF = 13
_LEAF_HEAD = struct.Struct(">B2xHHx")  # The page's type, its number of cells, and their start.
_LONGEST_CELL_HEAD = 24  # The lengths, the row's number and the types that precede its mark.
_MOST_LOCAL = PAGE_BYTES - 35  # A longer row continues on overflow pages.
_LEAST_LOCAL = (PAGE_BYTES - 12) * 32 // 255 - 23
_POSITION_BITS = 48

_LOG_HEAD = struct.Struct(">16x8s8x")  # The salt, which tells current frames from leftovers.
_FRAME_HEAD = struct.Struct(">II8s8x")  # The page, the file's pages if it commits, and the salt.


def sealed(content: bytes) -> bytes:
    return _MARK + xxh3_64_digest(content) + content


def unsealed(row: object) -> memoryview | None:
    """The content of a row, or None if it is damaged."""
    if not isinstance(row, bytes):
        return None
    content = memoryview(row)[_CHECKED_FROM:]
    return content if xxh3_64_digest(content) == row[len(_MARK) : _CHECKED_FROM] else None


def intact_rows(path: str) -> Generator[tuple[memoryview, bool], None, None]:
    """The content of each intact row, and whether the row is surely in use.

    SQLite zeroes a row that it deletes, but may leave a copy of one that it has moved in the
    unused part of a page. Only damage to the page's header puts in doubt which part that is.
    Such doubtful rows come last. Otherwise the rows of each table come oldest first.

    Holds one number in memory for each row. This process must have no connection to the database,
    since closing a file drops the locks that SQLite holds on it.
    """
    with ExitStack() as stack:
        pages = _Pages(path, stack)
        places: dict[bool, list[int]] = {True: [], False: []}
        for number in pages.numbers():
            for cell, sure in _cells(pages.read(number)):
                places[sure].append(cell.rowid << _POSITION_BITS | number * PAGE_BYTES + cell.start)
        for sure, found in places.items():
            found.sort()
            for place in found:
                number, start = divmod(place % (1 << _POSITION_BITS), PAGE_BYTES)
                if content := unsealed(_row(pages, number, start)):
                    yield content, sure


class _Pages:
    """The latest version of each page, which may be in the write-ahead log."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self._logged: dict[int, int] = {}  # The offset in the log, by page.
        self._committed_pages = 0
        with suppress(FileNotFoundError):
            self._log = os.open(f"{path}-wal", os.O_RDONLY)
            stack.callback(os.close, self._log)
            self._read_log()
        self._file = os.open(path, os.O_RDONLY)
        stack.callback(os.close, self._file)
        self._file_pages = -(-os.fstat(self._file).st_size // PAGE_BYTES)
        self.most = self._file_pages + len(self._logged)

    def numbers(self) -> list[int]:
        found = sorted({*range(1, self._file_pages + 1), *self._logged})
        # The log may have shortened the file. The pages that it cut off hold removed rows.
        return [n for n in found if n <= self._committed_pages] if self._logged else found

    def read(self, number: int) -> bytes:
        if number in self._logged:
            page = os.pread(self._log, PAGE_BYTES, self._logged[number])
        else:
            page = os.pread(self._file, PAGE_BYTES, (number - 1) * PAGE_BYTES)
        return page.ljust(PAGE_BYTES, b"\0")

    def _read_log(self) -> None:
        """Unlike SQLite, go on past a frame with a wrong checksum, since rows have their own."""
        frame_bytes = _FRAME_HEAD.size + PAGE_BYTES
        offsets = range(_LOG_HEAD.size, os.fstat(self._log).st_size - frame_bytes + 1, frame_bytes)
        if not offsets:
            return
        # The first frame has the same salt as the header, and one of the two may be damaged.
        heads = os.pread(self._log, _LOG_HEAD.size + _FRAME_HEAD.size, 0)
        salts = _LOG_HEAD.unpack_from(heads)[0], _FRAME_HEAD.unpack_from(heads, _LOG_HEAD.size)[2]
        uncommitted = {}
        for offset in offsets:
            number, pages, salt = _FRAME_HEAD.unpack(os.pread(self._log, _FRAME_HEAD.size, offset))
            if number and salt in salts:
                uncommitted[number] = offset + _FRAME_HEAD.size
                if pages:
                    self._logged |= uncommitted
                    self._committed_pages, uncommitted = pages, {}


class _Cell(NamedTuple):
    """Where one row of a table lies in its page. The first column is the sealed one."""

    start: int
    rowid: int
    payload: int  # The offset of the columns' types, which their values follow.
    payload_bytes: int
    mark: int
    sealed_bytes: int


def _cells(page: bytes) -> Iterator[tuple[_Cell, bool]]:
    """Each cell of a page, and whether it is surely in use."""
    if _MARK not in page:
        return
    kind, count, used_from = _LEAF_HEAD.unpack_from(page)
    starts: tuple[int, ...] = ()
    if kind == _TABLE_LEAF and _LEAF_HEAD.size + 2 * count <= PAGE_BYTES:
        starts = struct.unpack_from(f">{count}H", page, _LEAF_HEAD.size)
    header_holds = kind == _TABLE_LEAF and min(starts, default=PAGE_BYTES) == used_from
    cells = (_cell(page, start) for start in starts if start >= used_from)
    listed = {cell.mark: cell for cell in cells if cell}
    mark = used_from if header_holds else 0
    while (mark := page.find(_MARK, mark + 1)) >= 0:
        if mark in listed:
            yield listed[mark], True
            continue
        for start in range(max(mark - _LONGEST_CELL_HEAD, 0), mark):
            if (cell := _cell(page, start)) and cell.mark == mark:
                yield cell, header_holds


def _cell(page: bytes, start: int) -> _Cell | None:
    try:
        payload_bytes, at = _varint(page, start)
        rowid, payload = _varint(page, at)
        types_bytes, at = _varint(page, payload)
        first_type, _ = _varint(page, at)
    except IndexError:
        return None
    mark, sealed_bytes = payload + types_bytes, (first_type - 12) // 2
    # The other two columns are integers of at most 8 bytes.
    fits = sealed_bytes > 0 and 0 <= payload_bytes - types_bytes - sealed_bytes <= 16
    if fits and page.startswith(_MARK, mark):
        return _Cell(start, rowid, payload, payload_bytes, mark, sealed_bytes)
    return None


def _row(pages: _Pages, number: int, start: int) -> bytes | None:
    page = pages.read(number)
    if not (cell := _cell(page, start)) or cell.payload_bytes > pages.most * PAGE_BYTES:
        return None
    local = cell.payload_bytes
    if local > _MOST_LOCAL:
        local = _LEAST_LOCAL + (local - _LEAST_LOCAL) % (PAGE_BYTES - 4)
        local = local if local <= _MOST_LOCAL else _LEAST_LOCAL
    end = cell.payload + local
    parts, link = [page[cell.mark : end]], page[end : end + 4]
    for _ in range(local, cell.payload_bytes, PAGE_BYTES - 4):
        if not (number := int.from_bytes(link)):
            return None
        page = pages.read(number)
        link = page[:4]
        parts.append(page[4:])
    return b"".join(parts)[: cell.sealed_bytes]


def _varint(page: bytes, at: int) -> tuple[int, int]:
    """A number in SQLite's encoding, and the offset after it."""
    value = 0
    for offset in range(at, at + 8):
        value = value << 7 | page[offset] & 0x7F
        if page[offset] < 0x80:
            return value, offset + 1
    return value << 8 | page[at + 8], at + 9
