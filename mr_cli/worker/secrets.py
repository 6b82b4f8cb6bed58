"""Refusing to store a secret."""

from mr_cli.base.errors import MrunError
from mr_cli.base.masking import found_in
from mr_cli.store.segments import Verbatim, decompressed


def without_secrets(blob: bytes | Verbatim) -> bytes | Verbatim:
    if name := found_in(decompressed(blob.stored) if isinstance(blob, Verbatim) else blob):
        raise MrunError(
            f"a key, a value or a counter holds the secret {name}, which mrun does not"
            " store. Leave it out, as from the text of an error."
        )
    return blob
