"""Pickling answers. A secret in one is stored as its name, and put back when it is read."""

import pickle
from io import BytesIO
from typing import Any

from mr_cli.base import masking
from mr_cli.job.secrets import secret

_HAS_SECRETS = b"S"  # No pickle begins so.


def dumps(answer: object) -> bytes:
    data = pickle.dumps(answer, 5)
    if not masking.found_in(data):
        return data
    buffer = BytesIO()
    _Withholding(buffer, 5).dump(answer)
    if name := masking.found_in(buffer.getvalue()):
        raise pickle.PicklingError(f"it holds the secret {name}")
    return _HAS_SECRETS + buffer.getvalue()


def loads(data: bytes) -> Any:
    return _Restoring(BytesIO(data[1:])).load() if data[:1] == _HAS_SECRETS else pickle.loads(data)


class _Withholding(pickle.Pickler):
    def persistent_id(self, value: Any) -> object:
        if type(value) not in (str, bytes):
            return None
        text = value if type(value) is str else value.decode(errors="surrogateescape")
        parts = masking.split(text)
        return (type(value) is bytes, parts) if len(parts) > 1 else None


class _Restoring(pickle.Unpickler):
    def persistent_load(self, withheld: Any) -> str | bytes:
        binary, parts = withheld
        text = "".join(secret(part).strip() if at % 2 else part for at, part in enumerate(parts))
        return text.encode(errors="surrogateescape") if binary else text
