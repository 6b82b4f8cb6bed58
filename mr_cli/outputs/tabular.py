"""Results as tables: what CSV, Parquet and SQLite share.

A tuple key fills several columns, and so does a dict value. If `KEY_COLUMNS` is a dict, the first
item of a key names its table. Workers encode the *fragment* that each page holds of each table.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.base.errors import MrunError, suggestion
from mr_cli.base.text import counted
from mr_cli.outputs.base import CommittedResults, Output
from mr_cli.outputs.lines import key_text, loads
from mr_cli.outputs.names import file_name
from mr_cli.store.pages import LINES, OUTPUT, Rows, column, thawed_values
from mr_cli.store.parts import ONLY_TABLE as ONLY_TABLE
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import KeyColumns, Page
from mr_cli.store.results import Snapshot

_LONGEST_KEY = 120  # In characters, in a message.

Column = list[Any]


class Header(NamedTuple):
    width: int  # The number of the key's columns.
    numbered: bool  # Whether some key is a tuple.
    fields: tuple[str, ...]

    def names(self, key_names: Sequence[str] | None) -> list[str]:
        if key_names is None or len(key_names) != self.width:
            key_names = [f"key_{n + 1}" if self.numbered else "key" for n in range(self.width)]
        return [*key_names, *self.fields]

    def checked_names(self, key_names: Sequence[str] | None) -> list[str]:
        if key_names is not None and len(key_names) != self.width:
            raise MrunError(
                f"KEY_COLUMNS names {len(key_names)} columns, but the keys fill {self.width}"
            )
        names = self.names(key_names)
        if clash := set(names[: self.width]) & set(self.fields):
            raise MrunError(
                f"{min(clash)!r} is both a column of the key and a field of the values."
                " Set KEY_COLUMNS to other names, or drop the field."
            )
        return names


class Fragment(NamedTuple):
    """The rows that one page holds of one table. `Page.summary` has them by table."""

    start: int
    stop: int
    header: Header
    kinds: tuple[Any, ...]  # The type of each column, if the output keeps types.
    digest: bytes
    key_lengths: tuple[int, ...] = ()  # Those that occur. A key that is no tuple has -1.


class TabularOutput(Output, ABC):
    @abstractmethod
    def encode_columns(
        self, names: list[str], cells: list[Column], lines: list[bytes]
    ) -> tuple[tuple[Any, ...], Any]:
        """A fragment's `kinds`, and what its page keeps of it. `lines` are for naming keys."""

    def encode_page(self, rows: Rows, key_columns: KeyColumns) -> tuple[Any, Any]:
        keys = [list(key) if isinstance(key, tuple) else key for key in rows.keys]
        values = with_fields(thawed_values(rows))
        fragments, encoded = {}, {}
        for name, span in spans(keys, rows.lines, key_columns).items():
            own = own_keys(keys[span], name)
            header = header_of(own, values[span], key_names_of(key_columns, name) == ())
            names = header.names(key_names_of(key_columns, name))
            cells = cells_of(own, values[span], header)
            kinds, encoded[name] = self.encode_columns(names, cells, rows.lines[span])
            digest = xxh3_128_digest(stable_pickle((header, encoded[name])))
            lengths = tuple(sorted({len(key) if type(key) is list else -1 for key in own}))
            fragments[name] = Fragment(span.start, span.stop, header, kinds, digest, lengths)
        return fragments, encoded

    def ending_for(self, results: Snapshot) -> str | None:
        return "/" if isinstance(results.key_columns, dict) else self.ending


class ResultTable:
    """One table of a snapshot, as the coordinator sees it."""

    def __init__(self, results: Snapshot, name: str, key_names: tuple[str, ...] | None) -> None:
        self.results, self.name = results, name
        self.title = name or results.job
        self.fragments = fragments_of(results.pages, name)
        self.rows = count_rows(self.fragments)
        headers = dict.fromkeys(fragment.header for _, fragment in self.fragments)
        # The kinds that a table job's frames have, which count where no cell shows one.
        self.stated: dict[str, Any] = dict(results.columns.get(name, ()))
        self.header = _merged(list(headers) or [empty_header(key_names, self.stated)])
        self.width = self.header.width
        self.names = self.header.checked_names(key_names)

    def check_key_lengths(self) -> None:
        """Raise if a short key, once its missing cells are left empty, looks like a longer one."""
        if len({n for _, fragment in self.fragments for n in fragment.key_lengths}) < 2:
            return
        seen: dict[str, tuple[int, bytes]] = {}
        for line in chain.from_iterable(self.lines(*fragment) for fragment in self.fragments):
            key = loads(key_text(line))
            length, cells = (len(key), key) if type(key) is list else (-1, [key])
            cells += [None] * (self.width - len(cells))
            other_length, other = seen.setdefault(repr(cells), (length, line))
            if other_length != length:
                raise MrunError(
                    f"the keys {key_label(other)} and {key_label(line)} are of different lengths,"
                    " but fill a table's cells alike. Change one."
                )

    def path(self, ending: str | None) -> str:
        inner = f"/{file_name(self.name)}" if self.name else ""
        return f"{self.results.job}{inner}{ending}"

    def digest(self, more: object = None) -> bytes:
        fragments = b"".join([fragment.digest for _, fragment in self.fragments])
        return xxh3_128_digest(repr((self.names, self.stated, more)).encode() + fragments)

    def encoded(self, page: Page) -> Any:
        return column(self.results.segments, page, OUTPUT)[self.name]

    def lines(self, page: Page, fragment: Fragment) -> list[bytes]:
        lines: list[bytes] = column(self.results.segments, page, LINES)
        return lines[fragment.start : fragment.stop]

    def aligned(self, header: Header, own: Sequence[Any], missing: Any) -> list[Any]:
        """Spread what a fragment has for each of its columns over the whole table's columns."""
        by_field = dict(zip(header.fields, own[header.width :]))
        keys = [*own[: header.width], *[missing] * (self.width - header.width)]
        return [*keys, *(by_field.get(field, missing) for field in self.header.fields)]

    def cells(self, page: Page, fragment: Fragment) -> list[Column]:
        """A fragment's cells in the whole table's columns. Requires a blob of columns."""
        return self.aligned(
            fragment.header, self.encoded(page), [None] * (fragment.stop - fragment.start)
        )

    def kinds(self, missing: Any) -> Iterator[list[Any]]:
        """The fragments' kinds in the whole table's columns, without repeats."""
        distinct = dict.fromkeys(
            (fragment.header, fragment.kinds) for _, fragment in self.fragments
        )
        return (self.aligned(header, kinds, missing) for header, kinds in distinct)


def tables_of(source: CommittedResults) -> list[ResultTable]:
    names = source.key_columns if isinstance(source.key_columns, dict) else [ONLY_TABLE]
    return [ResultTable(source.results, n, key_names_of(source.key_columns, n)) for n in names]


def fragments_of(pages: list[Page], name: str) -> list[tuple[Page, Fragment]]:
    return [(page, page.summary[name]) for page in pages if name in page.summary]


def count_rows(fragments: Iterable[tuple[Page, Fragment]]) -> int:
    return sum(fragment.stop - fragment.start for _, fragment in fragments)


def key_names_of(key_columns: KeyColumns, table: str) -> tuple[str, ...] | None:
    return key_columns.get(table) if isinstance(key_columns, dict) else key_columns


def spans(keys: Column, lines: list[bytes], key_columns: KeyColumns) -> dict[str, slice]:
    """The rows of each table. Keys are in order, so those of one table are neighbours."""
    if not isinstance(key_columns, dict):
        return {ONLY_TABLE: slice(0, len(keys))}
    found, start = {}, 0
    shapes = ((key[0], len(key) - 1) if type(key) is list and key else (key, -1) for key in keys)
    for (name, width), rows in groupby(shapes):
        if not isinstance(name, str) or name not in key_columns:
            raise MrunError(
                f"the key {key_label(lines[start])} does not begin with the name of a table in"
                f" KEY_COLUMNS.{suggestion(str(name), list(key_columns))}"
            )
        if width != len(key_columns[name]):
            raise MrunError(
                f"the key {key_label(lines[start])} must be a tuple of {name!r} and"
                f" {counted(len(key_columns[name]), 'more item')}, as KEY_COLUMNS says"
            )
        found[name] = slice(start, start := start + len(list(rows)))
    return found


def own_keys(keys: Column, table: str) -> Column:
    """The keys without the name of their table."""
    return [key[1:] for key in keys] if table else keys


def empty_header(key_names: Sequence[str] | None, stated: Iterable[str]) -> Header:
    """That of a table without rows. `stated` has all its columns, if they are known."""
    width = 1 if key_names is None else len(key_names)
    return Header(width, False, tuple(stated)[width:] if stated else ("value",))


def header_of(keys: Column, values: Column, keyless: bool = False) -> Header:
    width = max((len(key) for key in keys if type(key) is list), default=0)
    fields = (value if type(value) is dict else ("value",) for value in values)
    names = tuple(dict.fromkeys(chain.from_iterable(fields)))
    if keyless and all(key == [] for key in keys):
        return Header(0, True, names)
    return Header(max(width, 1), bool(width), names)


def cells_of(keys: Column, values: Column, header: Header) -> list[Column]:
    found = [keys]
    if header.numbered:
        keys = [key if type(key) is list else [key] for key in keys]
        found = [[k[at] if at < len(k) else None for k in keys] for at in range(header.width)]
    for field in header.fields:
        whole = field == "value"
        found.append([v.get(field) if type(v) is dict else v if whole else None for v in values])
    return found


def key_label(line: bytes) -> str:
    text = key_text(line)
    return text if len(text) <= _LONGEST_KEY else f"{text[:_LONGEST_KEY]}..."


def with_fields(values: Column) -> Column:
    """Turn mappings and models into dicts, whose fields are named as in JSON."""
    from mr_cli.outputs.json_text import is_model, simpler

    kinds = set(map(type, values)) - {dict}
    if others := {kind for kind in kinds if issubclass(kind, Mapping) or is_model(kind)}:
        values = [simpler(value) if type(value) in others else value for value in values]
    names = list(chain.from_iterable([value for value in values if type(value) is dict]))
    if {str}.issuperset(map(type, names)) and all(map(str.isascii, names)):
        return values
    return [_renamed(value) if type(value) is dict else value for value in values]


def _renamed(value: dict[Any, Any]) -> dict[str, Any]:
    from mr_cli.outputs.json_text import dumps

    names = loads(dumps(dict.fromkeys(value, 0), True).decode())
    if len(names) < len(value):
        raise MrunError(f"two fields of one value would have one column, among {list(value)[:9]}")
    encodable = (name.encode(errors="backslashreplace").decode() for name in names)
    return dict(zip(encodable, value.values()))


def _merged(headers: list[Header]) -> Header:
    widths, numbered, fields = zip(*headers)
    return Header(max(widths), any(numbered), tuple(dict.fromkeys(chain.from_iterable(fields))))
