"""Tells by a file's first bytes that it is not text."""

import re

from mr_cli.formats.model import BadFileError

COMPRESSIONS = ("gz", "bz2", "xz", "zst")
ARCHIVES = ("zip", "tar")
HEAD = 512
# Each is long enough that no text begins with it.
_SIGNATURES = {
    "gz": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(?:\x03\x04|\x05\x06|\x07\x08)",
    "parquet": rb"PAR1\x15",
    "office": rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "lz4": rb"\x04\x22\x4d\x18",
    "Z": rb"\x1f\x9d[\x89-\x90]",
    "tar": rb"(?s:.{257})ustar(?:\0|  \0)",
}
_KINDS = list(_SIGNATURES)
_signature = re.compile(b"|".join(b"(%b)" % one for one in _SIGNATURES.values())).match
_BY_PATH = 'FORMAT = "path" to open it in map'
_ADVICE = {
    "parquet": 'this is a Parquet file. Set FORMAT = "parquet"',
    "workbook": f'this is an Excel workbook. Set FORMAT = "xlsx", or {_BY_PATH}',
    "office": "this is an Excel workbook in the old .xls form, or another Office file that is old "
    f"or encrypted. Save it as .xlsx, or set {_BY_PATH}",
    "document": f"this is an Office or OpenDocument file. Export it as text, or set {_BY_PATH}",
    **dict.fromkeys(COMPRESSIONS, "this file is compressed twice. Unpack it once"),
    **dict.fromkeys(ARCHIVES, "this is an archive inside an archive. Unpack the outer one"),
}


def kind_of(head: bytes) -> str | None:
    """Requires the first `HEAD` bytes at least."""
    found = _signature(head)
    return _KINDS[(found.lastindex or 0) - 1] if found else None


def wrong_kind(kind: str) -> BadFileError:
    advice = _ADVICE.get(kind, f"this is a .{kind} file, which mrun cannot unpack. Unpack it first")
    return BadFileError(f'{advice}, or leave it out of INPUT with a "!" pattern.')
