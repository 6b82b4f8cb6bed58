"""Runs a shell command with a terminal of 80 columns as its output."""

import os
import pty
import re
import subprocess
import tempfile
import termios
from contextlib import suppress
from pathlib import Path

from harness import MRUN


def drawn(project, command, both=False, status=0, **variables):
    """What the terminal got, escapes included, then standard error unless `both` go there."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 80))
    ignored = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR")
    env = {name: value for name, value in project.env.items() if name not in ignored}
    env |= {"TERM": "xterm-256color", "PATH": f"{Path(MRUN).parent}:{env['PATH']}", **variables}
    with tempfile.TemporaryFile() as errors, open(ours, "rb", buffering=0) as terminal:
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs if both else errors}
        with subprocess.Popen(command, shell=True, cwd=project.root, env=env, **streams) as process:
            os.close(theirs)
            output = b""
            with suppress(OSError):  # How Linux says that the other side has closed.
                while chunk := terminal.read(65536):
                    output += chunk
        errors.seek(0)
        text = (output + errors.read()).decode().replace("\r\n", "\n")
    assert process.returncode == status, text
    return text


def screen(project, command, **options):
    """The text that a person sees."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", drawn(project, command, **options))
    return re.sub(r" +\n", "\n", text)
