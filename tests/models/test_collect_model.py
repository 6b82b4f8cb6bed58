"""Seeded histories of writes, rotations and faults, against the record of what was logged."""

import os
import random
import shutil
from contextlib import suppress
from itertools import count, product

import pytest
from faulty_disk import FaultyDisk, PowerLoss
from rotations import Clock, Log, UnsyncedDisk, collect, copies

SEEDS = int(os.environ.get("TEST_HISTORIES") or 1)
HEADER = b"time,path\n" * 500
STYLES = [
    {*filter(None, parts)}
    for parts in product(["", "copytruncate"], ["", "compress", "delaycompress"], ["", "dateext"])
] + [{"compress", "new mtime"}, {"delaycompress", "new mtime"}]
STYLES += [{"unlisted", how} for how in ("create", "compress", "delaycompress", "copytruncate")]


class Killed(BaseException):
    pass


class MeddlingDisk(UnsyncedDisk):
    """Calls `meddle` before each operation, and before each chunk that is written."""

    def __init__(self, meddle):
        self._meddle = meddle

    def _chunks(self, chunks):
        self._meddle()
        for chunk in chunks:
            yield chunk
            self._meddle()

    def write(self, path, chunks, mode=0o666):
        super().write(path, self._chunks(chunks), mode)

    def extend(self, path, chunks):
        super().extend(path, self._chunks(chunks))

    def sync(self, paths):
        self._meddle()

    def rename(self, old, new):
        self._meddle()
        super().rename(old, new)


class History:
    def __init__(self, root, clock, style, kind, seed):
        self.random = random.Random(f"{sorted(style)} {kind} {seed}")
        self.log = Log(root / "log", clock, style)
        self.folder, self.clock, self.kind = root / "copies", clock, kind
        self.numbers, self.seen, self.rotation = count(), {}, iter(())

    def run(self):
        if "unlisted" in self.log.style:  # The first rotation shows what their names are like.
            self.log.write(b"first\n")
            self.collect()
            self.log.rotate()
            self.clock.sleep(1000)
            self.collect()
        missed = 0
        for _ in range(8):
            for data in self.pieces():
                self.log.write(data)
                self.maybe_collect(0.3)
            self.clock.sleep(1000)
            self.rotation = self.log.steps()
            for _ in self.rotation:
                self.maybe_collect(0.15)
            if (missed := missed + 1) == 3 or self.random.random() < 0.5:
                missed = 0
                self.collect()
        self.clock.sleep(4000)
        self.collect()
        taken, logged = list(self.seen.values()), [text for text in self.log.texts if text]
        assert sorted(taken) == sorted(logged)
        # Under copytruncate, a rotation that is nothing but the header may be taken late.
        late = HEADER if "copytruncate" in self.log.style else None
        assert [t for t in taken if t != late] == [t for t in logged if t != late]
        assert all(path.read_bytes()[:2] == b"\x1f\x8b" for path in self.folder.glob("app*"))

    def pieces(self):
        """One rotation's text, cut anywhere."""
        rng = self.random
        lines = [b"line %d\n" % next(self.numbers) for _ in range(rng.choice([0, 1, 5]))]
        if self.kind == "identical":
            lines = [b"started\n", b"done\n"]
        elif self.kind == "header":
            lines = [HEADER, *lines]
        elif lines and rng.random() < 0.3:
            lines.append(b"unended %d" % next(self.numbers))
        text = b"".join(lines)
        cuts = sorted(rng.randint(max(0, len(text) - 50), len(text)) for _ in range(3))
        return [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)]) if b > a]

    def maybe_collect(self, chance):
        if self.random.random() >= chance:
            return
        fault = self.random.choice(["none", "none", "kill", "rotation", "lost", "damaged"])
        if fault in ("lost", "damaged") and "unlisted" in self.log.style:
            return  # Only the index knows such names.
        if fault == "lost":
            shutil.rmtree(self.folder / ".collect", ignore_errors=True)
        elif fault == "damaged":
            for path in self.folder.glob(".collect/*"):
                if path.stat().st_nlink == 1:
                    path.write_bytes(random.Random(0).randbytes(path.stat().st_size))

        def meddle():
            self.look()
            if fault == "kill" and self.random.random() < 0.2:
                raise Killed
            if fault == "rotation" and self.random.random() < 0.5:
                next(self.rotation, None)

        with suppress(Killed):
            self.collect(MeddlingDisk(meddle))

    def collect(self, disk=None):
        outcome, _ = collect(self.folder, self.log.path, disk=disk)
        assert outcome.problems == [] or not self.log.path.exists()
        self.look()

    def look(self):
        """What a job would find now: whole lines, each once, and all that it found before."""
        now = copies(self.folder)
        for name, text in self.seen.items():
            assert now[name].startswith(text)
        left = list(self.log.texts)
        for text in sorted(now.values(), key=len, reverse=True):
            whole = [t for t in left if t.startswith(text) and (t == text or text[-1:] == b"\n")]
            assert whole, (text[-60:], list(now))
            left.remove(min(whole, key=len))
        self.seen = now


@pytest.mark.parametrize("kind", ["distinct", "header", "identical"])
def test_each_line_is_taken_once_and_in_order(project, monkeypatch, kind):
    for number, (style, seed) in enumerate(product(STYLES, range(SEEDS))):
        if "new mtime" in style and kind != "distinct":
            continue  # Nothing is left to tell two such logs apart.
        print(style, seed)
        root = project.root / str(number)
        History(root, Clock(monkeypatch), style, kind, seed).run()
        shutil.rmtree(root)


@pytest.mark.parametrize(
    "style, seed", [("copytruncate delaycompress", 15), ("compress copytruncate", 54)]
)
def test_a_header_that_is_taken_late_doubles_no_line(project, monkeypatch, style, seed):
    """In these histories the index is lost too, and compression changes mtimes."""
    monkeypatch.setattr(f"{__name__}.HEADER", b"time,path\n")
    style = {*style.split(), "new mtime"}
    History(project.root, Clock(monkeypatch), style, "header", seed).run()


@pytest.mark.parametrize(
    "style, kind, seed",
    [
        ("dateext", "header", 4),
        ("dateext", "header", 98),
        ("", "header", 117),
        ("", "identical", 64),
    ],
)
def test_a_new_rotation_does_not_go_on_in_an_expired_copy(project, monkeypatch, style, kind, seed):
    History(project.root, Clock(monkeypatch), {*style.split()}, kind, seed).run()


@pytest.mark.parametrize("fault", ["error", "kill", "power loss", "power loss that keeps names"])
def test_every_operation_may_fail(project, monkeypatch, fault):
    """The run extends a copy by its spare, compresses one, and makes a packed and a plain one."""
    for step in count():
        root = project.root / str(step)
        top, clock = root / "fs_map", Clock(monkeypatch)
        busy, rotated = (Log(root / "log", clock, ["compress"], name=name) for name in "ab")
        for number in range(2):
            for log in (busy, rotated):
                log.write(b"%b %d\n" % (log.path.name.encode(), number))
            collect(top / "logs", busy.path, rotated.path)
        before = copies(top / "logs")
        busy.write(b"more\nand more\n")
        for text in (b"last\nunended", b"missed\n"):
            rotated.write(text)
            rotated.rotate()
        rotated.write(b"new\n")
        expected = [*busy.texts, *rotated.texts]

        disk = FaultyDisk(top, fail_at=step, power=fault != "error")
        finished = False
        with suppress(PowerLoss, OSError):
            finished = bool(collect(top / "logs", busy.path, rotated.path, disk=disk))
        if "power" in fault:
            disk.lose_power(keep_names="names" in fault)
        left = copies(top / "logs")
        assert before.keys() <= left.keys()
        assert all(text in (before.get(name), *expected) for name, text in left.items()), step
        assert not finished or list(left.values()) == expected
        busy.write(b"later\n")
        outcome, warnings = collect(top / "logs", busy.path, rotated.path)
        assert (outcome.problems, warnings) == ([], [])
        assert list(copies(top / "logs").values()) == [*busy.texts, *rotated.texts], step
        if step >= len(disk.operations):
            assert {"extend", "link"} <= set(disk.operations)
            break
