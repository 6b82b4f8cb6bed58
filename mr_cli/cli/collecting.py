"""The `collect` command: checking what was typed, and telling what was done."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from glob import glob

from mr_cli.base.config import Options, input_subfolder
from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.text import counted, listed, shown
from mr_cli.cli.console import Console
from mr_cli.collect.collector import collect


def collect_logs(options: Options, name: str, files: Sequence[str]) -> None:
    folder = input_subfolder(options, name, "collect")
    arguments = {os.path.abspath(word): list(_real_paths(word, folder)) for word in files}
    with closing(Console(options, bars=False)) as console:
        outcome = collect(folder, arguments, Disk(), console)
        if outcome.lines:
            copies = listed(sorted(outcome.copies))
            console.note(f"{shown(folder)}/: {counted(outcome.lines, 'new line')} in {copies}")
        elif not outcome.problems:
            console.note(f"{shown(folder)}/: up to date")
    if outcome.problems:
        raise MrunError("\n".join(outcome.problems))


def _real_paths(word: str, folder: str) -> Iterator[str]:
    """Globs are expanded here too, since systemd starts no shell."""
    inside = os.path.realpath(folder)
    for file in [word] if os.path.lexists(word) else sorted(glob(word)) or [word]:
        path = os.path.realpath(file)
        if os.path.exists(file) and not os.path.isfile(file):
            raise UsageError(f"{file} is not a regular file. Name a log, such as app.log.")
        if os.path.dirname(path) == inside or path.startswith(f"{inside}/.collect/"):
            raise UsageError(
                f"{file} lies in {shown(folder)}, so a job would read its lines twice."
                " Collect into another folder."
            )
        yield path
