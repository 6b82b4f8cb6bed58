"""The entry of `mrun.toml` that gives a job an input folder of its own."""

import json
import re
import tomllib
from pathlib import Path

from mr_cli.base.config import CONFIG_FILE
from mr_cli.base.errors import UsageError
from mr_cli.base.places import path_within
from mr_cli.base.text import shown


def input_entry(root: str, job: str, folder: str) -> str:
    """The text to append to the file, which thus keeps all that it has."""
    path, within = Path(root, CONFIG_FILE), path_within(folder, root)
    key = job if re.fullmatch(r"[\w-]+", job, re.ASCII) else _string(job)
    # A leading ~ would stand for the home folder.
    place = folder if within is None else "./" * within.startswith("~") + within or "."
    table, setting = f"[job.{key}]", f"input = {_string(place)}"
    try:
        old = path.read_text("utf-8-sig") if path.exists() else ""
        gap = "\n" * (bool(old) + (not old.endswith("\n"))) if old else ""
        entry = f"{gap}{table}\n{setting}\n"
        tomllib.loads((old + entry).encode().decode())
    except ValueError as error:
        raise UsageError(
            f"cannot add {table} to {shown(str(path))} ({error}). Choose another name, or put "
            f"{setting} there yourself and try again."
        ) from None
    return entry


def _string(text: str) -> str:
    """TOML reads JSON's escapes, but has no surrogate pairs."""
    plain = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in plain)
