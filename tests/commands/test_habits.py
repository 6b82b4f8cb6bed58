import json
import os
import re
import subprocess

import pytest
from harness import MRUN, PYTHON
from terminal import drawn, screen

import mr_cli

JOB = """
    import logging
    OUTPUT = "jsonl"

    def map(name, data):
        print("printed")
        for level in ("DEBUG", "INFO", "WARNING"):
            logging.log(getattr(logging, level), f"at-{level}")
        return [(number, number) for number in range(5000)]
"""


@pytest.fixture
def ready(project):
    project.input("a", "")
    project.job(JOB)
    return project


def test_the_module_is_the_command(project):
    module = subprocess.check_output([PYTHON, "-m", "mr_cli", "--version"], text=True)
    assert module == project.mrun("--version").stdout == f"mrun {mr_cli.__version__}\n"


def test_a_misspelt_command_or_job_gets_a_suggestion(ready):
    assert "Did you mean status?" in ready.mrun("stauts", status=2).stderr
    assert "Did you mean job?" in ready.mrun("jobs/jobb.py", status=2).stderr


@pytest.mark.parametrize(("flags", "levels"), [("-q", 1), ("-v", 2), ("-vv", 3)])
def test_verbosity_sets_the_jobs_log_level(ready, flags, levels):
    done = ready.mrun(flags, "--json", "job")
    assert done.stderr.count("at-") == levels
    assert ("5,000 results" in done.stderr) == (flags != "-q")
    assert json.loads(done.stdout)["results"] == 5000


def test_what_a_job_prints_stays_clear_of_the_bars(ready):
    shown = drawn(ready, "mrun job", both=True)
    assert "job map" in shown
    assert "\x1b[2Kprinted\n" in shown  # The bar's line is erased first.
    assert "up to date" in screen(ready, "mrun job", both=True)


def test_no_color(ready):
    styled = re.compile(r"\x1b\[[0-9;]*m").search
    assert not styled(drawn(ready, "mrun job; mrun status", both=True, NO_COLOR="1"))
    assert styled(drawn(ready, "mrun status"))


def test_a_reader_that_goes_away_is_no_failure(ready):
    ready.job('AFTER = "job.py"\nOUTPUT = "jsonl"\ndef map(k, v): return k, v', "later")
    reader, closed = os.pipe()
    os.close(reader)
    with open(closed, "wb"):
        assert ready.start("later", "--json", stdout=closed, stderr=closed).wait() == 0
        assert len(ready.results("later")) == 5000
        for command in ("show", "status"):
            process = ready.start(command, "job", stdout=closed, stderr=subprocess.PIPE)
            assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.parametrize(
    ("typed", "offer"),
    [
        ("st", "plain,status"),
        ("show j", "plain,job"),
        ("jobs/", "file,jobs/"),
        ("job --fu", "plain,--full"),
    ],
)
def test_shell_completion(ready, typed, offer):
    words = {"COMP_WORDS": f"mrun {typed}", "COMP_CWORD": str(len(typed.split()))}
    env = ready.env | words | {"_MRUN_COMPLETE": "bash_complete"}
    assert ready.mrun(env=env).stdout.split() == [offer]


def test_a_run_with_no_change_imports_nothing_heavy(ready):
    ready.run()
    command = [PYTHON, "-X", "importtime", MRUN, "job"]
    done = subprocess.run(command, cwd=ready.root, env=ready.env, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"rich", "watchdog", "tomllib", "orjson", "multiprocessing"})


def test_closed_standard_streams_stop_no_run(project):
    project.input("a", "")
    project.job("def map(name, data): return name, 1")
    subprocess.run(
        f"{MRUN} jobs/job.py --json <&- >&- 2>&-", shell=True, cwd=project.root, check=True
    )
    assert project.results() == {"a": 1}
