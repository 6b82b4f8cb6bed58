"""Cuts a file into splits, or an archive into members and those into splits."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_128_digest

from mr_cli.formats.compressed import joined
from mr_cli.formats.model import MANY_RECORDS, BadFileError, Reading, RefusedError, Split, named
from mr_cli.formats.names import encoding_of, unpacked_context
from mr_cli.formats.signatures import ARCHIVES, wrong_kind
from mr_cli.formats.unpacked import UnpackedFile, temporary_copy
from mr_cli.inputs.patterns import is_archive

if TYPE_CHECKING:
    from mr_cli.formats.archives import Member, SizeLimit

# The context of a split of a large file. Such a split is UTF-8 whatever ENCODING says, so it must
# not share a leaf with a small file that has the same bytes.
_CUT_CONTEXT = ("cut",)
Splits = Iterator[tuple[Split, bytes | None]]  # Each with its bytes, if it is spooled.


def inputs_in(
    content: UnpackedFile,
    reading: Reading,
    split_size: int,
    known: Sequence[Split],
    wanted: Callable[[str], bool],
) -> Iterator[tuple[str, Splits]]:
    """The name and splits of each input in a file. A file that is one record gives nothing.

    An archive has no splits, and is followed by its `wanted` members. A member's splits can be
    read only until the next member is taken.

    `known` are the splits of an earlier version of the file. They save time and change no result.
    """
    name, many = content.name, reading.format in MANY_RECORDS
    with named(name):
        try:
            kind = content.kind
        except BadFileError:
            if many or is_archive(name):
                raise
            return  # The map phase will meet the same error, and can skip it as a bad record.
        if kind is None and is_archive(name):
            kind = "zip" if name.lower().endswith(".zip") else "tar"
        if kind in ARCHIVES:
            yield name, iter(())
            yield from _members(content, kind, reading, split_size, wanted)
        elif many:
            yield name, _splits(content, reading, split_size, known)


def _members(
    content: UnpackedFile,
    kind: str,
    reading: Reading,
    split_size: int,
    wanted: Callable[[str], bool],
) -> Iterator[tuple[str, Splits]]:
    from mr_cli.formats import archives

    size_limit, seen = archives.SizeLimit(content.size), set()
    with ExitStack() as stack:
        if kind == "zip":
            members = archives.zip_members(stack.enter_context(content.as_file()), size_limit)
        else:
            members = archives.tar_members(content.peek, size_limit)
        for member in members:
            name = f"{content.name}/{member.path}"
            if reading.format == "parquet" and "/_delta_log/" in f"/{member.path}":
                raise RefusedError("this archive holds a Delta table, with rows that are deleted.")
            if wanted(name):
                if name in seen:
                    raise RefusedError(f"this archive holds {member.path} twice. Pack it again.")
                seen.add(name)
                yield name, _member_splits(name, member, size_limit, reading, split_size)


def _member_splits(
    name: str, member: "Member", size_limit: "SizeLimit", reading: Reading, split_size: int
) -> Splits:
    with named(name), temporary_copy(member.chunks()) as file:
        content = UnpackedFile(name, file, file.tell(), temporary=True)
        content.count_bytes = size_limit.count_bytes
        yield from _splits(content, reading, split_size, ())


def _splits(
    content: UnpackedFile, reading: Reading, split_size: int, known: Sequence[Split]
) -> Splits:
    name, format = content.name, reading.format
    with named(name):
        if format not in MANY_RECORDS:
            yield _whole(content, joined(content.chunks()), reading)
            return
        if (kind := content.kind) not in (None, "workbook" if format == "xlsx" else format):
            raise wrong_kind(kind or "")
        if format == "parquet":
            from mr_cli.formats import parquet

            with content.as_file() as file:
                yield from parquet.cut(name, file, reading.columns, split_size, content.spooled)
            return
        if format == "xlsx":
            from mr_cli.formats.xlsx import sheets

            with content.as_file() as file:
                yield from sheets.cut(file, reading, split_size)
            return
        if content.spooled or content.size <= split_size:
            data = content.peek(0, split_size + 1)
            if len(data) <= split_size:
                yield _whole(content, data, reading)
                return
        yield from _text_splits(content, reading, split_size, known)


def _whole(content: UnpackedFile, data: bytes, reading: Reading) -> tuple[Split, bytes | None]:
    digest, context = xxh3_128_digest(data), unpacked_context(content.name, reading)
    split = Split(0, len(data), 1, digest, context, content.spooled, whole=True)
    return split, data if split.spooled else None


def _text_splits(
    content: UnpackedFile, reading: Reading, split_size: int, known: Sequence[Split]
) -> Splits:
    from mr_cli.formats.cutting import splits, take
    from mr_cli.formats.text import Decoder

    peek, start, spooled = content.as_utf8(Decoder(reading, encoding_of(content.name, reading)))
    context: tuple[Any, ...] = _CUT_CONTEXT
    line, quotes, starts, context_after = 1, None, None, None
    if reading.format == "csv":
        from mr_cli.formats.csv.table import CsvReader

        tables = CsvReader(reading)
        start, line, quotes, context = tables.survey(peek, start)
        context_after = tables.context_after
    elif reading.format == "jsonl":
        from mr_cli.formats.json_lines import refuse_array, value_start

        refuse_array(peek, start)
        starts = value_start
    elif reading.record_start is not None:
        from mr_cli.formats.lines import Lines

        lines = Lines(reading)
        starts = lines.record_start
        head, end = take(peek, start, 1, 1, None, starts)
        if end == len(head):  # The first record is all that there is.
            lines.refuse_unmatched(head)
    first = Split(start, 0, line, b"", context, spooled)
    return splits(peek, first, split_size, quotes, starts, known, context_after)
