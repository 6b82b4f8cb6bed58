"""Taking the JSON line of a result apart again, without the job's types."""

import json
from decimal import Decimal
from typing import Any, NoReturn

_KEY_START = len('{"key":')


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"it is not JSON, which has no {constant}")


# Numbers keep every digit. `int` alone refuses long ones.
DECODER = json.JSONDecoder(
    parse_float=Decimal, parse_int=lambda digits: int(Decimal(digits)), parse_constant=_refuse
)


def key_text(line: bytes) -> str:
    text = line.decode()
    return text[_KEY_START : DECODER.raw_decode(text, _KEY_START)[1]]


def key_and_value(line: bytes) -> tuple[str, str]:
    key = key_text(line)
    return key, line.decode()[_KEY_START + len(key) + len(',"value":') : -len("}\n")]


def parse(lines: list[bytes]) -> list[dict[str, Any]]:
    """Numbers keep every digit."""
    text = f"[{b','.join(lines).decode()}]"
    try:
        rows = json.loads(text, parse_float=Decimal)
    except ValueError:  # An integer past Python's limit on digits.
        rows = DECODER.decode(text)
    return list(rows)


def keys_and_values(lines: list[bytes]) -> tuple[list[Any], list[Any]]:
    rows = parse(lines)
    return [row["key"] for row in rows], [row["value"] for row in rows]


def cell(value: object) -> str:
    """A parsed key or value as the text of a table's cell."""
    if isinstance(value, str):
        return value
    from mr_cli.outputs.json_text import dumps

    return "" if value is None else dumps(value, True).decode()
