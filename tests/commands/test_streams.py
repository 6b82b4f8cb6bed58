"""`--changes` and `mrun feed`."""

import json
import shutil
from subprocess import PIPE

import pytest
from daemon import SUMS, Daemon
from harness import Project, eventually, visible_files
from in_process import publish

from mr_cli.engine.report import Listener

RESET, DONE = {"reset": True}, {"done": True}
COPY = """
    FORMAT = "json"
    OUTPUT = "jsonl"
    def map(name, change):
        return json.dumps(change["key"]), change["value"]
    import json
"""


def put(key, value):
    return {"key": key, "value": value}


def delete(key):
    return {"key": key, "deleted": True}


def changes(project, *arguments):
    lines = project.mrun("jobs/job.py", "--changes", *arguments).stdout.splitlines()
    return list(map(json.loads, lines))


def feed(project, *lines, status=0):
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    return project.mrun("feed", "fed", input=text, status=status).stderr


def fed(project):
    """The value in each file, by name."""
    files = visible_files(project.root / "fs_map/fed")
    return {name: json.loads(data)["value"] for name, data in files.items()}


@pytest.fixture
def source(project):
    project.job(SUMS)
    project.input("a/1.json", "1")
    project.input("b/1.json", "2")
    return project


def test_since_replays_what_a_reader_has_missed(source):
    *first, done = changes(source, "--since", "")
    assert first == [RESET, put("a", 1), put("b", 2)]
    assert done == {**DONE, "digest": source.run()["digest"]}
    shutil.rmtree(source.root / "fs_map/a")
    source.input("c/1.json", "3")
    source.run()
    source.input("c/1.json", "4")
    *missed, latest = changes(source, "--since", done["digest"])
    assert missed == [delete("a"), put("c", 4)]
    assert changes(source, "--since", latest["digest"]) == [latest]
    assert changes(source, "--since", "unknown") == [RESET, put("b", 2), put("c", 4), latest]
    daemon = Daemon(source, "watch", "jobs/job.py", "--since", done["digest"])
    daemon.until(lambda: daemon.lines() == [*missed, latest])
    feed(source, RESET, put("b", 2), latest)
    assert fed(source) == {"b.json": 2}


def test_changes_of_single_runs(source):
    assert changes(source) == [RESET, put("a", 1), put("b", 2), DONE]
    assert changes(source) == [DONE]
    shutil.rmtree(source.root / "fs_map/a")
    source.input("c/1.json", "3")
    assert changes(source) == [delete("a"), put("c", 3), DONE]


def test_only_the_last_job_of_a_chain_is_streamed(source):
    source.job(SUMS, "sums")
    source.job('AFTER = "sums.py"\ndef map(key, total): return key, -total')
    assert changes(source) == [RESET, put("a", -1), put("b", -2), DONE]


def test_a_watch_opens_with_every_result(source):
    source.run()
    daemon = Daemon(source, "watch", "jobs/job.py", "--changes")
    opening = [RESET, put("a", 1), put("b", 2), DONE]
    daemon.until(lambda: daemon.lines() == opening)
    source.input("b/1.json", "3")
    daemon.until(lambda: daemon.lines() == [*opening, put("b", 3), DONE])


def test_a_watch_streams_what_another_run_has_changed(source):
    daemon = Daemon(source, "watch", "jobs/job.py", "--changes")
    daemon.until(lambda: DONE in daemon.lines())
    source.write("other/c/1.json", "3")
    source.run("--input", "other", "--wait")
    source.input("a/1.json", "5")
    daemon.until(lambda: put("a", 5) in daemon.lines() and daemon.lines()[-1] == DONE)
    assert [line for line in daemon.lines()[4:] if line != DONE] == [put("a", 5)]


def test_a_second_project_stays_current_and_catches_up(source, tmp_path):
    second = Project(tmp_path / "second")
    second.job(COPY)

    def connect():
        writer = source.start("watch", "jobs/job.py", "--changes", "-q", stdout=PIPE, stderr=PIPE)
        reader = source.start("feed", "fed", "--root", second.root, stdin=writer.stdout)
        writer.stdout.close()
        return writer, reader

    try:
        daemon = Daemon(second, "watch", "jobs/job.py")
        writer, reader = connect()
        daemon.gives({'"a"': 1, '"b"': 2})
        source.input("b/1.json", "3")
        daemon.gives({'"a"': 1, '"b"': 3})
        reader.kill()
        assert (writer.wait(30), writer.stderr.read()) == (0, "")
        shutil.rmtree(source.root / "fs_map/a")
        source.input("c/1.json", "4")
        source.run()
        writer, reader = connect()
        daemon.gives({'"b"': 3, '"c"': 4})
        writer.terminate()
        assert reader.wait(30) == 0
    finally:
        second.stop()


def test_a_slow_reader_loses_nothing(project):
    project.job('OUTPUT = "jsonl"\ndef map(name, n): return dict.fromkeys(range(20_000), int(n))')
    project.input("n", "1")
    writer = project.start("watch", "jobs/job.py", "--changes", "-q", stdout=PIPE)
    assert json.loads(writer.stdout.readline()) == RESET
    project.input("n", "2")  # While the writer is stuck at a full pipe.
    lines = [json.loads(writer.stdout.readline()) for _ in range(40_002)]
    assert lines == [c for n in (1, 2) for c in (*(put(key, n) for key in range(20_000)), DONE)]


def test_each_line_takes_effect_as_it_arrives(project):
    reader = project.start("feed", "fed", stdin=PIPE)
    for value in (1, 2):
        print(json.dumps(put("b", value)), file=reader.stdin, flush=True)
        eventually(lambda value=value: fed(project) == {"b.json": value})


def test_a_file_holds_its_line_as_it_came(project):
    line = '{"key": 12345678901234567890123, "value": 0.10000000000000000001}'
    feed(project, "", line)
    assert visible_files(project.root / "fs_map") == {
        "fed/12345678901234567890123.json": f"{line}\n".encode()
    }


def test_every_key_reaches_a_job_and_stays_in_the_folder(project):
    keys = ["../up", ".hidden", "", "x" * 500, "é", None, 1.5, True, [], ["a.tmp", "b~", 1]]
    feed(project, *(put(key, 1) for key in keys))
    project.job(COPY + '    INPUT = "fed/**"')
    project.run()
    assert project.results() == {json.dumps(key): 1 for key in keys}
    feed(project, *map(delete, keys))
    assert [path.name for path in (project.root / "fs_map/fed").iterdir()] == [".feed"]


def test_keys_that_differ_only_in_case_stay_apart(project):
    feed(project, put("a", 1), put("A", 2))
    assert len({name.lower() for name in fed(project)}) == 2
    feed(project, delete("a"), put("A", 3))
    assert list(fed(project).values()) == [3]
    feed(project, put("a", 4), delete("A"))
    assert fed(project) == {"a.json": 4}
    feed(project, RESET, put("A", 5), DONE)
    assert list(fed(project).values()) == [5]


def test_two_keys_with_one_name(project):
    assert "line 2" in feed(project, put(1, "number"), put("1", "text"), status=1)
    feed(project, delete("1"))
    assert fed(project) == {"1.json": "number"}
    feed(project, RESET, put("1", "text"), DONE)
    assert fed(project) == {"1.json": "text"}


def test_it_touches_only_files_that_it_wrote(project):
    project.input("fed/mine.json", '{"value": 0}')
    feed(project, put("a", 1), put("b", 2), delete("mine"))
    feed(project, RESET, put("b", 3), DONE)
    assert "Move it" in feed(project, put("mine", 1), status=1)
    assert fed(project) == {"mine.json": 0, "b.json": 3}


def test_a_file_of_the_users_is_kept_though_it_looks_like_a_change(project):
    mine = project.input("fed/a.json", '{"key": "a", "value": 0}\n')
    feed(project, put("a", 0), delete("a"))
    assert "did not write it" in feed(project, put("a", 1), status=1)
    mine.with_name("b.json").symlink_to("nowhere")
    assert "did not write it" in feed(project, put("b", 1), status=1)
    assert mine.read_text() == '{"key": "a", "value": 0}\n'
    assert mine.with_name("b.json").is_symlink()


def test_a_file_that_took_the_place_of_a_fed_one_is_kept(project):
    feed(project, *(put(key, 1) for key in "abcd"))
    mine = {"a.json": b"my notes", "b.json": b'{"key": "b", "value": 1, "checked": true}\n'}
    for name, content in {**mine, "c.json": b"", "d.json": b'{"key": "d", "va'}.items():
        project.input(f"fed/{name}", content)
    feed(project, put("c", 2), put("d", 2))  # As a power loss leaves them.
    for key in "ab":
        assert "did not write it" in feed(project, put(key, 2), status=1)
    feed(project, delete("a"), RESET, DONE)
    assert visible_files(project.root / "fs_map/fed") == mine


def test_a_reset_that_is_cut_short_removes_nothing(project):
    feed(project, put("a", 1), put("b", 2), RESET, put("a", 3))
    assert fed(project) == {"a.json": 3, "b.json": 2}


@pytest.mark.parametrize(
    "line",
    [
        '{"key": "b", "val',
        "[1]",
        '{"key": "b"}',
        '{"key": "b", "deleted": false}',
        '{"key": {}, "value": 1}',
        '{"key": "b", "value": NaN}',
    ],
)
def test_a_line_that_is_no_change_is_an_error_with_its_number(project, line):
    assert "error: line 3 " in feed(project, put("a", 1), "", line, put("c", 1), status=1)
    assert fed(project) == {"a.json": 1}


def test_the_folder_must_lie_among_the_inputs(project):
    assert "must lie inside" in project.mrun("feed", "../jobs", input="", status=2).stderr


def test_replaying_survives_compaction_and_what_is_kept_is_bounded(project):
    class Catcher(Listener):
        def finished(self, report, delta):
            pasts = {digest: delta.since(digest) for digest in versions}
            self.known = {d: list(past.changes()) for d, past in pasts.items() if past.before}

    versions, catcher = {}, Catcher()
    for step in range(9):
        results = {n: step if n % 9 == step else 0 for n in range(step, 40 + 3 * step)}
        options = {"since": ""} if step == 5 else {}
        digest = publish(project, repr(results), "none", listener=catcher, **options).digest
        # Three versions before the last run's, until --since has been given.
        assert list(catcher.known) == list(versions)[1 if step >= 5 else 0 :]
        for old, differences in catcher.known.items():
            copy = dict(versions[old])
            for was, now in ((json.loads(a or "0"), json.loads(b or "0")) for a, b in differences):
                assert not was or copy.pop(was["key"]) == was["value"]
                copy |= {now["key"]: now["value"]} if now else {}
            assert copy == results
        versions[digest] = results
