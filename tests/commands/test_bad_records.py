"""MAX_BAD_RECORDS."""

import errno
import gzip
import socket
import ssl

import polars
import pytest
from format_helpers import events

from mr_cli.formats.blame import is_fatal

JOB = """
from mr_cli import count
FORMAT = "jsonl"
MAX_BAD_RECORDS = {}

def map(name, record):
    count("seen")
    yield "records", 1
    if record == "disk":
        raise OSError(28, "the disk")
    if record == "memory":
        raise MemoryError
    yield "sum", 12 // record

def combine(key, values):
    return sum(values)
"""


def test_by_default_the_first_fails_the_run(project):
    project.job(JOB.format(0))
    project.input("a", "1\n{oops\n")
    message = project.fail()
    assert "a:2: invalid JSON" in message and "MAX_BAD_RECORDS" in message


def test_a_skip_leaves_nothing_behind_and_is_listed(project):
    project.job(JOB.format(2))
    project.input("a", "1\n{oops\n\n0\n2\n")
    for listing in (project.mrun("jobs/job.py", "-q").stderr, project.mrun("status", "job").stdout):
        assert "a:2" in listing and "invalid JSON" in listing
        assert "a:4" in listing and "ZeroDivisionError" in listing
    assert project.results() == {"records": 2, "sum": 18}
    report = project.run()
    assert (report["skipped"], report["counters"]) == (2, {"seen": 2})


def test_skips_of_earlier_runs_count_until_they_are_mended(project):
    project.job(JOB.format(1))
    project.input("a", "1\n0\n")
    project.run()
    project.input("b", "0\n2\n")
    message = project.fail()
    assert "a:2" in message and "b:1" in message
    assert project.fail() and project.results() == {"records": 1, "sum": 12}
    project.input("a", "1\n")
    assert project.run()["skipped"] == 1
    project.job(JOB.format(0))
    assert "b:1" in project.fail()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a", '1\n"disk"\n', "OSError"),
        ("a", '1\n"memory"\n', "MemoryError"),
        ("a.gz", gzip.compress(b"1\n" * 99)[:-4], "cut short"),
        ("a", "0\n{\n", "every record is bad"),
    ],
    ids=["OSError", "MemoryError", "damaged", "all"],
)
def test_what_is_never_skipped(project, name, content, words):
    project.job(JOB.format(99))
    project.input(name, content)
    assert words in project.fail()


def test_a_file_that_is_one_record(project):
    project.job(JOB.format(1).replace('"jsonl"', '"json"'))
    project.input("a", "1")
    project.input("b", "{")
    assert project.run()["skipped"] == 1
    assert project.results() == {"records": 1, "sum": 12}


REFUSING = """
from mr_cli import MrunError, param
FORMAT = "lines"
MAX_BAD_RECORDS = param("allowed", 0)
if MAX_BAD_RECORDS < 0:
    raise MrunError("Allow none or more.")

def map(name, line):
    if line == "odd":
        raise MrunError("That is odd.")
    if line == "late":
        param("late", 0)
    return line, 1

def reduce(key, values):
    if len(values) > 1:
        raise MrunError("Once is enough.")
    return 1
"""


def test_a_job_refuses_in_a_plain_sentence(project):
    def refusal(lines, allowed, status=1):
        project.input("a", lines)
        done = project.mrun("jobs/job.py", "-q", "--set", f"allowed={allowed}", status=status)
        return done.stderr

    project.job(REFUSING)
    assert refusal("x", -1, status=2) == "error: jobs/job.py: Allow none or more.\n"
    assert refusal("x\nodd", 0) == "error: map failed on a:2: That is odd.\nThe record: 'odd'\n"
    assert refusal("x\nx", 0).endswith(": Once is enough.\n")
    assert "a:2: That is odd." in refusal("x\nodd", 1, status=0)
    assert project.results() == {"x": 1}
    assert "top level" in refusal("x\nlate", 1), "an error of mrun's own is never skipped"


def test_an_error_of_an_http_client_is_skipped_though_it_is_an_os_error(project):
    project.input("a", "up\ndown\n")
    project.job("""
        import requests
        FORMAT, OUTPUT, MAX_BAD_RECORDS = "lines", "jsonl", 1
        def map(name, line):
            if line == "down":
                raise requests.HTTPError("503")
            return line, 1
    """)
    assert (project.run()["skipped"], project.results()) == (1, {"up": 1})


@pytest.mark.parametrize("second", ["'ab'", "{'a': 1, 'b': 2}"])
def test_every_pair_is_checked_and_not_just_the_first(project, second):
    project.input("a", "")
    project.job(f"def map(name, data):\n    yield 'a', 1\n    yield {second}\n")
    assert "not a (key, value) pair" in project.fail()


def test_an_os_error_from_no_system_call_is_the_records_fault(project):
    project.input("good", gzip.compress(b"abc"))
    project.input("bad", "<html>404</html>")
    project.job("""
        import gzip
        MAX_BAD_RECORDS, OUTPUT = 1, "jsonl"
        def map(name, data):
            return name, len(gzip.decompress(data))
    """)
    assert (project.run()["skipped"], project.results()) == (1, {"good": 3})
    ((_, bad, reason),) = events("a\nxx\n", "csv", columns={"a": lambda c: gzip.decompress(b"xx")})
    assert bad == "bad" and "BadGzipFile" in reason


@pytest.mark.parametrize(
    "call",
    [
        "socket.create_connection(address)",
        "urllib.request.urlopen(url)",
        "requests.get(url)",
        "asyncio.run(fetch())",
    ],
)
def test_a_refused_connection_is_skipped_whatever_the_client(project, call):
    project.input("a", "up\ndown\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.job(f"""
            import asyncio, os, socket, urllib.request, aiohttp, requests
            FORMAT, OUTPUT, MAX_BAD_RECORDS = "lines", "jsonl", 1
            os.environ["no_proxy"] = "127.0.0.1"
            address = {closed.getsockname()}
            url = "http://%s:%d" % address
            async def fetch():
                async with aiohttp.request("GET", url): pass
            def map(name, line):
                if line == "down":
                    {call}
                return line, 1
        """)
        assert (project.run()["skipped"], project.results()) == (1, {"up": 1})


def test_a_failed_system_call_is_fatal_through_any_library(tmp_path):
    class StorageError(OSError):
        pass

    with pytest.raises(OSError, match="os error") as caught:
        polars.DataFrame({"a": [1]}).write_parquet(tmp_path / ("x" * 300))
    assert is_fatal(caught.value)
    assert is_fatal(StorageError(errno.ENOSPC, "full")) and is_fatal(FileNotFoundError("model"))
    assert not is_fatal(ssl.SSLError(1, "bad certificate")) and not is_fatal(TimeoutError())
