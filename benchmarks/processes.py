"""Starts, times, measures and ends processes."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click
import psutil

Command = Sequence[str | Path]

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("MRUN_")}


def program(name: str) -> Path:
    return Path(sys.executable).with_name(name)


def timed(command: Command, folder: Path) -> tuple[float, bytes]:
    """Run a command to its end. Returns its seconds and its output."""
    os.sync()  # Or a program that syncs would pay for what others wrote before it.
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise failure(command, done.returncode, done.stderr)
    return seconds, done.stdout


def failure(command: Command, status: int, output: bytes) -> click.ClickException:
    words = shlex.join(map(str, command))
    return click.ClickException(f"{words} exited {status}:\n{output.decode(errors='replace')}")


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def end(processes: list[psutil.Process], grace: float) -> int:
    """Let processes end by themselves for `grace` seconds. Returns how many had to be killed."""
    deadline = time.monotonic() + grace
    while (processes := list(filter(is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.01)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return len(processes)


@dataclass
class Background:
    command: Command
    process: subprocess.Popen[bytes]
    log: Path

    def family(self) -> list[psutil.Process]:
        """The process and its descendants."""
        if self.process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(self.process.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def measure(self, gauge: Callable[[psutil.Process], float]) -> list[float]:
        """One reading for each of the family that still lives."""
        readings = []
        for process in self.family():
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                readings.append(gauge(process))
        return readings

    def failure(self) -> click.ClickException:
        return failure(self.command, self.process.returncode, self.log.read_bytes())

    def until(self, condition: Callable[[], object], seconds: float = 300) -> None:
        """Wait for something that the process should bring about."""
        deadline = time.monotonic() + seconds
        while not condition():
            if self.process.poll() is not None:
                raise self.failure()
            if time.monotonic() > deadline:
                raise click.ClickException(f"No progress in {seconds} s:\n{self.log.read_text()}")
            time.sleep(0.001)


@contextmanager
def background(command: Command, folder: Path) -> Iterator[Background]:
    """Run a command beside the caller, and end it and its descendants afterwards."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdout=log, stderr=log) as process,
    ):
        running = Background(command, process, Path(log.name))
        try:
            yield running
        finally:
            family = running.family()
            process.terminate()
            end(family, grace=10)
