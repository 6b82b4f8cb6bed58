"""The files that hold the answers of memos, which are users' data."""

import json
import os
import random
import shutil
import signal
import sqlite3
import struct
import sys
import threading
import time
import traceback
from contextlib import closing
from functools import wraps
from itertools import count
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
from xxhash import xxh3_64_digest

from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.layout import MemoPaths
from mr_cli.base.stamps import file_digest
from mr_cli.memos import usage
from mr_cli.memos.local import LocalAnswers, identity_of
from mr_cli.memos.records import Answer, Basis, BasisUse, Definition, Version1Answer
from mr_cli.memos.remote import RemoteAnswers
from mr_cli.memos.version1 import keys as old_keys
from mr_cli.memos.version1 import migration
from mr_cli.memos.version1.notes import holding
from mr_cli.store.records import Seen

NAME, PAGE = "jobs.a.ask", 4096
ENTRIES = {
    ("file", "caf\udce9"): Seen([("caf\udce9", (3, 2**70, -(2**64), 2**64 - 1))], b"d"),
    ("package", "é"): Seen(None, b"e"),
}
BASIS = Basis(b"basis", b"", b"v", True, ENTRIES)
OTHER = Basis(b"other", b"basis", b"v", False, {})
# The keys and notes of this job were taken from a run of the last mrun that wrote version 1.
GOLDEN_JOB = """
from pathlib import Path
from mr_cli import count, memo, param
UNIT = param("unit", "m")
def rate():
    return open("rate.txt").read()
@memo
def plain(text, scale=(2.5, None)):
    count("calls")
    return text + rate() + UNIT
@memo(version=1, batch=2)
def paid(items, path):
    return items
def map(name, line):
    yield plain("é"), paid([1], Path("rate.txt"))
"""
MOST_IN_A_PAGE = PAGE // 150  # No answer from `made` takes less room.


@pytest.fixture
def paths(tmp_path):
    return MemoPaths(str(tmp_path / "what? 100%" / "memo"))


@pytest.fixture
def store(paths):
    with closing(LocalAnswers(paths)) as opened:
        yield opened


def made(number, seed=0, bases=(BASIS,)):
    """Answers of which every tenth spans several pages."""
    chance = random.Random(seed)
    sizes = (chance.randrange(120, 300) if n % 10 else 9000 for n in range(number))
    return [
        Answer(chance.randbytes(16), chance.choice(bases).id, {"n": 1}, chance.randbytes(size))
        for size in sizes
    ]


def lost(store, answers, name=NAME):
    """Those that are not served. Nothing wrong may be served in their place."""
    found = store.find(name, [answer.key for answer in answers])
    assert all(found[answer.key] in ([], [answer]) for answer in answers)
    return [answer for answer in answers if not found[answer.key]]


def lies_in(answer, data):
    pieces = (answer.value[at : at + 8] for at in range(0, len(answer.value) - 8, 8))
    return answer.key in data or any(piece in data for piece in pieces)


def start(work):
    if not (child := os.fork()):
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return child


def status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def killed_at(step, work):
    """Whether a child that does the work had as many steps on disk, and was killed at the last."""

    def dying():
        steps = count()

        def watch(frame, event, argument):
            code = frame.f_code
            if event == "return" and code.co_qualname.startswith(("Disk.", "Tables.add")):
                if "<" not in code.co_qualname and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(watch)
        work()

    ended = status(start(dying))
    assert ended in (0, -signal.SIGKILL)
    return bool(ended)


def replace_database(store, paths, data, log=None):
    store.close()
    shutil.rmtree(paths.function(NAME))
    os.mkdir(paths.function(NAME))
    Path(paths.database(NAME)).write_bytes(data)
    if log:
        Path(f"{paths.database(NAME)}-wal").write_bytes(log)


def content(store, paths):
    store.close()
    return Path(paths.database(NAME)).read_bytes()


def changed(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def write_version1(paths, name, answers):
    os.makedirs(paths.version1, 0o700, exist_ok=True)
    os.mkdir(folder := Path(paths.version1, name))
    bodies = (k + struct.pack("<IQ", len(n), len(v)) + n + v for k, n, v in answers)
    (folder / "answers").write_bytes(b"".join(b"\xffmr1" + xxh3_64_digest(b) + b for b in bodies))
    (folder / "index").write_bytes(b"derived")
    Path(paths.version1, "claims").touch()
    return folder / "answers"


def test_records_come_back_as_they_were_kept(store, paths):
    first = Answer(b"k", BASIS.id, {"\ud800": 2**80, "cost": 0.5}, b"first")
    second = Answer(b"k", OTHER.id, {}, b"")
    store.release(NAME, [], [first, second, first._replace(value=b"late")], [OTHER, BASIS])
    store.define(NAME, definition := Definition("jobs/\udcff.py", "ask", b"body"))
    store.define("jobs.a.unused", definition)
    store.close()
    assert store.find(NAME, [b"k", b"x"]) == {b"k": [first, second], b"x": []}
    assert store.bases(NAME, False) == [BasisUse(BASIS, 1, True), BasisUse(OTHER, 1, True)]
    assert store.definitions() == {NAME: definition}
    store.mark(NAME, {BASIS.id: False})
    store.rewrite(NAME, [new := BASIS._replace(entries={})])
    assert store.bases(NAME, True) == [BasisUse(new, 0, False)]
    store.release(NAME, [], [], [BASIS])
    assert store.bases(NAME, True) == [BasisUse(new, 0, True)]
    assert [store.basis(NAME, id) for id in (OTHER.id, b"x")] == [OTHER, None]
    assert [store.pin_version1(NAME, b"i", digest) for digest in (b"1", b"2")] == [b"1", b"1"]
    assert not any(path.stat().st_mode & 0o077 for path in Path(paths.folder).rglob("*"))


def test_the_bytes_of_a_row_never_change(store, paths):
    store.release(NAME, [], [Answer(b"key", b"basis", {"n": 2}, b"value")], [BASIS])
    store.close()
    with closing(sqlite3.connect(paths.database(NAME))) as connection:
        query = "SELECT lower(hex(sealed)), slot, basis FROM {}"
        answer, basis = (
            connection.execute(query.format(t)).fetchone() for t in ("answers", "bases")
        )
    assert answer == (
        "ff6d7232a3ad1714e2f529ec0294c4036b6579c40562617369739192a16e02c40576616c7565",
        6770324975592714993,
        3224206936052812038,
    )
    assert basis[0] == (
        "ff6d7232516b0dedea1f0e3c0195c4056261736973c400c40176c39294a466696c65c70603636166edb3a991"
        "c7420192c70603636166edb3a9c735019403c71202343030303030303030303030303030303030c712022d31"
        "30303030303030303030303030303030cfffffffffffffffffc4016494a77061636b616765a2c3a9c0c40165"
    )


def test_reading_creates_nothing(store, paths):
    assert store.find(NAME, [b"k"]) == store.find_version1(NAME, [b"k"]) == {b"k": []}
    assert (store.bases(NAME, False), store.count_version1(NAME)) == ([], 0)
    assert (store.definitions(), store.remove(NAME, [b"b"])) == ({}, 0)
    store.mark(NAME, {b"b": False}), store.sync()
    assert not os.path.exists(paths.folder)
    assert store.claim(NAME, [b"k"], 1) == {b"k": []}
    store.release(NAME, [b"k"], [], [])
    assert os.listdir(paths.current) == ["claims"]


def test_folders_that_cannot_be_used_are_refused(store, paths):
    log = write_version1(paths, NAME, [(bytes(16), b"", b"v")])
    os.mkdir(f"{paths.folder}/v3")
    with pytest.raises(MrunError, match="v3 holds memos in a format"):
        store.find(NAME, [b"k"])
    os.chmod(paths.version1, 0o777)
    with pytest.raises(UsageError, match=r"chmod 700 .*/v1"):
        LocalAnswers(paths)
    assert log.exists() and not os.path.exists(paths.current)


def test_an_error_of_sqlite_names_the_file(store, paths):
    os.makedirs(f"{paths.database(NAME)}/folder")
    with pytest.raises(MrunError, match=r"ask/answers\.sqlite: unable to open"):
        store.find(NAME, [b"k"])


def test_another_host_has_another_identity(store, paths, monkeypatch):
    assert (identity := store.identity()) == identity_of(paths)
    elsewhere = os.uname_result(["Linux", "elsewhere", "", "", ""])
    monkeypatch.setattr(os, "uname", lambda: elsewhere)
    assert identity_of(paths) != identity


def test_answers_are_synced_soon_without_being_asked(store, paths, monkeypatch):
    store.release(NAME, [], [], [BASIS]), store.sync()
    synced, log = threading.Event(), f"{paths.database(NAME)}-wal"
    monkeypatch.setattr(Disk, "sync", lambda _, files: log in files and synced.set())
    store.release(NAME, [], made(1), [])
    assert synced.wait(5)


def test_a_removed_folder_is_noticed(store, paths):
    store.release(NAME, [], old := made(3), [BASIS])
    shutil.rmtree(paths.folder)
    store.drop_removed()
    assert lost(store, old) == old and not os.path.exists(paths.folder)
    store.release(NAME, [], old, [BASIS])
    shutil.rmtree(paths.function(NAME))
    store.release(NAME, [], new := made(3, seed=1), [BASIS])
    store.close()
    assert lost(store, old + new) == old


def test_processes_and_threads_make_each_call_once(store, paths, tmp_path):
    answers, tally = made(300), tmp_path / "tally"
    tally.touch()
    store.release(NAME, [], answers[:1], [BASIS])  # So a connection is open at each fork.

    def ask(seed, numbers):
        for answer in random.Random(seed).sample(answers, len(answers)):
            while not (found := store.claim(NAME, [answer.key], 1)):
                time.sleep(0.001)
            new = [] if found[answer.key] else [answer]
            numbers += [store.spend(str(tally), 2) for _ in new]
            store.release(NAME, [answer.key], new, [BASIS] * len(new))

    def work(seed):
        numbers = []
        threads = [threading.Thread(target=ask, args=[seed + n, numbers]) for n in (0, 1)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        (tmp_path / f"{seed}.spent").write_text(" ".join(map(str, numbers)))

    children = [start(lambda seed=seed: work(seed)) for seed in (0, 2, 4, 6)]
    assert list(map(status, children)) == [0] * 4
    spent = [int(n) for file in tmp_path.glob("*.spent") for n in file.read_text().split()]
    assert sorted(spent) == list(range(0, 598, 2)) and store.spend(str(tally), 0) == 598
    assert not lost(store, answers)


def test_a_claim_lasts_until_its_holder_dies(store):
    ready, told = os.pipe()
    child = start(lambda: (store.claim(NAME, [b"a"], 1), os.write(told, b"."), time.sleep(60)))
    os.close(told), os.read(ready, 1), os.close(ready)
    taken = store.claim(NAME, [b"a", b"b", b"c"], 1)
    os.kill(child, signal.SIGKILL), status(child)
    assert list(taken) == [b"b"]
    assert list(store.claim(NAME, [b"a", b"b", b"c"], 3)) == [b"a", b"c"]


def test_one_damaged_byte_costs_at_most_one_answer(store, paths):
    store.release(NAME, [], answers := made(100), [BASIS])
    data, chance = content(store, paths), random.Random(1)
    heads = [page + chance.randrange(12) for page in range(0, len(data), PAGE)]
    tails = [page - chance.randrange(1, 200) for page in range(PAGE, len(data), PAGE)]
    for at in [*range(14, 108), *heads, *tails]:
        flipped = bytes([data[at] ^ 1 << chance.randrange(8)])
        replace_database(store, paths, changed(data, at, flipped))
        missing = lost(store, answers)
        assert len(missing) <= 1 and store.basis(NAME, BASIS.id) == BASIS, at
        store.release(NAME, [], missing, [BASIS])
        assert not lost(store, missing), at


def test_a_lost_page_costs_only_the_answers_in_it(store, paths):
    store.release(NAME, [], answers := made(100), [BASIS])
    data, chance = content(store, paths), random.Random(2)
    for at in range(0, len(data), PAGE):
        damaged = changed(data, at, chance.choice([bytes(PAGE), chance.randbytes(PAGE)]))
        replace_database(store, paths, damaged)
        assert all(lies_in(answer, data[at : at + PAGE]) for answer in lost(store, answers)), at
        assert store.basis(NAME, BASIS.id) == BASIS, at


def test_a_truncated_file_keeps_the_answers_before_the_cut(store, paths):
    store.release(NAME, [], answers := made(200), [BASIS])
    data = content(store, paths)
    for size in [0, 50, len(data) - 1, *random.Random(3).sample(range(len(data)), 20)]:
        replace_database(store, paths, kept := data[:size])
        cut = data[max(size - 32, 0) :]  # With enough before it to recognise an answer by.
        assert all(lies_in(answer, cut) for answer in lost(store, answers)), size
        if size < len(data) - PAGE:
            assert Path(f"{paths.database(NAME)}.damaged-1").read_bytes() == kept


def test_an_index_that_silently_hides_answers_is_rebuilt(store, paths):
    store.release(NAME, [], answers := made(100), [BASIS])
    data = content(store, paths)
    with closing(sqlite3.connect(paths.database(NAME))) as connection:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'answers_1'"
        (page,) = connection.execute(query).fetchone()
    replace_database(store, paths, changed(data, (page - 1) * PAGE + 3, b"\0\5"))  # Of 100 cells.
    assert not lost(store, answers)


@pytest.mark.parametrize("size", [0, 3 * PAGE, None])
def test_a_rebuild_reads_the_log_and_outlasts_kills(store, paths, size):
    answers = made(6)
    store.release(NAME, [], answers[:3], [BASIS]), store.sync()
    store.release(NAME, [], answers[3:], [OTHER])
    data, log = (Path(paths.database(NAME) + end).read_bytes() for end in ("", "-wal"))
    # The first answer is long, and the log holds none of its overflow pages.
    damaged, expected = data[:size], answers[:1]
    if size is None:
        damaged, expected = data.replace(b"TABLE answers", b"TABLE damaged"), []
    for step in count():
        replace_database(store, paths, damaged, log)
        killed = killed_at(step, lambda: lost(store, answers))
        assert lost(store, answers) == expected, step
        assert os.path.exists(f"{paths.database(NAME)}.damaged-1")
        if not killed:
            break
    assert step > 10


def test_a_process_follows_a_rebuild_by_another(store, paths):
    first, second, third = (made(50, seed) for seed in range(3))
    store.release(NAME, [], first, [BASIS])
    (ready, told), (waiting, go) = os.pipe(), os.pipe()

    def work():
        store.release(NAME, [], second, []), store.sync()
        os.write(told, b"."), os.read(waiting, 1)
        store.release(NAME, [], third, [])

    child = start(work)
    os.close(told), os.read(ready, 1)
    with open(paths.database(NAME), "r+b") as file:
        file.write(b"damage")
    try:
        assert not lost(store, first + second)
    finally:
        os.write(go, b".")
    assert status(child) == 0 and not lost(store, first + second + third)
    assert os.path.exists(f"{paths.database(NAME)}.damaged-1")


def test_removed_answers_free_their_space_and_never_come_back(store, paths):
    answers = made(400, bases=(BASIS, OTHER))
    store.release(NAME, [], answers, [BASIS, OTHER])
    before, removed = content(store, paths), [a for a in answers if a.basis == OTHER.id]
    assert store.remove(NAME, [OTHER.id]) == len(removed)
    assert usage.size(paths, NAME) < len(before) * 0.8
    data = content(store, paths)
    # Now and then SQLite leaves a copy of a row in the unused part of a page. This makes one.
    at = before.index(next(answer.key for answer in removed if len(answer.value) < 300))
    cell = before[at - 40 : at + 360]
    leaves = (at for at in range(0, len(data), PAGE) if data[at] == 13 and data[at + 4] > 1)
    page = next(at for at in leaves if data[at + 100 : at + 500] == bytes(400))
    data = changed(changed(data, page + 100, cell), 0, b"damage")
    for damaged, most in [(data, 0), (changed(data, page, bytes(8)), MOST_IN_A_PAGE)]:
        replace_database(store, paths, damaged)
        assert lost(store, removed) == removed
        assert len(lost(store, answers)) <= len(removed) + most
        assert [use.basis for use in store.bases(NAME, False)] == [BASIS]


def test_a_kill_during_a_rename_loses_and_doubles_nothing(store, paths):
    answers = made(4)
    for step in count():
        store.discard("jobs.b.ask")
        store.release(NAME, [], answers[1:], [BASIS])
        store.release("jobs.b.ask", [], answers[:2], [BASIS])
        killed = killed_at(step, lambda: store.rename(NAME, "jobs.b.ask"))
        store.rename(NAME, "jobs.b.ask")
        assert not lost(store, answers, "jobs.b.ask")
        assert list(store.definitions()) == ["jobs.b.ask"]
        if not killed:
            break
    assert step > 5


def test_a_record_of_version_1_is_read(store, paths):
    record = "ff6d7231535fd6a802663ccaf5b165224a58b791df6af1d8303e61cd0200000000000000000000007b7d"
    data, key = bytes.fromhex(record), bytes.fromhex(record[24:56])
    log = write_version1(paths, NAME, [(key, b"", b"\xffmr1 later")])
    log.write_bytes(data[:-1] + data + b"damage" + log.read_bytes() + data[:30])
    write_version1(paths, "jobs.a.empty", [])
    assert usage.size(paths, NAME) > len(data)
    expected = [Version1Answer(key, b"{}", b""), Version1Answer(key, b"", b"\xffmr1 later")]
    assert store.find_version1(NAME, [key]) == {key: expected}
    assert store.definitions() == {NAME: None} and os.listdir(paths.folder) == ["v2"]
    store.remove_version1(NAME, [key])
    assert store.count_version1(NAME) == 0 and store.definitions() == {}


def test_kills_and_rivals_cannot_spoil_a_migration(store, paths, monkeypatch):
    monkeypatch.setattr(migration, "_GROUP_BYTES", 300)
    old = {
        name: [Version1Answer(answer.key, b"{}", answer.value) for answer in made(5, seed)]
        for seed, name in enumerate([NAME, "jobs.b.ask"])
    }
    for step in count():
        shutil.rmtree(paths.folder, ignore_errors=True)
        for name, answers in old.items():
            write_version1(paths, name, answers)
        killed = killed_at(step, store.definitions)
        rivals = [start(store.definitions) for _ in range(2)]
        for name, answers in old.items():
            found = store.find_version1(name, [answer.key for answer in answers])
            assert list(found.values()) == [[answer] for answer in answers], step
            assert store.count_version1(name) == len(answers)
        assert list(map(status, rivals)) == [0, 0] and os.listdir(paths.folder) == ["v2"]
        if not killed:
            break
    assert step > 30


def test_a_log_is_removed_only_after_its_answers_are_synced(store, paths, monkeypatch):
    log, events = write_version1(paths, NAME, [(bytes(16), b"", b"v")]), []
    monkeypatch.setattr(Disk, "sync", lambda _, files: events.extend(files))
    monkeypatch.setattr(Disk, "remove", lambda _, path: (os.unlink(path), events.append(path)))
    store.definitions()
    assert events.index(f"{paths.database(NAME)}-wal") < events.index(str(log))


def test_the_keys_and_notes_of_version_1_never_change(tmp_path, monkeypatch):
    root, path, module = str(tmp_path), f"{tmp_path}/jobs/golden.py", ModuleType("golden")
    monkeypatch.setitem(sys.modules, "golden", module)

    def memo(function=None, **options):
        return wraps(function)(lambda *given: None) if function else memo

    with monkeypatch.context() as patch:
        stand_in = SimpleNamespace(count=None, memo=memo, param=lambda name, default: default)
        patch.setitem(sys.modules, "mr_cli", stand_in)
        exec(compile(GOLDEN_JOB, path, "exec"), vars(module))
    source_of = {"golden": (path, GOLDEN_JOB.encode())}.get
    job = old_keys.LoadedJob(
        root, {"golden": path}, source_of, {"unit": "m"}, {}, {}, set(), (), False
    )
    (rate := tmp_path / "rate.txt").write_text("3")

    def keys(decorated, version, given, items):
        function = decorated.__wrapped__
        identity = old_keys.identity(function, function, version, job)
        return old_keys.keys(identity, function, given, {}, items, file_digest)

    assert keys(module.plain, None, ("é",), None)[0].hex() == "a21f7ff3b20d353f130686044c07d496"
    assert keys(module.paid, 1, ([1], rate), [1])[0].hex() == "d2695e8038d495ca1abb69f63f898ed0"
    assert keys(module.plain, None, (object(),), None) is None
    read = ["file", "rate.txt", "240732387bea6cee1011128d15fde594", [1, 2, 3, 4]]
    notes = json.dumps({"read": [read], "counts": {"calls": 1}}).encode()
    assert holding(notes, root, False) == ([("file", "rate.txt")], {"calls": 1})
    rate.write_text("4")
    assert holding(notes, root, False) is None


def test_a_remote_worker_reaches_the_answers_through_the_coordinator(store, paths, monkeypatch):
    import asyncio

    from mr_cli.executors.cluster import memo_relay

    class Client:
        def run(self, function, *arguments, workers):
            return {workers[0]: asyncio.run(function(*arguments))}

    monkeypatch.setattr(memo_relay, "local_answers", lambda paths: store)
    keeper = memo_relay.Keeper(Client(), "run", paths.folder)
    assert memo_relay.open_desk("near", paths.folder, keeper.identity) == ""
    address = memo_relay.open_desk("run", paths.folder, ())
    keeper.serve(["worker"])
    try:
        remote, [answer] = RemoteAnswers(address), made(1)
        assert list(remote.claim(NAME, [answer.key, b"b"], 2)) == [answer.key, b"b"]
        remote.release(NAME, [answer.key], [answer], [BASIS])
        remote.mark(NAME, {BASIS.id: False}), remote.rename(NAME, "jobs.b.ask"), remote.sync()
        assert not lost(remote, [answer], "jobs.b.ask")
        assert remote.bases("jobs.b.ask", False) == [BasisUse(BASIS, 1, False)]
        assert list(store.claim(NAME, [answer.key, b"b"], 2)) == [answer.key]
        with pytest.raises(MrunError, match="missing: No such file"):
            remote.spend(f"{paths.folder}/missing", 1)
        remote._lifeline.close()
        deadline = time.monotonic() + 10
        while not store.claim(NAME, [b"b"], 1):
            assert time.monotonic() < deadline
            time.sleep(0.01)
    finally:
        keeper.close(), memo_relay.close_desk("run"), memo_relay.close_desk("near")
