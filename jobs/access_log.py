"""Requests and bytes per status and hour (UTC), from Apache access logs.

To keep the history of logs that rotate, as docs/logs.md describes, bring them in with
`mrun collect logs /var/log/apache2/access.log`.
"""

import re
from datetime import UTC, datetime

INPUT = "logs/access.log*"
FORMAT = "lines"
OUTPUT = "csv"
KEY_COLUMNS = ["status", "hour"]
MAX_BAD_RECORDS = 10

REQUEST = re.compile(
    r"(?:^(?P<client>\S+) \S+ \S+ )?\[(?P<time>[^]]+)\] "
    r'"(?=(?:(?P<method>\S+) (?P<path>[^\s"]+))?)(?:[^"\\]|\\.)*" '
    r"(?P<status>\d{3}) (?P<size>\d+|-)"
)

Key = tuple[int, str]
Traffic = tuple[int, int]  # Requests and bytes.


def map(name: str, line: str) -> tuple[Key, Traffic]:
    request = REQUEST.search(line)
    if not request:
        raise ValueError("not a line of an access log")
    time = datetime.strptime(request["time"], "%d/%b/%Y:%H:%M:%S %z").astimezone(UTC)
    size = 0 if request["size"] == "-" else int(request["size"])
    return (int(request["status"]), f"{time:%Y-%m-%d %H}:00"), (1, size)


def combine(key: Key, parts: list[Traffic]) -> Traffic:
    requests, sizes = zip(*parts)
    return sum(requests), sum(sizes)


def unreduce(key: Key, total: Traffic, part: Traffic) -> Traffic:
    return total[0] - part[0], total[1] - part[1]


def reduce(key: Key, totals: list[Traffic]) -> dict[str, int]:
    requests, size = totals[0]
    return {"requests": requests, "bytes": size}
