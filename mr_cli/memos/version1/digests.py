"""The digest of a plain value."""

from xxhash import xxh3_128_digest


def digest(value: object) -> bytes:
    return xxh3_128_digest(ascii(value).encode())
