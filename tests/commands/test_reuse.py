"""Everyday events that must not repeat finished work. The jobs here log each call of `map`."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import pytest
from harness import REPOSITORY, eventually
from supervised import first_run, job, logged, store

from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup

SUMS = """
    from mr_cli import count, param
    FORMAT, OUTPUT, MAX_BAD_RECORDS = "lines", "jsonl", 5
    SCALE = param("scale", 1)
    def map(name, line):
        log(line)
        count("lines")
        return line[0], float(line[1:]) * SCALE
    def combine(key, values):
        return sum(values)
"""
SLOW = """
    FORMAT, OUTPUT = "lines", "jsonl"
    def map(name, line):
        log(f"{os.getpid()} {line}")
        time.sleep(0.002)
        if flag(f"fail-{line}"):
            raise RuntimeError("the service is down")
        return int(line) % 3, int(line) / 7
    def combine(key, values):
        return sum(values)
"""


def calls(project, *arguments, status=0):
    """The calls of `map` that one more run makes, and what it says."""
    before = len(logged(project))
    said = project.mrun("jobs/job.py", *arguments, status=status).stderr
    return logged(project)[before:], said


def lines(numbers):
    return "".join(f"{number}\n" for number in numbers)


@pytest.fixture
def sums(project):
    job(project, SUMS)
    project.input("old/a", "x0.1\nxbad\ny0.7\n")
    project.input("old/b", "x0.2\nx0.3\n")
    project.run()
    return project


def test_renamed_moved_and_copied_inputs_are_not_mapped(sums):
    inputs = sums.root / "fs_map"
    (inputs / "old/a").rename(inputs / "z")
    made, said = calls(sums)
    assert (made, "old/a -> z renamed" in said, "warning" in said) == ([], True, False)
    assert '"where": "z:2"' in sums.mrun("status", "job", "--json").stdout

    shutil.copy(inputs / "old/b", inputs / "copy")
    made, said = calls(sums)
    assert (made, "copy reused" in said) == ([], True)
    assert sums.run()["counters"] == {"lines": 6}
    assert sums.published() == first_run(sums)


@pytest.mark.parametrize(
    "body",
    [
        "return name, 1",
        "return (lambda: name)(), 1",
        "return '{name}'.format(**locals()), 1",
        "return sys._getframe().f_locals['na' + 'me'], 1",
        "import late; return late.who(), 1",
    ],
)
def test_a_job_that_uses_the_name_sees_the_new_one(project, body):
    project.write("jobs/late.py", "from later import who")
    project.write("jobs/later.py", "import sys\nwho = lambda: sys._getframe(1).f_locals['name']")
    project.job(f"import sys\ndef map(name, data):\n    {body}\n")
    project.input("a", "same")
    project.run()
    (project.root / "fs_map/a").rename(project.root / "fs_map/b")
    project.run()
    assert project.results() == {"b": 1}


def test_undone_edits_options_and_failures_map_nothing(sums):
    source = (sums.root / "jobs/job.py").read_text()
    assert len(calls(sums, "--set", "scale=2")[0]) == 5
    made, said = calls(sums)
    assert (made, "the parameter scale changed, and earlier work is reused" in said) == ([], True)
    assert calls(sums, "--set", "scale=2")[0] == []
    assert "of the store is earlier work" in sums.mrun("status", "job").stdout

    sums.write("jobs/job.py", source.replace("sum(", "summ("))
    sums.fail()
    sums.write("jobs/job.py", source)
    assert calls(sums)[0] == []
    assert sums.published() == first_run(sums)
    assert len(calls(sums, "--full")[0]) == len(calls(sums, "--set", "scale=2")[0]) == 5


def test_emptying_the_log_that_a_job_holds_open_maps_nothing(project):
    project.job("""
        import asyncio, logging
        logging.basicConfig(filename="job.log")
        def map(name, data):
            logging.warning("mapping")
            return name, 1
    """)
    project.input("a", "1")
    project.write("job.log", "yesterday")
    project.run()
    project.write("job.log", "")
    assert project.run()["mapped"] == 0


def test_a_folder_that_is_removed_and_restored_is_not_mapped(sums):
    shutil.move(sums.root / "fs_map/old", sums.root / "branch")
    sums.input("new", "y1\n")
    assert calls(sums)[0] == ["y1"]
    shutil.copytree(sums.root / "branch", sums.root / "fs_map/old")
    assert calls(sums)[0] == []
    assert sums.published() == first_run(sums)


def test_an_upgrade_maps_again_only_if_the_readers_have_changed(sums, tmp_path):
    package = shutil.copytree(REPOSITORY / "mr_cli", tmp_path / "upgrade/mr_cli")
    environment = sums.env | {"PYTHONPATH": str(package.parent)}
    for module, expected in (("base/version.py", 5), ("formats/text.py", 10)):
        with open(package / module, "a") as file:
            file.write("__version__ = '99'\n")
        command = [sys.executable, "-m", "mr_cli", "-q", "jobs/job.py"]
        subprocess.run(command, cwd=sums.root, env=environment, check=True)
        assert len(logged(sums)) == expected


def test_rotation_and_an_inserted_line_map_only_the_splits_around_new_lines(project):
    job(
        project,
        """
        FORMAT, OUTPUT, MAX_BAD_RECORDS = "lines", "jsonl", 1
        def map(name, line):
            if line[0] == "!":
                log(line)
            return line[-1], int(line[1:8]) / 7
        def combine(key, values):
            return sum(values)
    """,
    )

    def log_of(day):  # 12 MB, in which one line in 500 is logged.
        return lines(f"{'.!'[n % 500 == 0]}{day}{n:06} {'-' * 290}{n % 7}" for n in range(40_000))

    logs = project.root / "fs_map"
    project.input("app.log.2.gz", gzip.compress(log_of(1).encode(), 1))
    project.input("app.log.1", log_of(2) + ".unreadable\n")
    project.input("app.log", "!3000000\n")
    project.run()

    (logs / "app.log.2.gz").rename(logs / "app.log.3.gz")
    project.input("app.log.2.gz", gzip.compress((logs / "app.log.1").read_bytes(), 1))
    shutil.copy(logs / "app.log", logs / "app.log.1")
    project.input("app.log", "!4000000\n")
    assert calls(project)[0] == ["!4000000"]

    text = gzip.decompress((logs / "app.log.2.gz").read_bytes())
    project.input("app.log.2.gz", gzip.compress(b".0000001\n" + text, 1))
    made, said = calls(project)
    assert 0 < len(made) < 80 / 2
    assert "warning" not in said
    assert '"app.log.2.gz:40002"' in project.mrun("status", "job", "--json").stdout
    assert project.published() == first_run(project)


def test_a_slow_file_is_shared_and_resumed_after_a_failure_or_an_append(project):
    job(project, SLOW)
    project.input("q", lines(range(1000)))
    project.write("fail-990", "")
    failed, said = calls(project, "-j", 4, status=1)
    assert "map failed on q:991" in said
    assert len({call.split()[0] for call in failed}) == 4

    (project.root / "fail-990").unlink()
    assert len(failed) + len(calls(project, "-j", 4)[0]) <= 1000 + 100
    project.input("q", lines([-1, *range(1001)]))
    assert len(calls(project, "-j", 4)[0]) == 2

    job(project, SLOW.replace("0.002", "0"))  # A quick job maps the file in one pass.
    assert project.published() == first_run(project)


def test_a_file_that_turns_slow_late_is_mapped_once_and_keeps_its_slow_calls(project):
    source = """
        from mr_cli import count
        FORMAT, OUTPUT, seen = "jsonl", "jsonl", set()
        def map(name, number):
            assert number not in seen
            seen.add(number)
            count("calls")
            if number >= 6144 or number == 4500:
                log(number)
                time.sleep(0.05 if number == 4500 else 0.001)
            return str(number % 50), number / 7
        def combine(key, values):
            return sum(values)
    """
    job(project, source)
    project.input("q", lines(range(7300)))
    assert project.run("-j", 1)["counters"] == {"calls": 7300}
    project.input("q", lines(range(7301)))
    assert calls(project, "-j", 1)[0] == ["7300"]
    job(project, source.replace("time.sleep", "").replace("log(number)", "pass"))
    assert project.published() == first_run(project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_loses_few_slow_calls(project, number):
    job(project, SLOW)
    project.input("q", lines(range(800)))
    run = project.start("jobs/job.py", "-q", "-j", 4)
    eventually(lambda: len(logged(project)) > 400)
    run.send_signal(number)
    run.wait()
    project.run("-j", 4)
    assert 800 <= len(logged(project)) <= 800 + 100


def test_a_slow_job_gets_to_the_end_of_a_log_that_keeps_growing(project):
    job(project, SLOW.replace("time.sleep", "open('fs_map/q', 'a').write('1\\n2\\n'); time.sleep"))
    project.input("q", lines(range(200)))
    assert len(calls(project)[0]) == 200


@pytest.mark.parametrize("pairs", [1, 40])
def test_retry_skipped_calls_map_on_just_the_records_that_raised(project, pairs):
    job(
        project,
        f"""
        FORMAT, OUTPUT, MAX_BAD_RECORDS = "jsonl", "jsonl", "1%"
        def map(name, number):
            log(number)
            if number % 500 == 7 and flag(f"fail-{{number}}"):
                raise RuntimeError("503")
            return [(n % 3, number / 7) for n in range({pairs})]
        def combine(key, values):
            return sum(values)
    """,
    )
    project.input("q.gz", gzip.compress(lines([*range(2500), "junk"]).encode()))
    flags = [project.write(f"fail-{number}", "") for number in (7, 1507)]
    assert "skipped 3 bad records" in calls(project)[1]
    assert calls(project)[0] == []
    for flag, expected in zip(flags, (["7", "1507"], ["1507"])):
        flag.unlink()
        assert calls(project, "--retry-skipped")[0] == expected
    assert calls(project, "--retry-skipped")[0] == []
    assert project.run()["skipped"] == 1
    assert project.published() == first_run(project)


def test_a_share_of_bad_records_and_warnings_of_new_ones_only(project):
    project.job("""
        FORMAT, MAX_BAD_RECORDS = "jsonl", "10%"
        def map(name, number): return number, 1
    """)
    project.input("a", lines([*range(9), "junk"]))
    assert "a:10" in project.mrun("job", "-q").stderr
    project.input("a", lines([*range(9), "junk", *range(9, 18), "junk"]))
    said = project.mrun("job", "-q").stderr
    assert ("a:10" in said, "a:20" in said, "besides 1 from earlier" in said) == (False, True, True)
    project.input("b", "junk\n")
    assert '3 of 21 records are bad, over MAX_BAD_RECORDS = "10%"' in project.fail()


def test_earlier_work_stays_within_its_bound(project):
    source = "FORMAT, OUTPUT = 'lines', 'none'\ndef map(name, line): return 1, line * {}\n"
    source += "def reduce(key, values): return len(values)\n"

    def size():
        return sum(path.stat().st_size for path in (store(project) / "segments").iterdir())

    sizes = []
    with closing(Session({"workers": 1}, Setup(Listener(), watching=True))) as session:
        for update in range(100):
            if update % 10 == 0:
                path = project.job(source.format(f"1 + '{update:02}'"))
            for number in range(update * 30 + 30)[-30:]:
                (project.root / f"fs_map/{number - 90}").unlink(missing_ok=True)
                project.input(str(number), os.urandom(1000).hex())
            session.run(str(path))
            sizes.append(size())
    project.run("--full")
    # The work in use, twice as much earlier work, and half of that again until it is compacted.
    assert 2 * size() < max(sizes) <= 4.5 * size()


@pytest.mark.parametrize("tolerant", [False, True])
@pytest.mark.parametrize("read", ["os.environ[text]", "open(text).read()"])
def test_supplying_what_a_late_input_lacked_keeps_the_earlier_work(project, read, tolerant):
    project.job(f"""
        import os
        FORMAT, OUTPUT = "text", "jsonl"
        def map(name, text):
            try:
                return name, text and {read}
            except (KeyError, FileNotFoundError):
                if name == "z":
                    raise
                return name, "absent"
    """)
    project.input("a", "RATE" * tolerant), project.input("z", "RATE")
    project.fail("-j1")
    project.env["RATE"] = project.write("RATE", "2").read_text()
    assert project.run()["mapped"] == 1 + tolerant
    assert project.results() == {"a": "2" * tolerant, "z": "2"}
