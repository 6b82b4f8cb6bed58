"""Taking the JSON line of a result apart again, without the job's types."""

from decimal import Decimal
from functools import cache
from typing import Any, NoReturn

# In a line, the first of these ends the key: a key holds no object, and text escapes its quotes.
BEFORE_VALUE = b',"value":'


def key_text(line: bytes) -> str:
    return line[len(b'{"key":') : line.index(BEFORE_VALUE)].decode()


def key_and_value(line: bytes) -> tuple[str, str]:
    return key_text(line), line.partition(BEFORE_VALUE)[2][: -len(b"}\n")].decode()


def loads(text: str) -> Any:
    """Parse strict JSON. Numbers keep every digit, so a fraction becomes a `Decimal`."""
    return _decoder().decode(text)


@cache
def _decoder() -> Any:
    import json

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"it is not JSON, which has no {constant}")

    # `int` alone refuses very long numbers.
    return json.JSONDecoder(
        parse_float=Decimal, parse_int=lambda digits: int(Decimal(digits)), parse_constant=refuse
    )


def parse(lines: list[bytes]) -> list[dict[str, Any]]:
    """As `loads` for each line, but quicker."""
    import json

    text = f"[{b','.join(lines).decode()}]"
    try:
        rows = json.loads(text, parse_float=Decimal)
    except ValueError:  # An integer past Python's limit on digits.
        rows = loads(text)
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
