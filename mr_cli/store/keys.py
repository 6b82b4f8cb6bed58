"""What a key may be, when two are the same, how they sort and where they belong.

A key's *token* is a string. Equal keys have one token, and tokens sort as their keys do: None,
numbers, dates, bytes, tuples, then text. An ordinary string is its own token.
"""

import struct
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime
from functools import cache
from itertools import chain, islice, repeat
from operator import countOf
from typing import Any

from xxhash import xxh3_64_intdigest

Key = Any
HASH_BITS = sys.hash_info.width

_PLAIN = frozenset({str, int, bytes, date, type(None), tuple, list})
_FLAT = _PLAIN - {tuple, list}
_HIGHEST_BYTE = slice((HASH_BITS // 8 - 1) * (sys.byteorder == "little"), None, HASH_BITS // 8)
_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_EXPONENT_BIAS = 500_000  # Added to a number's exponent, so that it always has six digits.
_LONG = 1 << 64


class InvalidKeyError(ValueError):
    """The job emitted something that cannot be a key."""


def plain(items: Collection[Any], nesting: tuple[type, ...] = (tuple,)) -> bool:
    """Whether equal items must be identical to a job. Not so for 1, 1.0 and True."""
    if _FLAT.issuperset(map(type, items)):
        return True
    kinds = set(map(type, items))
    if not kinds <= _PLAIN or (list in kinds and list not in nesting):
        return False
    if not kinds.issubset(nesting):
        items = [item for item in items if type(item) in nesting]
    return plain(list(chain.from_iterable(items)), nesting)


def all_of(kind: type, items: Collection[Any]) -> bool:
    """Whether there are items, and each has just this type. It beats making a set of the types."""
    return kind in map(type, islice(items, 1)) and countOf(map(type, items), kind) == len(items)


def check(keys: Collection[Key]) -> bool:
    """Raise unless all can be keys. Return whether all are exactly `str`."""
    if all_of(str, keys):
        return True
    parts = chain.from_iterable(keys) if all_of(tuple, keys) else keys
    if not (_FLAT.issuperset(map(type, parts)) or plain(keys)):
        for key in keys:
            token(key)
    return False


def token(key: Key) -> str:
    if isinstance(key, str) and key >= "\x01":
        return str.__str__(key)
    return "\0" + _encode(key)


def tokens(keys: list[Key]) -> list[str]:
    if all_of(str, keys) and min(keys) >= "\x01":
        return keys
    return list(map(token, keys))


def hashes(keys: list[Key], text: bool | None = None) -> Iterator[int]:
    """A hash for each key, which is the same for equal keys. `text` says that all are `str`.

    Python's own hash is the quickest by far. Workers fix its seed, and fingerprints include it.
    """
    return map(hash, keys if text else _loose_texts(keys))


def lasting_hashes(texts: Iterable[str]) -> list[int]:
    """Hashes that are the same in every process and release. They decide where things end."""
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))
    return list(map(xxh3_64_intdigest, encoded))


def hash_bits(codes: Iterable[int], skip: int, depth: int) -> Sequence[int]:
    """Of each hash, the `depth` bits that follow the first `skip`. Hashes are signed."""
    if skip + depth > 8:
        shift, mask = HASH_BITS - skip - depth, (1 << depth) - 1
        return [code >> shift & mask for code in codes]
    # Shifting a long number makes a new object, which is four times as slow as this.
    codes = tuple(codes)
    return struct.pack(f"{len(codes)}n", *codes)[_HIGHEST_BYTE].translate(_bits(skip, depth))


@cache
def _bits(skip: int, depth: int) -> bytes:
    return bytes(byte >> 8 - skip - depth & (1 << depth) - 1 for byte in range(256))


def _loose_texts(keys: Sequence[Key]) -> Iterable[str]:
    """A text to hash for each key. Equal keys get equal texts.

    Unlike with tokens, unequal keys may get equal texts too, which makes these quicker to make.
    """
    kinds = set(map(type, keys))
    if kinds == {str}:
        return keys
    if kinds == {tuple} and len(set(map(len, keys))) == 1 and keys[0]:
        return map("\0".join, zip(*map(_loose_texts, zip(*keys))))
    if kinds == {int} and min(keys) > -_LONG and max(keys) < _LONG:
        return map(str, keys)
    return map(_loose_text, keys)


def _loose_text(key: Key) -> str:
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, tuple):
        return "\0".join(map(_loose_text, key))
    text = _encode(key)
    is_number = text[0] in "cde"
    whole = is_number and key == (number := int(key)) and -_LONG < number < _LONG
    return str(number) if whole else text


def label(key: Key) -> str:
    """The key as messages show it."""
    text = repr(key)
    return text if len(text) <= 120 else text[:117] + "..."


def _encode(key: Key) -> str:
    """No encoding is a prefix of another, so a tuple's parts can be joined."""
    if isinstance(key, str):
        if "\0" in key or "\x01" in key:
            key = key.replace("\x01", "\x01\x02").replace("\0", "\x01\x01")
        return f"s{str.__str__(key)}\0"
    if type(key) is int and 0 < key < _LONG:
        digits = str(key)
        return f"e{_EXPONENT_BIAS + len(digits)}{digits.rstrip('0')} "
    if isinstance(key, tuple):
        return f"k{''.join(map(_encode, key))}\0"
    if key is None:
        return "a"
    if isinstance(key, datetime):
        if key != key:
            raise InvalidKeyError(f"{key!r} cannot be a key, since it does not equal itself")
        if key.utcoffset() is None:
            return f"h{key.isoformat()} "
        # Where clocks change, Python ignores `fold`, and equates no time with another zone's.
        key = key.replace(fold=0)
        zone = "" if key.utcoffset() == key.replace(fold=1).utcoffset() else f"!{key.tzinfo}"
        return f"i{key.astimezone(UTC).replace(tzinfo=None).isoformat()}{zone} "
    if isinstance(key, date):
        return "g" + key.isoformat()
    if isinstance(key, bytes):
        return f"j{key.hex()} "
    return _encode_number(key)


def _encode_number(key: Key) -> str:
    from decimal import Context, Decimal
    from numbers import Rational

    if type(key).__module__ == "numpy" and key.shape == () and key.dtype.kind in "biuf":
        key = key.item()
    if isinstance(key, int | float | Decimal):
        number = Decimal(key)
    elif isinstance(key, Rational):
        # Wide enough to be exact for every fraction that equals a float.
        number = Context(prec=1100).divide(int(key.numerator), int(key.denominator))
    else:
        raise InvalidKeyError(
            f"{label(key)}, of type {type(key).__name__}, cannot be a key. Keys are str, numbers,"
            " bool, None, bytes, dates, or tuples of these"
        )
    if number.is_nan():
        raise InvalidKeyError("NaN cannot be a key, since it does not equal itself")
    if number.is_infinite():
        return "b" if number < 0 else "f"
    if not number:
        return "d"
    if abs(number.adjusted()) >= _EXPONENT_BIAS - 1:
        raise InvalidKeyError("a number of over 499,998 digits cannot be a key")
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    text = f"{_EXPONENT_BIAS + number.adjusted() + 1:06}{digits}"
    return f"e{text} " if number > 0 else f"c{text.translate(_COMPLEMENT)}~"
