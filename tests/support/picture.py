"""Draws the README's picture from a real session: `python tests/picture.py`."""

import io
import tempfile
from pathlib import Path

from harness import REPOSITORY, Project
from rich.console import Console
from rich.text import Text
from terminal import drawn

COMMANDS = [
    "mrun jobs/pokemon.py",
    "mrun show pokemon --top 4 --by weight",
    "rm fs_map/pokemon/snorlax.json",
    "mrun jobs/pokemon.py",
    "mrun show pokemon normal",
]


def picture(project):
    project.mrun("init")
    console = Console(record=True, width=88, file=io.StringIO())
    for command in COMMANDS:
        console.print(Text.assemble(("$ ", "green"), (command, "bold")))
        if output := drawn(project, command).rstrip("\n"):
            console.print(Text.from_ansi(output))
    return console.export_svg(title="mrun", unique_id="mrun")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (REPOSITORY / "docs/terminal.svg").write_text(picture(Project(Path(folder))))
