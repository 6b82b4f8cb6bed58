"""The type of a column, inferred from its values, and that type in Arrow, Polars and SQLite.

The libraries' own inference changes values without a word. Arrow turns text into bytes, or a
datetime into a date. Polars goes by the first values, and turns mixed ones into text.
"""

from array import array
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain
from math import inf
from types import NoneType
from typing import TYPE_CHECKING, Any, NamedTuple

from mr_cli.store.values import EXACT_FLOAT

if TYPE_CHECKING:
    from polars import Series

DIGITS = 38  # The most that a decimal may have, if all readers are to take it.
INT64 = range(-(2**63), 2**63)
_MOST_FIELDS = 200  # Dicts with more names than this hold data in their keys, and become a map.
_NUMBERS = {"int", "Decimal", "float", "float32"}
_DICTS = {"dict", "map"}
_SCALARS = (bool, float, str, bytes, date, time, timedelta)
# A column of any other mixture has no declared type, so SQLite converts nothing in it.
_SQLITE_TYPES = {
    ("int",): "INTEGER",
    ("float",): "REAL",
    ("float", "int"): "NUMERIC",
    ("str",): "TEXT",
    ("bytes",): "BLOB",
}


class MisfitError(ValueError):
    """No column type holds all the values."""


class Kind(NamedTuple):
    """The type of a column, apart from any library."""

    name: str  # Mostly that of a Python type.
    low: int = 0  # The bounds of integers, and of the whole parts of decimals.
    high: int = 0
    scale: int = 0  # The digits after a decimal's point.
    zone: str | None = None
    # The kinds of a list's items, of a dict's fields, or of a map's keys and items.
    inner: tuple["Kind", ...] = ()
    fields: tuple[str, ...] = ()


NULL, TEXT = Kind("null"), Kind("str")


def kind_of(cells: Sequence[Any], most_fields: float = _MOST_FIELDS) -> Kind:
    """The one kind that holds all the cells, or `MisfitError`."""
    return merged(kinds_in(cells, most_fields))


def kinds_in(cells: Sequence[Any], most_fields: float = _MOST_FIELDS) -> list[Kind]:
    """A kind for each type among the cells. None has the kind `NULL`."""
    bases = {found: _base(found) for found in dict.fromkeys(map(type, cells))}
    if len(bases) == 1:
        return [_kind_of_alike(bases[type(cells[0])], cells, most_fields)]
    return [
        _kind_of_alike(base, [cell for cell in cells if bases[type(cell)] is base], most_fields)
        if base is not NoneType
        else NULL
        for base in dict.fromkeys(bases.values())
    ]


def merged(kinds: Iterable[Kind]) -> Kind:
    return reduce(_merge, kinds, NULL)


def culprits(kinds: list[Kind]) -> tuple[int, int]:
    """The positions of two kinds that do not merge. Requires that the whole list does not."""
    total = NULL
    for later, kind in enumerate(kinds):  # noqa: B007
        if not fit([total, kind]):
            break
        total = _merge(total, kind)
    return next((at for at in range(later) if not fit([kinds[at], kind])), 0), later


def fit(kinds: list[Kind]) -> bool:
    try:
        merged(kinds)
    except MisfitError:
        return False
    return True


def arrow_type(kind: Kind) -> Any:
    import pyarrow

    inner = list(map(arrow_type, kind.inner))
    match kind.name:
        case "int" if kind.low in INT64 and kind.high in INT64:
            return pyarrow.int64()
        case "int" if kind.low >= 0 and kind.high < 2**64:
            return pyarrow.uint64()
        case "int" | "Decimal":
            return pyarrow.decimal128(DIGITS, kind.scale)
        case "datetime" | "datetime with a zone":
            return pyarrow.timestamp("us", kind.zone)
        case "list":
            return pyarrow.list_(*inner)
        case "dict" if inner:
            return pyarrow.struct(list(zip(kind.fields, inner)))
        case "dict":  # Parquet has no struct without fields.
            return arrow_type(Kind("map", inner=(TEXT, TEXT)))
        case "map":
            return pyarrow.map_(*inner)
    aliases = {"float": "float64", "bytes": "binary", "date": "date32"}
    aliases |= {"time": "time64[us]", "timedelta": "duration[us]"}
    return pyarrow.type_for_alias(aliases.get(kind.name, kind.name))


def polars_type_of(cells: Sequence[Any], least_places: int) -> Any:
    """The Polars type for the cells. Decimals get at least `least_places` after the point."""
    return polars_type(kind_of(cells, most_fields=inf), least_places)


def polars_type(kind: Kind, least_places: int) -> Any:
    import polars as pl

    inner = [polars_type(one, least_places) for one in kind.inner]
    match kind.name:
        case "int":
            return pl.Int64 if kind.low in INT64 and kind.high in INT64 else pl.Int128
        case "Decimal":
            places = max(kind.scale, least_places)
            _check_digits(max(-kind.low, kind.high), places)  # Polars would make it null.
            return pl.Decimal(DIGITS, places)
        case "datetime" | "datetime with a zone":
            return pl.Datetime("us", kind.zone)
        case "timedelta":
            return pl.Duration("us")
        case "list":
            return pl.List(*inner)
        case "dict":
            return pl.Struct(dict(zip(kind.fields, inner)))
        case "map":
            return pl.Map(*inner)
    aliases = {"bool": "Boolean", "float": "Float64", "str": "String", "bytes": "Binary"}
    return getattr(pl, aliases.get(kind.name, kind.name.capitalize()))


def kind_of_type(dtype: Any) -> Kind:
    """The kind that the cells of a Polars type have."""
    import polars as pl

    if isinstance(dtype, pl.List | pl.Array):
        return Kind("list", inner=(kind_of_type(dtype.inner),))
    if isinstance(dtype, pl.Struct):
        fields = dtype.to_schema()
        return Kind("dict", inner=tuple(map(kind_of_type, fields.values())), fields=tuple(fields))
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return Kind("datetime with a zone", zone=dtype.time_zone)
    if dtype == pl.Null or dtype.is_nested():
        return NULL
    return Kind(dtype.to_python().__name__, scale=getattr(dtype, "scale", 0))


def series_of(name: str, cells: Sequence[Any], dtype: Any) -> "Series":
    """A Polars column. Requires that `dtype` holds all the cells."""
    import polars as pl

    return pl.Series(name, cells if dtype == pl.String else _exact(cells, dtype), dtype)


def _exact(cells: Sequence[Any], dtype: Any) -> Sequence[Any]:
    """Polars takes no integer among decimals, at any depth, and no array for a list."""
    import polars as pl

    if dtype.is_decimal():
        return [Decimal(cell) if type(cell) is int else cell for cell in cells]
    if isinstance(dtype, pl.List) and ("Decimal" in str(dtype) or "Float32" in str(dtype)):
        return [None if cell is None else _exact(list(cell), dtype.inner) for cell in cells]
    if isinstance(dtype, pl.Struct) and ("Decimal" in str(dtype) or "Float32" in str(dtype)):
        types = dtype.to_schema()
        return [
            cell and {name: _exact([inner], types[name])[0] for name, inner in cell.items()}
            for cell in cells
        ]
    return cells


def sqlite_type(kinds: Iterable[Kind]) -> str:
    """The declared type of a column with all these kinds. SQLite lets a column mix them."""
    return _SQLITE_TYPES.get(tuple(sorted({kind.name for kind in kinds} - {NULL.name})), "")


def _base(kind: type) -> type:
    return list if issubclass(kind, list | tuple) else dict if issubclass(kind, dict) else kind


def _kind_of_alike(kind: type, cells: Sequence[Any], most_fields: float) -> Kind:
    if kind is NoneType:
        return NULL
    if kind in _SCALARS:
        return Kind(kind.__name__)
    if kind is int:
        return _checked(Kind("int", min(cells), max(cells)))
    if kind is Decimal:
        if not all(cell.is_finite() and cell.adjusted() < DIGITS for cell in cells):
            raise MisfitError(f"a number is infinite, or has over {DIGITS} digits")
        scale = max(0, *(-cell.as_tuple().exponent for cell in cells))
        low, high = min(cells), max(cells)
        _check_digits(max(low.copy_abs(), high.copy_abs()), scale)
        return Kind("Decimal", int(low), int(high), scale)
    if kind is datetime:
        zones = dict.fromkeys(cell.tzinfo for cell in cells)
        return merged(
            Kind("datetime with a zone", zone=getattr(z, "key", "UTC")) if z else Kind("datetime")
            for z in zones
        )
    if kind is array and all(cell.typecode == "f" for cell in cells):
        return Kind("list", inner=(Kind("float32"),))
    if kind is list:
        return Kind("list", inner=(kind_of(list(chain.from_iterable(cells)), most_fields),))
    if kind is dict:
        return _kind_of_dicts(cells, most_fields)
    raise MisfitError(f"it has {kind.__name__} values")


def _kind_of_dicts(cells: Sequence[dict[Any, Any]], most_fields: float) -> Kind:
    names = tuple(dict.fromkeys(chain.from_iterable(cells)))
    if len(names) <= most_fields and {str}.issuperset(map(type, names)):
        get = dict.get  # A CSV row's own `get` would also find names that are only spelt alike.
        inner = tuple(kind_of([get(cell, name) for cell in cells], most_fields) for name in names)
        return Kind("dict", inner=inner, fields=names)
    items = list(chain.from_iterable(map(dict.values, cells)))
    return Kind("map", inner=(kind_of(list(chain.from_iterable(cells))), kind_of(items)))


def _merge(one: Kind, other: Kind) -> Kind:
    if one in (NULL, other):
        return other
    if other == NULL:
        return one
    names = {one.name, other.name}
    if names <= _NUMBERS and (names <= {"int", "Decimal"} or "Decimal" not in names):
        name = one.name if len(names) == 1 else "Decimal" if "Decimal" in names else "float"
        bounds = min(one.low, other.low), max(one.high, other.high)
        return _checked(Kind(name, *bounds, max(one.scale, other.scale)))
    if names == {"dict"}:
        fields = dict(zip(one.fields, one.inner))
        for name, kind in zip(other.fields, other.inner):
            fields[name] = _merge(fields.get(name, NULL), kind)
        both = Kind("dict", inner=tuple(fields.values()), fields=tuple(fields))
        return both if len(fields) <= _MOST_FIELDS else _as_map(both)
    if names <= _DICTS:
        one, other = _as_map(one), _as_map(other)
    elif len(names) > 1:
        raise MisfitError(f"it would mix {' and '.join(sorted(names))}")
    zone = one.zone if one.zone == other.zone else "UTC"
    return Kind(one.name, zone=zone, inner=tuple(map(_merge, one.inner, other.inner)))


def _as_map(kind: Kind) -> Kind:
    if kind.name == "map":
        return kind
    return Kind("map", inner=(TEXT if kind.fields else NULL, merged(kind.inner)))


def _checked(number: Kind) -> Kind:
    largest = max(-number.low, number.high)
    if number.name == "float" and largest > EXACT_FLOAT:
        raise MisfitError("it would mix float and an int that no float equals")
    _check_digits(largest, number.scale)
    return number


def _check_digits(largest: int | Decimal, places: int) -> None:
    if places > DIGITS or largest >= 10 ** (DIGITS - places):
        after = f" with the {places} places that it needs" if places else ""
        raise MisfitError(f"{Decimal(largest):.60g} has over {DIGITS} digits{after}")
