"""Narrowing a run to the inputs that the command line names."""

import os
from collections.abc import Callable, Sequence
from glob import escape

from mr_cli.base.errors import UsageError
from mr_cli.base.stamps import Stamp
from mr_cli.base.text import shown
from mr_cli.inputs.patterns import Matcher

Scan = Callable[[Sequence[str]], dict[str, Stamp]]


def select(word: str, place: str, own: Matcher, scan: Scan, any_file: bool) -> dict[str, Stamp]:
    """The inputs that one name, path or glob means.

    Only those that the job's `own` globs match count. If none does, `any_file` takes them all.
    """
    for patterns in _meanings(word, place):
        found = scan(patterns)
        if chosen := own.select(found) or (any_file and found):
            return {name: found[name] for name in chosen}
    return {}


def _meanings(word: str, place: str) -> list[list[str]]:
    """The globs that the word may stand for, in the order in which to try them."""
    path = os.path.abspath(word)
    inside = [
        os.path.relpath(full, top)
        for full, top in ((path, place), (os.path.realpath(path), os.path.realpath(place)))
        if f"{full}/".startswith(f"{top}/")
    ]
    names = [*inside[:1], word.removeprefix(f"{place}/"), word.removeprefix("fs_map/")]
    names = [name for name in names if not name.startswith("/") and ".." not in name.split("/")]
    if not names:
        raise UsageError(f"{word} lies outside the input folder {shown(place)}. See --input.")
    literal = [[escape(name), f"{escape(name)}/**"] for name in names]
    return [*literal, *([name, f"{name}/**"] for name in names), [f"**/{names[-1]}"]]
