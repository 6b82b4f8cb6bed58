"""Taking the JSON line of a result apart again, without the job's types."""

import json
from decimal import Decimal
from typing import Any

_KEY_START = len('{"key":')
_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=lambda text: int(Decimal(text)))


def key_text(line: bytes) -> str:
    text = line.decode()
    return text[_KEY_START : _DECODER.raw_decode(text, _KEY_START)[1]]


def key_and_value(line: bytes) -> tuple[str, str]:
    key = key_text(line)
    return key, line.decode()[_KEY_START + len(key) + len(',"value":') : -len("}\n")]


def parse(lines: list[bytes]) -> list[dict[str, Any]]:
    """Numbers keep every digit."""
    text = f"[{b','.join(lines).decode()}]"
    try:
        rows = json.loads(text, parse_float=Decimal)
    except ValueError:  # An integer past Python's limit on digits.
        rows = _DECODER.decode(text)
    return list(rows)


def cell(value: object) -> str:
    """A parsed key or value as the text of a table's cell."""
    if isinstance(value, str):
        return value
    from mr_cli.outputs.json_text import dumps

    return "" if value is None else dumps(value, True).decode()
