"""`mrun status --check`: what a monitor should raise an alarm about."""

import re
import time
from typing import Any

from mr_cli.base.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = r"(\d+(?:\.\d+)?) *([smhdw]) *"


def parse_age(text: str) -> float:
    if not re.fullmatch(f"(?:{_PART})+", word := text.strip().lower()):
        raise UsageError(f"--max-age takes a time such as 90s, 15m, 26h or 7d, not {text!r}")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, word))


def alarm(status: dict[str, Any], max_age: float | None) -> str | None:
    """`status` is the object that `--json` prints."""
    succeeded = status["last_success"]
    if status["last_error"]:
        return f"the last run failed: {status['last_error']}"
    if succeeded is None and status["state"] == "error":  # It cannot run, or we cannot tell.
        return str(status["reasons"][0])
    if max_age is not None and succeeded is None:
        return "it has never succeeded"
    if max_age is not None and time.time() - succeeded > max_age:
        return time.strftime("the last success was at %Y-%m-%d %H:%M:%S", time.localtime(succeeded))
    return None
