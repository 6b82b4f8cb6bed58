"""Picks the fields of COLUMNS out of JSON objects."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec

from mr_cli.formats.convert import Field
from mr_cli.formats.model import BadFileError, Columns, quoted

# These keep a JSON number's digits, so they must not get it as a float.
_FROM_DIGITS = (str, Decimal)
# Whatever msgspec's strict mode accepts for one of these, it reads as `Field.convert` does. Times
# are not among them: msgspec rounds a fraction of a microsecond, where Python cuts it off.
_DECODED_ALIKE = (*_FROM_DIGITS, int, float, bool, list, dict, date)
_NOT_JSON = (date, Decimal)  # `to_builtins` would turn these back into text.
_NAMES_SHOWN = 8  # In the error for an absent field.


class Fields:
    """`rows` and `columns` read many objects quickly, but raise if any is faulty or unusual.

    The caller then parses each with Python's own parser, and gives it to `row`.
    """

    def __init__(self, columns: Columns, lines: bool) -> None:
        """The text will be JSON Lines or, without `lines`, one object or an array of them."""
        self._fields = fields = [Field(name, kind) for name, kind in columns.items()]
        self.exact = [field.name for field in fields if field.kind in _FROM_DIGITS]
        self._typed = _Decoder(fields, _DECODED_ALIKE, lines)
        self._untyped = _Decoder(fields, _FROM_DIGITS, lines)

    def rows(self, text: str | bytes) -> Any:
        """A list of dicts, or one dict for a document that is one object."""
        decoded, converted = self._decode(text)
        rows = msgspec.to_builtins(decoded, builtin_types=_NOT_JSON)
        for name, values in converted.items():
            for row, value in zip(rows if type(rows) is list else [rows], values):
                row[name] = value
        return rows

    def columns(self, text: bytes) -> dict[str, list[Any]]:
        """What `rows` gives for JSON Lines, by field."""
        structs, converted = self._decode(text)
        names = (field.name for field in self._fields)
        return {name: converted.get(name) or _column(at)(structs) for at, name in enumerate(names)}

    def row(self, value: Any, exact: Any) -> dict[str, Any]:
        """`exact` is the same value, parsed with each float left as its text."""
        if not isinstance(value, dict):
            raise BadFileError("COLUMNS needs a JSON object, but this value is not one.")
        row = {}
        for field in self._fields:
            if field.name not in value and not field.optional:
                found = ", ".join(map(quoted, list(value)[:_NAMES_SHOWN]))
                found += ", ..." * (len(value) > _NAMES_SHOWN)
                raise BadFileError(
                    f"there is no field {quoted(field.name)}, only {found or 'an empty object'}. "
                    "If it may be absent, add `| None` to its type in COLUMNS."
                )
            source = exact if field.name in self.exact else value
            row[field.name] = field.convert(source.get(field.name))
        return row

    def picked(self, value: Any) -> Any:
        """The parts of a parsed value that `row` reads: all of it, if `row` will refuse it."""
        with suppress(KeyError, TypeError, AttributeError):
            return [value.get(f.name) if f.optional else value[f.name] for f in self._fields]
        return value

    def _decode(self, text: str | bytes) -> tuple[Any, dict[str, list[Any]]]:
        """The structs, and the values of those fields that the structs hold unconverted."""
        decoder = self._typed
        try:
            decoded = decoder.decode(text)
        except msgspec.ValidationError:  # Some value needs converting, as "200" does for an int.
            decoder = self._untyped
            decoded = decoder.decode(text)
        if not decoder.unconverted and not decoder.optional_decimals:
            return decoded, {}
        structs = decoded if type(decoded) is list else [decoded]
        for at in decoder.optional_decimals:
            if any(map(Decimal.is_nan, filter(None, _column(at)(structs)))):
                raise ValueError("only its spelling tells whether a NaN marks a missing value")
        unconverted = decoder.unconverted.items()
        return decoded, {f.name: f.convert_all(_column(at)(structs)) for at, f in unconverted}


class _Decoder:
    """Decodes objects into structs, and has msgspec convert the fields of the given `kinds`."""

    def __init__(self, fields: list[Field], kinds: tuple[type, ...], lines: bool) -> None:
        self.unconverted = {at: f for at, f in enumerate(fields) if f.kind not in kinds}
        self.optional_decimals = [
            at for at, field in enumerate(fields) if field.optional and field.kind is Decimal
        ]
        # A struct is filled faster than a dict, keeps the order of COLUMNS, and has defaults.
        members: list[Any] = [
            (f"f{at}", field.kind | None if field.kind in kinds else Any, *[None] * field.optional)
            for at, field in enumerate(fields)
        ]
        names = {f"f{at}": field.name for at, field in enumerate(fields)}
        row: Any = msgspec.defstruct("Row", members, rename=names, kw_only=True, gc=False)
        decoder = msgspec.json.Decoder(row if lines else row | list[row])
        self.decode: Callable[[str | bytes], Any] = (
            decoder.decode_lines if lines else decoder.decode
        )


@cache
def _column(at: int) -> Callable[[list[Any]], list[Any]]:
    """Gives one member of each struct. A comprehension is twice as fast as `attrgetter`."""
    return eval(f"lambda structs: [struct.f{at} for struct in structs]")  # type: ignore[no-any-return]
