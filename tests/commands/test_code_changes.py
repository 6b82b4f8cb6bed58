"""What an edit to a job, or to something that it reads, has redone."""

import json

import pytest

DEPENDENT = """
    '''A docstring.'''
    import os
    import helper
    import some_package
    from mr_cli import param

    DEPENDS = "native/*"
    WEIGHT = 1
    BONUS = 100
    SCALE = param("scale", 1)
    OFFSET = param("offset", 0)
    AT_IMPORT = open("top.txt").read()

    def map(name, data):
        import late
        optional = os.path.exists("optional.txt")
        facts = [helper.fact(), late.FACT, os.getenv("FACT"), open("side.txt").read(), optional]
        yield name, [*facts, os.listdir("folder"), WEIGHT * SCALE]

    def polish(values):
        return [values, BONUS + OFFSET, open("reduce.txt").read()]

    def reduce(key, values):
        return polish(values)
"""


@pytest.fixture
def dependent(project, tmp_path):
    project.input("a", "")
    project.job(DEPENDENT)
    project.write("jobs/helper.py", "def fact():\n    return 1\n")
    project.write("jobs/late.py", "FACT = 1\n")
    for name in ("top.txt", "side.txt", "reduce.txt", "native/model", "folder/one"):
        project.write(name, "1")
    project.write("site-packages/some_package.py", "")
    project.write("site-packages/some_package-1.0.dist-info/RECORD", "some_package.py,,\n")
    project.env["PYTHONPATH"] = str(project.root / "site-packages")
    project.run()
    return project


@pytest.mark.parametrize(
    ("path", "old", "new", "redone", "cause"),
    [
        ("jobs/job.py", "def map", "# A comment.\n\ndef map", (0, 0), None),
        ("jobs/job.py", "A docstring", "Another", (0, 0), None),
        ("jobs/helper.py", "return 1", "return 1  # Why.", (0, 0), None),
        ("jobs/job.py", "return polish(values)", "return polish(values * 2)", (0, 1), "job.py"),
        ("jobs/job.py", "BONUS = 100", "BONUS = 200", (0, 1), "job.py"),
        ("reduce.txt", "1", "2", (0, 1), "reduce.txt"),
        ("jobs/job.py", "WEIGHT = 1", "WEIGHT = 2", (1, 1), "job.py"),
        ("jobs/job.py", "yield name", "yield name * 2", (1, 1), "job.py"),
        ("jobs/helper.py", "1", "2", (1, 1), "helper.py"),
        ("jobs/late.py", "1", "2", (1, 1), "late.py"),
        ("top.txt", "1", "2", (1, 1), "top.txt"),
        ("side.txt", "1", "2", (1, 1), "side.txt"),
        ("native/model", "1", "2", (1, 1), "native/*"),
        ("optional.txt", "", "", (1, 1), "optional.txt"),
        ("folder/two", "", "", (1, 1), "folder"),
        ("site-packages/some_package-2.0.dist-info/RECORD", "", "", (1, 1), "some_package"),
    ],
)
def test_an_edit_redoes_what_depends_on_it(dependent, path, old, new, redone, cause):
    target = dependent.root / path
    dependent.write(path, target.read_text().replace(old, new) if old else "")
    done = dependent.mrun("jobs/job.py", "--json")
    report = json.loads(done.stdout)
    assert (report["mapped"], report["reduced"]) == redone
    assert cause in done.stderr.splitlines()[0] if cause else report["reason"] is None
    dependent.mrun("verify", "jobs/job.py")


def test_parameters_and_variables_redo_what_reads_them(dependent):
    def redone(*arguments):
        report = dependent.run(*arguments)
        return report["mapped"], report["reduced"], report["reason"]

    dependent.env |= {"TERM": "other", "UNREAD": "1"}
    assert redone("--set", "scale=1") == (0, 0, None)
    assert redone("--set", "offset=5") == (
        0,
        1,
        "the parameter offset changed, so every key is reduced",
    )
    assert redone("--set", "scale=3")[:2] == (1, 1)
    assert dependent.results()["a"][0][0][-1] == 3
    dependent.env["FACT"] = "new"
    assert "environment variable FACT" in redone("--set", "scale=3")[2]
    assert "Did you mean scale?" in dependent.fail("--set", "scael=2", status=2)
    assert "int" in dependent.fail("--set", "scale=big", status=2)


def test_a_constant_that_changes_by_itself_is_seen(project):
    project.input("a", "")
    project.job("import os\nTOKEN = os.urandom(8).hex()\ndef map(name, data): return name, TOKEN")
    project.run()
    assert "TOKEN" in project.run()["reason"]


def test_reduce_is_on_the_map_side_when_combine_calls_it(project):
    project.input("a", "")
    source = """
        def map(name, data): return [(name, 1), (name, 2)]
        def reduce(key, values): return sum(values)
        def combine(key, values): return reduce(key, values)
    """
    project.job(source)
    project.run()
    project.job(source.replace("sum", "max"))
    project.run()
    assert project.results() == {"a": 2}
