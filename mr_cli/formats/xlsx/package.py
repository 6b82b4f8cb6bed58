"""The parts of a workbook's zip file, and a plain copy of them for calamine to read.

Calamine looks for parts only under the names that Excel gives them, and misreads some cells. In
the copy, each part has its usual name and those cells are mended.
"""

import posixpath
import re
from collections.abc import Sequence
from io import BytesIO
from shutil import copyfileobj
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from mr_cli.formats.model import RefusedError
from mr_cli.formats.xlsx.mending import Mender
from mr_cli.formats.xlsx.styles import date_styles

MAX_UNPACKED = 1 << 30  # The limit that docs/formats.md states.
_LARGEST_STORED = 128 << 20  # A larger copy is compressed, which is slower but bounds memory.
_SCHEMA = "http://schemas.openxmlformats.org"
_KINDS = f"{_SCHEMA}/officeDocument/2006/relationships"
_is_true = re.compile("1|true").fullmatch


class Sheet(NamedTuple):
    title: str
    visible: bool
    part: str


class _Link(NamedTuple):
    kind: str
    part: str


class Package:
    def __init__(self, file: BinaryIO) -> None:
        self._archive = archive = ZipFile(file)
        self._size = sum(member.file_size for member in archive.infolist())
        if self._size > MAX_UNPACKED:
            raise RefusedError(
                f"this workbook unpacks to over {MAX_UNPACKED >> 30} GiB, the limit. "
                "Save it as CSV."
            )
        self._members = {_part_name(name): name for name in archive.namelist()}
        main = dict(self._links("").values())["officeDocument"]
        book, links = self._xml(main), self._links(main)
        self._parts = dict(links.values())
        self.sheets = [
            Sheet(sheet.attrib["name"], sheet.get("state", "visible") == "visible", links[id].part)
            for sheet in book.iterfind("{*}sheets/{*}sheet")
            for key, id in sheet.items()
            if key.endswith("}id") and id and links[id].kind == "worksheet"
        ]
        stated = {key: value for element in book for key, value in element.items()}
        self._from_1904 = bool(_is_true(stated.get("date1904", "")))
        # A library that cannot calculate saves 0 for each formula, and asks to have them all
        # calculated on loading. If told not to ask, it still differs from Excel: it has no chain.
        doubts_zeros = bool(_is_true(stated.get("fullCalcOnLoad", ""))) or (
            not _is_true(stated.get("calcOnSave", "1")) and "calcChain" not in self._parts
        )
        has_styles = self._parts.get("styles") in self._members
        styles = date_styles(self._xml(self._parts["styles"])) if has_styles else {}
        self._mender = Mender(styles, doubts_zeros)

    def plain_copy(self, sheets: Sequence[Sheet]) -> BytesIO:
        """A workbook of just these sheets, in this order."""
        file = BytesIO()
        method = ZIP_DEFLATED if self._size > _LARGEST_STORED else ZIP_STORED
        with ZipFile(file, "w", method, compresslevel=1) as copy:
            for name, text in _index(len(sheets), self._from_1904).items():
                copy.writestr(name, text)
            for kind in ("styles", "sharedStrings"):
                if member := self._members.get(self._parts.get(kind, f"xl/{kind}.xml".lower())):
                    with self._archive.open(member) as old, copy.open(f"xl/{kind}.xml", "w") as new:
                        copyfileobj(old, new)
            for at, sheet in enumerate(sheets):
                member = self._members[sheet.part]
                with (
                    self._archive.open(member) as old,
                    copy.open(f"xl/worksheets/{at}.xml", "w") as new,
                ):
                    new.writelines(self._mender.mended(old, sheet.title))
        file.seek(0)
        return file

    def _xml(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._members[part]))

    def _links(self, part: str) -> dict[str, _Link]:
        """The parts that a part refers to, by their ids. "" stands for the whole file."""
        folder, name = posixpath.split(part)
        return {
            link.attrib["Id"]: _Link(
                link.attrib["Type"].rpartition("/")[2],
                _part_name(posixpath.join(folder, link.attrib["Target"])),
            )
            for link in self._xml(posixpath.join(folder, "_rels", f"{name}.rels"))
        }


def _part_name(path: str) -> str:
    """One spelling for a part's name, in which letter case does not count."""
    return posixpath.normpath(unquote(path).replace("\\", "/")).lstrip("/").lower()


def _index(count: int, from_1904: bool) -> dict[str, str]:
    """The parts that list `count` sheets, which are named by their places."""

    def links(kind: str, targets: Sequence[str]) -> str:
        listed = "".join(
            f'<Relationship Id="r{at}" Type="{_KINDS}/{kind}" Target="{target}"/>'
            for at, target in enumerate(targets)
        )
        return (
            f'<Relationships xmlns="{_SCHEMA}/package/2006/relationships">{listed}</Relationships>'
        )

    sheets = "".join(f'<sheet name="{at}" sheetId="{at + 1}" r:id="r{at}"/>' for at in range(count))
    return {
        "_rels/.rels": links("officeDocument", ["xl/workbook.xml"]),
        "xl/_rels/workbook.xml.rels": links(
            "worksheet", [f"worksheets/{at}.xml" for at in range(count)]
        ),
        "xl/workbook.xml": f'<workbook xmlns="{_SCHEMA}/spreadsheetml/2006/main" '
        f'xmlns:r="{_KINDS}">'
        f'<workbookPr date1904="{from_1904:d}"/><sheets>{sheets}</sheets></workbook>',
    }
