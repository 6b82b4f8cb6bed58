"""Turns an input's bytes into records.

Every run imports this package, so each format's own code is imported only when it is used.
"""

import codecs
import re
from collections.abc import Iterable, Mapping

from mr_cli.base.errors import UsageError, suggestion
from mr_cli.base.stamps import Stamp
from mr_cli.formats.compressed import EXTENSIONS, check_size
from mr_cli.formats.growing import finished_size, growing, is_growing, maybe_growing
from mr_cli.formats.model import MANY_RECORDS, Reading, Split, advised
from mr_cli.formats.names import name_context
from mr_cli.formats.optional import unwrap
from mr_cli.formats.reader import Reader
from mr_cli.inputs.patterns import ARCHIVE_ENDINGS

__all__ = [
    "MANY_RECORDS",
    "Reader",
    "Reading",
    "Split",
    "advised",
    "check_size",
    "finished_size",
    "growing",
    "is_growing",
    "maybe_growing",
    "name_context",
]

_COMPRESSED_ENDINGS = EXTENSIONS + ARCHIVE_ENDINGS


def _ending(endings: Iterable[str], *patterns: str) -> str:
    return rf"(?ai)\.(?:{'|'.join([*(re.escape(one[1:]) for one in endings), *patterns])})\0"


_ARCHIVE = _ending(ARCHIVE_ENDINGS)
# `mrun collect` names its copies like app.log.0000001, whether compressed or not.
_PACKED = _ending(_COMPRESSED_ENDINGS, r"0\d{6}")
FORMATS = ("bytes", "text", "json", "path", "lines", "jsonl", "csv", "parquet", "xlsx")
_ALSO_KNOWN_AS = {
    "tsv": "csv",
    "ndjson": "jsonl",
    "txt": "text",
    "log": "lines",
    "binary": "bytes",
    "excel": "xlsx",
}
# The module, package and extra that a format needs.
_NEEDS = {
    "parquet": ("pyarrow", "pyarrow", "parquet"),
    "xlsx": ("python_calamine", "python-calamine", "excel"),
}


def named_as_compressed(name: str) -> bool:
    """Whether the name is that of a compressed file or an archive."""
    return name.lower().endswith(_COMPRESSED_ENDINGS)


def format_meant(word: str) -> str:
    """The format that a word such as "tsv" stands for, or else the word in lower case."""
    return _ALSO_KNOWN_AS.get(word.lower(), word.lower())


def needing_cuts(stamps: Mapping[str, Stamp], format: str, split_size: int) -> set[str]:
    """The inputs that must be cut into splits, going by their names and sizes.

    A worker may find later that another one is compressed, and then raises `NeedsCuttingError`.
    """
    if format in ("bytes", "path"):
        return set()
    if format in ("parquet", "xlsx"):
        return set(stamps)
    # One search of all names is far quicker than a test of each.
    names, many = "\0".join([*stamps, ""]), format in MANY_RECORDS
    ends = (found.end() - 1 for found in re.finditer(_PACKED if many else _ARCHIVE, names))
    packed = {names[names.rfind("\0", 0, end) + 1 : end] for end in ends}
    return (
        packed | {name for name, stamp in stamps.items() if stamp[0] > split_size}
        if many
        else packed
    )


def check(reading: Reading) -> None:
    """Refuse settings that no file could be read by."""
    format, encoding, columns = reading[:3]
    if format not in FORMATS:
        hint = suggestion(format_meant(str(format)), list(FORMATS))
        raise UsageError(f"FORMAT is {format!r}, but must be one of {', '.join(FORMATS)}.{hint}")
    globs = encoding if isinstance(encoding, Mapping) else {"**": encoding}
    for glob, name in globs.items():
        _check_encoding(glob, name)
    try:
        if reading.encoding_errors != "strict":
            b"\xff".decode(errors=reading.encoding_errors)
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"ENCODING_ERRORS is {reading.encoding_errors!r}, but must be a name that Python "
            'knows, such as "replace", "ignore" or "backslashreplace".'
        ) from None
    if reading.record_start is not None:
        _check_record_start(reading.record_start, format)
    if columns is not None:
        _check_columns(columns, format)
    if reading.dialect is not None:
        from mr_cli.formats.csv.dialect import dialect_of

        dialect_of(reading.dialect, format)
    if format in _NEEDS:
        from importlib.util import find_spec

        module, package, extra = _NEEDS[format]
        if find_spec(module) is None:
            from mr_cli.base.installing import needs

            raise UsageError(needs(f'FORMAT = "{format}"', package, extra))


def _check_encoding(glob: object, encoding: str) -> None:
    if not isinstance(glob, str) or not glob or glob.startswith(("/", "!")):
        raise UsageError(
            f'ENCODING has {glob!r}, but needs globs under fs_map/, as in {{"2019/*": "cp1252"}}.'
        )
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this refuses codecs such as "base64".
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"ENCODING is {encoding!r}, which is not an encoding that Python knows. "
            'Use a name such as "utf-8", "cp1252" or "utf-16".'
        ) from None
    if codecs.lookup(encoding).name.startswith("utf-32"):
        raise UsageError(
            'ENCODING cannot be UTF-32. Set FORMAT = "bytes", and decode the file in map.'
        )


def _check_record_start(pattern: str | re.Pattern[str], format: str) -> None:
    if format != "lines":
        raise UsageError(
            f'RECORD_START is for FORMAT = "lines", but FORMAT is {format!r}. Change or remove one.'
        )
    try:
        re.compile(pattern).match("")
    except (re.error, TypeError) as error:
        raise UsageError(
            f"RECORD_START is {pattern!r}, which is not a regular expression for text: {error}."
        ) from None


def _check_columns(columns: object, format: str) -> None:
    if format in ("bytes", "text", "path", "lines"):
        raise UsageError(
            f'COLUMNS is for records with fields, but FORMAT is {format!r}. Set FORMAT = "csv", '
            '"json", "jsonl", "parquet" or "xlsx", or remove COLUMNS.'
        )
    example = 'such as {"section": str, "price": float}'
    if not isinstance(columns, Mapping) or not columns:
        raise UsageError(f"COLUMNS must be a dict of names and types, {example}.")
    for name, kind in columns.items():
        if not isinstance(name, str) or not callable(unwrap(kind)[0]):
            raise UsageError(
                f"COLUMNS has {name!r}: {kind!r}, but needs a name in quotes and then a type or "
                f"function, {example}."
            )
