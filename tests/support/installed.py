"""The virtual environment in which the tests run mrun: the checkout's wheel, as users install it.

An editable install would hide the faults that only show when mrun lies in site-packages.
"""

import os
import subprocess
import sysconfig
import tempfile
import venv
from pathlib import Path

import pytest

# The variable passes the folder to xdist's workers. Set it to test an install of your own.
_FRESH = f"{tempfile.gettempdir()}/mrun-venv-{os.urandom(8).hex()}"
VENV = Path(os.environ.setdefault("TEST_VENV", _FRESH)).resolve()


def install(checkout):
    from hatchling.builders.wheel import WheelBuilder

    VENV.mkdir(mode=0o700)
    venv.create(VENV, symlinks=True)
    # Users have their libraries in the same folder as mrun, and some faults show only then.
    # The .pth files stay behind, since one of them is the editable install.
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": VENV}))
    for entry in Path(pytest.__file__).parent.parent.iterdir():
        if entry.suffix != ".pth" and not entry.name.startswith(("mr_cli", "mrun-", "__pycache__")):
            (packages / entry.name).symlink_to(entry)
    (wheel,) = WheelBuilder(str(checkout)).build(directory=str(VENV), versions=["standard"])
    command = [VENV / "bin/python", "-I", "-m", "installer", "--compile-bytecode=0", wheel]
    subprocess.run(command, check=True)
    # The manual's examples call this command.
    script = VENV / "bin/pytest"
    script.write_text(f'#!/bin/sh\nexec "{VENV}/bin/python" -P -m pytest "$@"\n')
    script.chmod(0o755)
