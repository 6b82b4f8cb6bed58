"""A project that a released mrun wrote goes on without any step by its user."""

import json
import signal
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from io import BytesIO

import pytest
from harness import PYTHON, REPOSITORY, database_rows, eventually
from rotations import append, copies, pack, point

RELEASES = {1: "16e0ac5", 2: "fe0508f"}  # The commit of each released format.


@pytest.fixture(params=RELEASES.values())
def released(request, project, tmp_path):
    """Runs the command of a released commit in the project."""
    archive = ["git", "archive", request.param, "mr_cli"]
    found = subprocess.run(archive, cwd=REPOSITORY, capture_output=True)
    if found.returncode:
        pytest.skip("the repository's history is not here")
    site = tmp_path / "old/site-packages"  # Anywhere else, it would take itself for a helper.
    with tarfile.open(fileobj=BytesIO(found.stdout)) as sources:
        sources.extractall(site, filter="data")

    def mrun(*arguments, **options):
        environment = project.env | {"PYTHONPATH": str(site)}
        command = [PYTHON, "-m", "mr_cli", *arguments]
        return subprocess.run(command, cwd=project.root, env=environment, check=True, **options)

    mrun.commit = request.param
    return mrun


def test_results_manifests_feeds_and_options_are_honoured(project, released):
    project.write("mrun.toml", "[job.job.set]\nscale = 10\n")
    project.job("""
        from mr_cli import param
        INPUT, FORMAT, SCALE = "fed/*.json", "json", param("scale", 1)
        def map(name, change): return change["key"], change["value"] * SCALE
    """)
    fed = [json.dumps({"key": key, "value": 1}) for key in ("a", "b", "-c", "+d")]
    released("feed", "fed", input="\n".join([*fed, '{"key":"+d","deleted":true}']).encode())
    released("job", "-q")
    mine = project.input("fed/+d.json", '{"key":"+d","value":0}\n')
    project.write("fs/result/job/notes.txt", "mine")
    kept = (project.root / "fs/result/job/a.json").stat()

    gone = [json.dumps({"key": key, "deleted": True}) for key in ("b", "-c", "+d")]
    project.mrun("feed", "fed", input="\n".join(gone))
    mine.unlink()  # It is still there, since feed gave that name up before the user took it.
    done = project.mrun("job", "--changes")
    assert "Rebuilding job" in done.stderr
    changes = list(map(json.loads, done.stdout.splitlines()))
    if released.commit == RELEASES[1]:
        assert changes[:2] == [{"reset": True}, {"key": "a", "value": 10}]
    else:
        assert changes[:-1] == [{"key": key, "deleted": True} for key in ("-c", "b")]
    assert project.results() == {"a": 10}
    assert (project.root / "fs/result/job/a.json").stat().st_ino == kept.st_ino
    assert (project.root / "fs/result/job/notes.txt").read_text() == "mine"
    assert "up to date" in project.mrun("job").stderr


@pytest.mark.parametrize("output", ["files", "csv"])
@pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
def test_published_bytes_and_the_digest_stay_as_they_were(project, released, output):
    project.input("a", "")
    # The values are long, so that pages end because they are full.
    project.job(f"""
        OUTPUT = {output!r}
        def map(name, data):
            for n in range(300):
                text = ',"value":' * 9 * n
                yield (',"value":', n), {{"n": 10.0**n, f"f{{n // 100}}": [text, None]}}
                yield ("raw", n), text.encode() if OUTPUT == "files" else text
    """)
    before = json.loads(released("job", "--json", stdout=subprocess.PIPE).stdout)
    published = project.published()
    assert project.run()["digest"] == before["digest"]
    assert project.published() == published


@pytest.mark.parametrize("output", ["files", "jsonl", "csv", "parquet", "sqlite", "none"])
@pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
@pytest.mark.parametrize("edited", [0, 1])
def test_the_run_that_rebuilds_reports_what_has_changed(project, released, output, edited):
    project.job(f"""
        FORMAT, OUTPUT = "lines", {output!r}
        def map(name, line): return (name, len(line)), line
    """)
    project.input("a", "x\nyy\nzzz\n")
    first = json.loads(released("job", "--json", stdout=subprocess.PIPE).stdout)
    project.input("b", "x\n")
    released("job", "-q")
    project.input("a", "x\nYY\nzzz\n" if edited else "x\nyy\nzzz\n")
    done = project.mrun("job", "-v", "--changes", "--since", first["digest"])
    assert f"({edited} changed;" in done.stderr and "first run" not in done.stderr
    values = [json.loads(line).get("value") for line in done.stdout.splitlines()]
    assert values == ["YY"] * edited + ["x", None]
    project.mrun("verify", "job")
    assert "up to date" in project.mrun("job").stderr


@pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
@pytest.mark.parametrize("size", [None, 0])
def test_an_old_store_that_is_damaged_too_is_rebuilt(project, released, size):
    project.job("def map(name, data): return name, len(data)")
    project.input("a", "x")
    released("job", "-q")
    for segment in project.root.rglob("*.seg"):
        segment.write_bytes(bytes(segment.stat().st_size if size is None else size))
    project.input("a", "xx")
    assert project.run()["changed"] == 1 and project.results() == {"a": 2}


@pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
def test_an_old_database_keeps_its_users_column_and_fires_no_trigger(project, released):
    project.job('OUTPUT = "sqlite"\ndef map(name, data): return name, len(data)')
    project.input("a", "x")
    released("job", "-q")
    path = project.root / "fs/result/job.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript("""
            ALTER TABLE job ADD COLUMN note TEXT; UPDATE job SET note = 'mine';
            CREATE TABLE log (n);
            CREATE TRIGGER logged AFTER INSERT ON job BEGIN INSERT INTO log VALUES (1); END;
        """)
    project.run()
    assert database_rows(path) == {"job": ["('a', 1, 'mine')"], "log": []}


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_the_old_segments_under_a_shared_store_go(project, released, tmp_path, scheme):
    project.input("a", "x")
    project.job("def map(name, data): return name, 1")
    flag = f"--store={scheme}{tmp_path}/segments"
    released("job", "-q", flag)
    (folder,) = (tmp_path / "segments").iterdir()
    old = {path.name for path in folder.iterdir()}
    foreign = folder.with_name("job-fedcba9876543210") / f"{'0' * 20}.seg"
    foreign.parent.mkdir()
    foreign.write_text("another project's")
    assert "Rebuilding job" in project.mrun("job", flag).stderr
    assert old and old.isdisjoint(path.name for path in tmp_path.glob("segments/*/*"))
    assert foreign.exists() and project.run(flag)["mapped"] == 0


with_memos = pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
MEMOS = """
    from dataclasses import dataclass
    from functools import cache
    from mr_cli import count, memo, secret
    from till import paid
    FORMAT, OUTPUT, KEY = "path", "jsonl", secret("KEY")
    PROMPT, DEPENDS = "Say", "*.bin"
    @dataclass
    class Word:
        text: str
        def loud(self): return self.text.upper()
    @cache
    def model(): return open("model.txt").read()
    @memo
    def plain(word):
        paid("plain"), count("letters", len(word.text))
        return word.loud() + model()
    @memo(version=1)
    def versioned(text, key):
        paid("versioned")
        return f"{PROMPT} {text}", key
    @memo(batch=2)
    def batched(items):
        paid("batched")
        return [item * 2 for item in items]
    @memo
    def size(path):
        paid("size")
        return len(path.read_text())
    def map(name, path):
        said, key = versioned(name, KEY)
        return name, [plain(Word(name)), said, key == KEY, batched([name, "x", "y"]), size(path)]
"""


@with_memos
@pytest.mark.long
def test_every_answer_is_served_and_then_follows_the_new_rule(project, released, calls):
    project.input("a", "1"), project.input("b", "22"), project.write("model.txt", "1")
    project.env["KEY"] = "the-first-key"
    project.job(MEMOS), released("job", "-q", "-j1")
    before = project.published()
    assert len(calls()) == 9
    project.env["KEY"] = "the-second-key"
    assert [memo["unchecked"] for memo in project.answers().values()] == [4, 2, 2, 2]
    assert project.run("-j2", "--max-calls=0")["counters"] == {"letters": 2}
    assert project.published() == before and not (project.root / "fs/memo/v1").exists()
    assert [memo["standing"] for memo in project.answers().values()] == [4, 2, 2, 2]
    project.edit("return name, [", "return name, [0, ")
    project.run("--max-calls=0")

    project.edit("upper", "title"), project.run()
    assert calls() == ["plain", "plain"]
    project.write("model.txt", "2"), project.run()
    assert calls() == ["plain", "plain"]
    project.edit('"Say"', '"Tell"')
    assert "2 answers from before PROMPT" in project.fail(status=2)
    project.write("weights.bin", ""), project.run("-j1", "--keep-answers")
    assert calls() == ["batched"] * 3 + ["plain"] * 2 + ["size"] * 2


@with_memos
def test_an_old_answer_follows_code_that_it_reached_by_a_computed_name(project, released):
    project.input("a", "")
    project.job("def step_a(): return 'old'", "steps")
    project.job("""
        import steps
        from mr_cli import memo
        @memo
        def ask(name): return getattr(steps, f"step_{name}")()
        def map(name, data): return name, ask(name)
    """)
    released("job", "-q"), project.run("--max-calls=0")
    project.edit("old", "new", "steps"), project.run()
    assert project.results() == {"a": "new"}


@with_memos
@pytest.mark.long
def test_a_kill_during_the_migration_loses_no_answer(project, released):
    project.input("a", "")
    project.job("""
        from mr_cli import memo
        @memo(version=1, batch=500)
        def ask(numbers): return [str(number) * 500 for number in numbers]
        def map(name, data): return name, sum(len(text) for text in ask(range(6000)))
    """)
    released("job", "-q")
    before, memos = project.published(), project.root / "fs/memo"
    for moment in (lambda: any(memos.glob("v2/*/*.sqlite")), lambda: not (memos / "v1").exists()):
        run = project.start("job", "-q", "--max-calls=0")
        eventually(moment)
        run.send_signal(signal.SIGKILL), run.wait()
    project.run("--max-calls=0", "--wait")
    assert project.published() == before
    assert project.answers()["jobs.job.ask"]["standing"] == 6000


@pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
def test_collected_logs_go_on_with_no_line_lost_or_doubled(project, released):
    logs = project.root / "log"
    words = ["log/current", "log/week.log", "log/plain.log", "log/zipped*"]
    point(logs / "current", append(logs / "14/access.log", b"a1\n"))
    append(logs / "plain.log.1", b"p1\n")
    plain, week = append(logs / "plain.log", b"p2\n"), append(logs / "week.log", b"w1\n")
    zipped = b"".join(b"%d\n" % number for number in range(3000))
    pack(append(logs / "zipped", zipped), logs / "zipped-2026-03-13.log.zip")
    append(logs / "zipped-2026-03-14.log", b"z2\n")
    released("collect", "-q", "logs", *words)
    append(week, b"w2\n").rename(logs / "week.log-202613")
    append(week, b"w3\n")
    released("collect", "-q", "logs", *words, capture_output=True)  # This misses w2.

    append(logs / "current", b"a2\n")
    point(logs / "current", append(logs / "15/access.log", b"a3\n"))
    append(week, b"w4\n").rename(logs / "week.log-202614")
    append(week, b"w5\n")
    pack(logs / "plain.log.1", logs / "plain.log.2.gz")
    append(plain, b"p3\n").rename(logs / "plain.log.1")
    append(plain, b"p4\n")
    told = project.mrun("collect", "-q", "logs", *words).stderr
    assert "zipped-2026-03-13.log.zip.0000001 holds zip data" in told
    (project.root / "fs_map/logs/zipped-2026-03-13.log.zip.0000001").unlink()
    assert project.mrun("collect", "-q", "logs", *words).stderr == ""
    assert list(copies(project.root / "fs_map/logs").values()) == [
        *(b"a1\na2\n", b"a3\n", b"p1\n", b"p2\np3\n", b"p4\n"),
        *(b"w1\nw2\n", b"w3\nw4\n", b"w5\n", b"z2\n", zipped),
    ]
