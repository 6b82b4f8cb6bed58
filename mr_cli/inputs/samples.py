"""Writing the inputs that `simulate` is given as files."""

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from mr_cli.base.errors import UsageError
from mr_cli.base.text import listed
from mr_cli.inputs.patterns import Matcher

_BY_EXTENSION = {".json": "json", ".jsonl": "jsonl", ".csv": "csv"}
_UNDECODED = frozenset({"bytes", "path"})


def write_samples(
    folder: str, inputs: Mapping[str, Any], jobs: Sequence[tuple[Sequence[str], str]]
) -> None:
    """`jobs` has each job's INPUT and FORMAT. If it is empty, extensions tell the formats."""
    os.makedirs(folder, exist_ok=True)
    for path, content in inputs.items():
        name = os.fspath(path)
        if name.startswith("/") or ".." in name.split("/"):
            raise UsageError(f"an input's name is a path under fs_map/, unlike {name!r}")
        readers = [format for globs, format in jobs if Matcher.of_input(globs).holds(name)]
        if jobs and not readers:
            patterns = listed([pattern for globs, _ in jobs for pattern in globs])
            raise UsageError(f"the input {name} does not match INPUT ({patterns})")
        format = readers[0] if readers else _BY_EXTENSION.get(os.path.splitext(name)[1], "lines")
        os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
        with open(f"{folder}/{name}", "wb") as file:
            if not isinstance(content, bytes):
                # A byte-order mark keeps the text right under any ENCODING.
                decoded = readers and _UNDECODED.isdisjoint(readers)
                text = _text(content, format)
                content = (
                    text.removeprefix("\ufeff").encode("utf-8-sig") if decoded else text.encode()
                )
            file.write(content)


def _text(content: Any, format: str) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple) or format not in ("lines", "jsonl", "csv"):
        return json.dumps(content, default=str)
    if format == "jsonl":
        return "".join(json.dumps(record, default=str) + "\n" for record in content)
    if format == "lines":
        return "".join(f"{line}\n" for line in content)
    text = io.StringIO()
    if all(isinstance(row, Mapping) for row in content):
        names = list(dict.fromkeys(name for row in content for name in row))
        content = [names, *([row.get(name) for name in names] for row in content)]
    csv.writer(text).writerows(content)
    return text.getvalue()
