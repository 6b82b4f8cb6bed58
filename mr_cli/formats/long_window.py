"""Zstandard frames with a window of up to 2 GiB, as `zstd --long=31` writes them."""

from mr_cli.base.compression import zstd
from mr_cli.formats.model import RefusedError

_MAGIC = b"\x28\xb5\x2f\xfd"
_SINGLE_SEGMENT = 0x20  # Such a frame gives its size in place of a window.
_USUAL_LOG = 27
_USUAL_WINDOW = (_USUAL_LOG - 10) << 3  # As the sixth byte of a frame spells it.


class Decompressor:
    """Unpacks one frame, and reserves a long window only once the data is long enough to use it.

    The library reserves all that the header asks for, even for ten bytes. So the frame is first
    read with the usual window in its header, and read again as it is if it outgrows that.
    """

    def __init__(self) -> None:
        self._inner = _inner()
        self._begun = False
        self._taken: list[bytes] = []  # All the input so far, while the header is altered.
        self._given = 0

    @property
    def eof(self) -> bool:
        return self._inner.eof

    @property
    def unused_data(self) -> bytes:
        return self._inner.unused_data

    def decompress(self, data: bytes, most: int) -> bytes:
        if self._taken:
            self._taken.append(data)
        elif not self._begun and _asks_for_long_window(data):
            self._taken.append(data)
            data = data[:5] + bytes([_USUAL_WINDOW]) + data[6:]
        self._begun = True
        try:
            if self._taken and self._given + most > 1 << _USUAL_LOG:
                self._start_again(most)
                data = b""
            chunk = self._inner.decompress(data, most)
        except zstd.ZstdError as error:
            if "memory" not in str(error):
                raise
            raise RefusedError(
                "this .zst file has a window that is over 2 GiB, or over the memory that is free. "
                "Unpack it, and compress it again without --long."
            ) from None
        self._given += len(chunk)
        return chunk

    def _start_again(self, most: int) -> None:
        self._inner, data, left = _inner(), b"".join(self._taken), self._given
        self._taken = []
        while chunk := self._inner.decompress(data, min(left, most)):
            data, left = b"", left - len(chunk)


def _inner() -> zstd.ZstdDecompressor:
    return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: 31})


def _asks_for_long_window(data: bytes) -> bool:
    if len(data) < 6 or not data.startswith(_MAGIC):
        return False
    return not data[4] & _SINGLE_SEGMENT and data[5] > _USUAL_WINDOW
