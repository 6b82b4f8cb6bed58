"""Tells by a file's first bytes that it is not text."""

from mr_cli.formats.model import BadFileError

COMPRESSIONS = ("gz", "bz2", "xz", "zst")
ARCHIVES = ("zip", "tar")
HEAD = 512  # The bytes that `kind_of` needs: a tar header, which has the latest signature.
# Each is long enough that no text begins with it.
_SIGNATURES = {
    "gz": (b"\x1f\x8b\x08",),
    "bz2": tuple(b"BZh%d%b" % (n, mark) for n in range(1, 10) for mark in (b"1AY&SY", b"\x17rE8P")),
    "xz": (b"\xfd7zXZ\0",),
    "zst": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),
    "zip": (b"PK\x03\x04", b"PK\x05\x06", b"PK\x07\x08"),
    "parquet": (b"PAR1\x15",),
    "office": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",),
    "7z": (b"7z\xbc\xaf\x27\x1c",),
    "rar": (b"Rar!\x1a\x07",),
    "lz4": (b"\x04\x22\x4d\x18",),
    "Z": (b"\x1f\x9d\x90",),
    "lzma": (b"]\0\0\x80\0",),
    "deflate": (b"x\x9c",),
    "snappy": (b"\xff\x06\0\0sNaPpY",),
    "Arrow or Feather": (b"ARROW1\0\0",),
    "Avro": (b"Obj\x01",),
    "SQLite": (b"SQLite format 3\0",),
}
_BY_START = {mark[:2]: kind for kind, marks in _SIGNATURES.items() for mark in marks}
_TAR, _TAR_OFFSET = (b"ustar\0", b"ustar  \0"), 257
_BY_PATH = 'FORMAT = "path" to open it in map'
_ADVICE = {
    "parquet": 'this is a Parquet file. Set FORMAT = "parquet"',
    "workbook": f'this is an Excel workbook. Set FORMAT = "xlsx", or {_BY_PATH}',
    "office": "this is an Excel workbook in the old .xls form, or another Office file that is old "
    f"or encrypted. Save it as .xlsx, or set {_BY_PATH}",
    "document": f"this is an Office or OpenDocument file. Export it as text, or set {_BY_PATH}",
    **{
        kind: f"this file is in the {kind} format. Set {_BY_PATH}"
        for kind in ("Arrow or Feather", "Avro", "SQLite")
    },
    **dict.fromkeys(COMPRESSIONS, "this file is compressed twice. Unpack it once"),
    **dict.fromkeys(ARCHIVES, "this is an archive inside an archive. Unpack the outer one"),
}


def kind_of(head: bytes) -> str | None:
    """The kind of binary file that starts with `head`, or None for what may be text."""
    if (kind := _BY_START.get(head[:2])) and head.startswith(_SIGNATURES[kind]):
        return kind
    return "tar" if head.startswith(_TAR, _TAR_OFFSET) else None


def wrong_kind(kind: str) -> BadFileError:
    advice = _ADVICE.get(kind, f"this is a .{kind} file, which mrun cannot unpack. Unpack it first")
    return BadFileError(f'{advice}, or leave it out of INPUT with a "!" pattern.')
