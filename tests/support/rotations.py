"""A program that logs and a logrotate that rotates, in small steps and on a clock of their own."""

import gzip
import os
import zipfile
from pathlib import Path

from mr_cli.base.disk import Disk
from mr_cli.collect import collector, duplicates, listing
from mr_cli.engine.report import Listener

START = 1_700_000_000


class Clock:
    """Stands in for the module `time`."""

    def __init__(self, monkeypatch):
        self.now = START
        for module in (collector, duplicates, listing):
            monkeypatch.setattr(module, "time", self)

    def time(self):
        return self.now

    def time_ns(self):
        return 1 << 62  # This clock moves on with each write, so no file is too young to trust.

    def sleep(self, seconds):
        self.now += seconds

    def touch(self, path):
        self.now += 0.01
        os.utime(path, (self.now, self.now))


class UnsyncedDisk(Disk):
    def sync(self, paths):
        pass


class Warnings(Listener, list):
    warn = list.append


def append(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)
    return path


def point(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def pack(path, target):
    target.parent.mkdir(exist_ok=True)
    if target.suffix == ".zip":
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, path.name)
    else:
        target.write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def unpacked(path):
    data = Path(path).read_bytes()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def copies(folder):
    return {path.name: unpacked(path) for path in sorted(Path(folder).glob("[!.]*"))}


class Log:
    """`texts` has all that was logged, with an item for each rotation."""

    def __init__(self, folder, clock, style=(), keep=4, name="app.log"):
        folder.mkdir(parents=True, exist_ok=True)
        self.path, self.clock, self.style, self.keep = folder / name, clock, set(style), keep
        self.texts = [b""]
        self.rotated = []  # The newest is first.
        self._put(self.path, b"")

    def write(self, data, late=False):
        """A late write goes to the file that has just been renamed."""
        path = self.rotated[0] if late else self.path
        with path.open("ab") as file:
            file.write(data)
        self.clock.touch(path)
        self.texts[-1 - late] += data

    def rotate(self):
        for _ in self.steps():
            pass

    def steps(self):
        """Rotate, and yield at each moment at which another process could look."""
        if "delaycompress" in self.style and self.rotated:
            yield from self._compress()
        if "unlisted" in self.style:
            target = Path(f"{self.path}_week{len(self.texts)}")
        elif "dateext" in self.style:
            target = Path(f"{self.path}-{2026010100 + len(self.texts)}")
        else:
            target = Path(f"{self.path}.1")
            for at, path in reversed(list(enumerate(self.rotated))):
                suffix = ".gz" if path.suffix == ".gz" else ""
                self.rotated[at] = path.rename(f"{self.path}.{at + 2}{suffix}")
                yield
        if "copytruncate" in self.style:
            data = self.path.read_bytes()
            for size in (len(data) // 2, len(data)):
                self._put(target, data[:size])
                yield
        else:
            self.path.rename(target)
            yield
        self._put(self.path, b"")
        self.rotated.insert(0, target)
        self.texts.append(b"")
        yield
        if "compress" in self.style:
            yield from self._compress()
        while self.rotated[self.keep :]:
            self.rotated.pop().unlink()

    def _compress(self):
        plain = self.rotated[0]
        packed, data = Path(f"{plain}.gz"), gzip.compress(plain.read_bytes())
        for size in (0, 1, len(data) - 9, len(data)):
            self._put(packed, data[:size])
            yield
        if "new mtime" not in self.style:
            os.utime(packed, ns=(plain.stat().st_mtime_ns,) * 2)
        plain.unlink()
        self.rotated[0] = packed
        yield

    def _put(self, path, data):
        path.write_bytes(data)
        self.clock.touch(path)


def collect(folder, *paths, disk=None):
    """Collect in this process, and return the outcome with the warnings."""
    warnings = Warnings()
    arguments = {str(path): [os.path.realpath(path)] for path in paths}
    outcome = collector.collect(str(folder), arguments, disk or UnsyncedDisk(), warnings)
    return outcome, warnings
