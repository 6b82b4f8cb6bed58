"""Draws the manual's picture from real commands: `python tests/support/picture.py`."""

import io
import re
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
    svg = console.export_svg(title="mrun", unique_id="mrun")
    return re.sub(r" *@font-face \{.*?\}\n", "", svg, flags=re.S)  # They lie on another host.


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (REPOSITORY / "docs/terminal.svg").write_text(picture(Project(Path(folder))))
