"""The less obvious ways in which a job can depend on something, and those in which it does not."""

import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from harness import Project

IMPORTS = """
import functools, glob, importlib.util, os, pathlib, sqlite3, string
from concurrent.futures import ThreadPoolExecutor
from mr_cli import param
"""


def job(project, expression, top=""):
    project.input("a", "")
    project.job(f"{IMPORTS}{top}\ndef map(name, data):\n    return 'k', {expression}\n")


def result(project, *arguments):
    project.run(*arguments)
    return project.results()["k"]


BY_PATH = """
def load():
    spec = importlib.util.spec_from_file_location("rules", "lib/rules.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
"""
OPTIONAL = """
def optional():
    try:
        from local import X
    except ImportError:
        X = 1
    return X
"""


@pytest.mark.parametrize(
    ("top", "expression", "before", "after"),
    [
        (BY_PATH, "load().X", {"lib/rules.py": "X = 1"}, {"lib/rules.py": "X =  2"}),
        (OPTIONAL, "optional()", {}, {"jobs/local.py": "X = 2"}),
        ("os.makedirs('d', exist_ok=True)", "len(os.listdir('d'))", {"d/a": ""}, {"d/b": ""}),
        ("", "1 + os.access('flag', os.F_OK)", {}, {"flag": ""}),
        ("", "sum(len(w[2]) for w in os.fwalk('d'))", {"d/e/a": ""}, {"d/e/b": ""}),
        ("", "int(open('f', 'r+').read())", {"f": "1"}, {"f": "2"}),
        ("", "len(glob.glob('c/*/r'))", {"c/a/r": "", "c/b/x": ""}, {"c/b/r": ""}),
    ],
)
def test_a_change_on_disk_is_seen(project, top, expression, before, after):
    job(project, expression, top)
    for files, expected in ((before, 1), (after, 2)):
        for path, content in files.items():
            project.write(path, content)
        assert result(project) == expected
    assert project.run()["mapped"] == 0


def test_files_that_threads_read(project):
    for number in range(40):
        project.write(f"parts/{number}", "0" * 200_000)
    read = "lambda n: int(pathlib.Path(f'parts/{n}').read_text()[0])"
    job(project, f"sum(ThreadPoolExecutor(8).map({read}, range(40)))")
    assert result(project) == 0
    for total, number in enumerate((7, 19, 33), 1):
        project.write(f"parts/{number}", "1")
        assert result(project) == total


def test_a_database_whose_commits_are_still_in_its_log(project):
    with closing(sqlite3.connect(project.root / "my data.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS x")
        address = "pathlib.Path('my data.db').absolute().as_uri()"
        job(project, f"sqlite3.connect({address}, uri=True).execute('SELECT x FROM t').fetchone()")
        assert result(project) == [1]
        database.execute("UPDATE t SET x = 2")
        assert result(project) == [2]


def test_a_link_that_the_job_resolves(project):
    job(project, "pathlib.Path('current').resolve().read_text()")
    for version in "12":
        (project.root / "current").unlink(missing_ok=True)
        (project.root / "current").symlink_to(project.write(f"v{version}", version))
        assert result(project) == version


@pytest.mark.parametrize("path", ["side", "fs_map/a"])
def test_times_count_for_a_job_that_reads_them(project, path):
    job(project, f"os.path.getmtime({path!r})", "FORMAT = 'path'")
    for time in (1000, 2000):
        os.utime(project.write(path, ""), (time, time))
        assert result(project) == time


def test_a_copy_of_a_project_that_spells_its_own_path(project, tmp_path):
    side = project.write("side", "1")
    job(project, f"open({os.path.realpath(side)!r}).read()")
    project.run()
    copy = Project(tmp_path / "copy")
    shutil.copytree(project.root, copy.root, dirs_exist_ok=True)
    side.write_text("2")
    assert result(copy) == "2"


@pytest.mark.parametrize(
    "expression",
    [
        "string.Template(open('text').read()).safe_substitute(os.environ) == '2'",
        "'2' in [value for name, value in os.environ.items() if name.startswith('AP')]",
    ],
)
def test_variables_that_the_job_does_not_spell(project, expression):
    project.write("text", "$APP_X")
    job(project, expression)
    assert result(project) is False
    assert project.run()["mapped"] == 0
    project.env["APP_X"] = "2"
    assert result(project) is True


@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("import enum\nP = param('p', enum.StrEnum('Unit', 'kg lb').kg)", "lb"),
        ("import ipaddress\nP = param('p', ipaddress.IPv4Address('192.0.2.1'))", "192.0.2.2"),
    ],
)
def test_a_parameter_of_any_type(project, top, value):
    job(project, "str(P)", top)
    project.run()
    assert result(project, "--set", f"p={value}") == value


def test_a_syntax_error_in_a_late_import_is_the_jobs_own(project):
    job(project, "__import__('late').X")
    project.write("jobs/late.py", "X = = 1")
    message = project.fail()
    assert "SyntaxError" in message
    assert "mr_cli" not in message


def test_decorators_and_vars_leave_reduce_on_its_own_side(project):
    top = """
@functools.cache
def bonus(): return {}
@(lambda function: function)
def reduce(key, values): return bonus()
"""
    for number in (1, 2):
        job(project, "len(vars(string))", top.format(number))
        assert project.run()["mapped"] == (number == 1)
        assert project.results() == {"k": number}


def test_a_linked_job_imports_from_beside_its_target(project):
    job(project, "__import__('helper').X")
    target = project.write("elsewhere/helper.py", "X = 1").with_name("job.py")
    (project.root / "jobs/job.py").rename(target)
    (project.root / "jobs/job.py").symlink_to(target)
    assert result(project) == 1


def test_the_target_of_a_link(project):
    job(project, "str(pathlib.Path('current').readlink())")
    for target in ("v1", "v2"):
        (link := project.root / "current").unlink(missing_ok=True)
        link.symlink_to(target)
        assert result(project) == target


def test_a_variable_that_is_read_as_bytes(project):
    job(project, "os.getenvb(b'RATE', b'').decode()")
    assert result(project) == ""
    project.env["RATE"] = "2"
    assert result(project) == "2"


@pytest.mark.skipif(sys.version_info < (3, 15), reason="frozendict came with Python 3.15")
def test_a_frozendict_counts_by_its_content(project):
    job(project, "RATES['eur']", "RATES = frozendict(eur=os.nice(0))")
    first = result(project)
    project.mrun("job", preexec_fn=lambda: os.nice(1))
    assert project.results()["k"] == first + 1


def test_a_time_counts_even_through_a_function_called_log(project):
    job(project, "log(time.time())", "import math, time\ndef log(x): return math.log(x)")
    assert result(project) < result(project)
