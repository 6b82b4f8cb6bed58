"""Workers that die, hang or misbehave."""

import signal
import subprocess

import psutil
import pytest
from harness import PYTHON, eventually
from supervised import alive, finish, job, logged, start_held, words

DEATHS = {
    "os.kill(os.getpid(), signal.SIGKILL)": "SIGKILL",
    "os._exit(0)": "exit status 0",
    "import ctypes; ctypes.string_at(0)": "SIGSEGV",
    "os.fork() and os._exit(3); [print() or time.sleep(0.05) for _ in range(9999)]": "status 3",
}


def doing(project, in_map="pass", in_reduce="pass", top=""):
    """A job that does something on the input `c`, or on the key `C`."""
    source = f"""
        {top}
        def map(name, data):
            if name == "c":
                log(name); {in_map}
            yield name.upper(), 1

        def reduce(key, values):
            if key == "C":
                {in_reduce}
            return sum(values)
        """
    job(project, source)
    for name in "abcde":
        project.input(name, name)


@pytest.mark.parametrize("death", DEATHS)
def test_an_input_that_kills_is_named_after_three_tries(project, death):
    doing(project, in_map=death)
    message = project.fail()
    assert "map on c killed its worker 3 times" in message and DEATHS[death] in message
    assert logged(project) == ["c"] * 3
    assert project.published() == {}


def test_a_key_that_kills_is_named(project):
    doing(project, in_reduce="os.abort()")
    assert "reduce on the key 'C' killed its worker" in project.fail()


def test_a_death_while_reading_names_the_input(project):
    job(
        project,
        """
        FORMAT = "csv"
        COLUMNS = {"n": lambda text: os._exit(1) if text == "2" else text}
        def map(name, row): yield name, 1
        """,
    )
    project.input("a.csv", "n\n1\n")
    project.input("b.csv", "n\n2\n")
    assert "reading b.csv killed its worker" in project.fail()


def test_deaths_that_do_not_repeat_fail_nothing(project):
    job(
        project,
        """
        def map(name, data):
            if not flag(f"died-{name}"):
                open(f"died-{name}", "w").close()
                os._exit(1)
            yield name, 1
        """,
    )
    for name in "abcd":
        project.input(name, name)
    project.run("-j1")
    assert project.results() == dict.fromkeys("abcd", 1)


def test_a_job_that_dies_on_loading(project):
    doing(project, top="os._exit(7)")
    assert "loading the job killed 3 workers (exit status 7)" in project.fail()


@pytest.mark.parametrize(
    ("where", "named"), [("in_map", "map on c"), ("in_reduce", "reduce on the key 'C'")]
)
def test_timeout_stops_native_code_and_is_never_skipped(project, where, named):
    stuck = "import re; re.match('(a+)+b', 'a' * 99)"
    doing(project, top="TIMEOUT = 0.5; MAX_BAD_RECORDS = 9", **{where: stuck})
    assert f"{named} took longer than the TIMEOUT of 0.5 s" in project.fail()


def test_timeout_covers_an_iterator_that_map_returns(project):
    job(project, "TIMEOUT = 0.2\ndef map(name, data): return filter(None, iter(int, 1))")
    project.input("a", "")
    assert "map on a took longer" in project.fail()


def test_a_caller_that_ignores_its_children(project):
    """With SIGCHLD ignored, the kernel discards the exit status of every child."""
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
    doing(project, in_map="os._exit(7)")
    message = project.mrun("jobs/job.py", status=1, **ignoring).stderr
    assert "map on c killed its worker 3 times" in message and "exit status 7" in message

    doing(project, in_map="import subprocess; log(subprocess.run(['false']).returncode)")
    project.mrun("jobs/job.py", **ignoring)
    assert logged(project)[-1] == "1" and project.results() == dict.fromkeys("ABCDE", 1)

    # The library leaves its caller's signals alone, and must do without the statuses.
    project.input("f", "f")
    script = [PYTHON, "-c", "import mr_cli; mr_cli.run('jobs/job.py')"]
    subprocess.run(script, cwd=project.root, env=project.env, check=True, timeout=60, **ignoring)
    assert project.results() == dict.fromkeys("ABCDEF", 1)


@pytest.mark.parametrize("where", ["in_map", "in_reduce"])
@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("raise ValueError(lambda: 0)", "ValueError"),
        ("sys.exit(0)", "SystemExit"),
        ("next(iter(()))", "StopIteration"),
    ],
)
def test_odd_exceptions_are_ordinary_failures(project, where, statement, name):
    doing(project, **{where: statement})
    message = project.fail()
    assert name in message and ("on c" in message or "key 'C'" in message)
    assert logged(project) == ["c"] and project.published() == {}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_worker_nor_its_child_outlives_the_coordinator(project, number):
    doing(project, in_map="import subprocess; subprocess.Popen(['sleep', '60']); gate(name)")
    # What the caller ignores is handed down, and must not matter.
    run = start_held(
        project, "c", "-j2", preexec_fn=lambda: signal.signal(signal.SIGIO, signal.SIG_IGN)
    )
    eventually(lambda: len(psutil.Process(run.pid).children()) == 2)
    family = psutil.Process(run.pid).children(recursive=True)
    assert len(family) >= 3
    run.send_signal(number)
    eventually(lambda: not any(map(alive, family)))


def test_workers_killed_from_outside_are_replaced(project):
    words(project, a="x y", b="y")
    run = start_held(project, "b", "-j2")
    for worker in psutil.Process(run.pid).children():
        worker.kill()
    (project.root / "hold-b").unlink()
    finish(run)
    assert project.results() == {"x": 1, "y": 2}
