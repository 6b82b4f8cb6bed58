"""Text keys as a stored block holds them, so that a few can be found without decoding the rest."""

import re
from array import array
from collections.abc import Iterable, Iterator, Set
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from mr_cli.keys import Key
from mr_cli.pickles import SEPARATOR, joined_text

_SEVEN_BITS = bytes(range(128)) * 2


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
        return self.text.split(SEPARATOR)[:-1]

    def find(self, wanted: Set[Key]) -> Iterator[tuple[int, int, str]]:
        """Each wanted key that is here, after its position and its offset in the text."""
        text, lengths = self.text, self.lengths
        last = characters = 0
        for match in _pattern(frozenset(wanted)).finditer(self.codes.decode("utf-16-le")):
            at = match.start()
            last, characters = at, characters + sum(lengths[last:at])
            offset = characters + at
            if (key := text[offset : offset + lengths[at]]) in wanted:
                yield at, offset, key

    def without(self, found: Iterable[tuple[int, int, str]]) -> "KeyIndex":
        """`found` is what `find` gave."""
        ends = [(-1, -1, ""), *found, (len(self.lengths), len(self.text), "")]
        kept = []
        for (at, offset, key), (stop, text_stop, _) in pairwise(ends):
            text = self.text[offset + len(key) + 1 : text_stop]
            kept.append((text, self.lengths[at + 1 : stop], self.codes[2 * at + 2 : 2 * stop]))
        return KeyIndex.joined(kept)

    @classmethod
    def joined(cls, indexes: Iterable[tuple[str, bytes, bytes]]) -> "KeyIndex":
        texts, lengths, codes = zip(*indexes)
        return cls("".join(texts), b"".join(lengths), b"".join(codes))


def _codes(keys: Iterable[Key]) -> bytes:
    """From the low bits, since the keys of one block share their high ones."""
    low = memoryview(array("q", list(map(hash, keys)))).cast("B").cast("H")[::4]
    return low.tobytes().translate(_SEVEN_BITS)


@lru_cache(2)
def _pattern(wanted: frozenset[Key]) -> re.Pattern[str]:
    codes = _codes(wanted).decode("utf-16-le")
    return re.compile(f"[{re.escape(codes)}]" if codes else "(?!)")
