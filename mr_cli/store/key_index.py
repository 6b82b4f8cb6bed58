"""Text keys as a stored block holds them, so that a few can be found without decoding the rest."""

import re
import struct
from collections.abc import Collection, Iterable, Iterator, Set
from functools import lru_cache
from itertools import accumulate, pairwise
from operator import add
from typing import NamedTuple

from mr_cli.store.keys import Key
from mr_cli.store.pickles import SEPARATOR, joined_text

_SEVEN_BITS = bytes(range(128)) * 2
_WORDS = struct.calcsize("n") // 2  # Of 16 bits, in a hash.


class KeyIndex(NamedTuple):
    """Each key has a *code*: 14 bits of its hash, as one character.

    The codes of the wanted keys make a character class, for which a regular expression searches
    dozens of times as fast as Python can test the keys themselves.
    """

    text: str  # The keys, each followed by the separator.
    lengths: bytes
    codes: bytes  # In UTF-16.

    @classmethod
    def of(cls, keys: list[str]) -> "KeyIndex | None":
        """None if a key holds the separator, or is too long for a byte to give its length."""
        try:
            lengths = bytes(map(len, keys))
        except ValueError:
            return None
        if (text := joined_text(keys)) is None:
            return None
        return cls(text + SEPARATOR, lengths, _codes(keys))

    def keys(self) -> list[str]:
        keys = self.text.split(SEPARATOR)
        keys.pop()
        return keys

    def candidates(self, wanted: Set[Key]) -> list[int]:
        """The positions of the wanted keys, and of a few others that share a code with one."""
        matches = _pattern(frozenset(wanted)).finditer(self.codes.decode("utf-16-le"))
        return list(map(re.Match.start, matches))

    def keys_at(self, places: list[int]) -> list[str]:
        text, lengths = self.text, self.lengths
        return [
            text[start : start + lengths[at]] for at, start in zip(places, self._starts(places))
        ]

    def without(self, places: list[int]) -> "KeyIndex":
        kept, after, start = [], 0, 0
        for at, stop in zip(places, self._starts(places)):
            kept.append(
                (self.text[start:stop], self.lengths[after:at], self.codes[2 * after : 2 * at])
            )
            after, start = at + 1, stop + self.lengths[at] + 1
        kept.append((self.text[start:], self.lengths[after:], self.codes[2 * after :]))
        return KeyIndex.joined(kept)

    def _starts(self, places: list[int]) -> Iterator[int]:
        """The offsets in `text` of the keys at these positions."""
        between = (sum(self.lengths[last:at]) for last, at in pairwise([0, *places]))
        return map(add, accumulate(between), places)

    @classmethod
    def joined(cls, indexes: Iterable[tuple[str, bytes, bytes]]) -> "KeyIndex":
        texts, lengths, codes = zip(*indexes)
        return cls("".join(texts), b"".join(lengths), b"".join(codes))


def _codes(keys: Collection[Key]) -> bytes:
    """The code of each key. It takes the hash's low bits, since a block's keys share the high."""
    low = memoryview(struct.pack(f"{len(keys)}n", *map(hash, keys))).cast("H")[::_WORDS]
    return low.tobytes().translate(_SEVEN_BITS)


@lru_cache(2)
def _pattern(wanted: frozenset[Key]) -> re.Pattern[str]:
    codes = _codes(wanted).decode("utf-16-le")
    return re.compile(f"[{re.escape(codes)}]" if codes else "(?!)")
