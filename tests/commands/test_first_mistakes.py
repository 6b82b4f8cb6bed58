"""What a newcomer gets wrong first, and the remedy that each message offers."""

import pytest

COUNT = "def map(name, data):\n    yield name, 1\n"


def test_help_is_shown_unless_a_job_has_that_name(project):
    assert "Usage: mrun [OPTIONS] COMMAND" in project.mrun("help").stdout
    assert "Usage: mrun watch" in project.mrun("help", "watch").stdout
    project.input("a", "")
    project.job(COUNT, "help")
    project.mrun("help")
    assert project.results("help") == {"a": 1}


@pytest.mark.parametrize(("pattern", "meant"), [("fs_map/*.txt", "*.txt"), ("./fs_map", "**")])
def test_input_is_told_where_it_starts(project, pattern, meant):
    project.input("a.txt", "")
    project.job(f"INPUT = {pattern!r}\n{COUNT}")
    assert f"so write {meant}." in project.mrun("job", status=1).stderr
    project.job(f"INPUT = {meant!r}\n{COUNT}")
    assert project.run()["results"] == 1


def test_a_folder_of_data_is_pointed_to_input(project):
    project.write("data/a.txt", "")
    project.job(COUNT)
    assert "use --input data/" in project.mrun("job", "data/", status=2).stderr
    (project.root / "fs_map").rmdir()
    assert "with --input" in project.mrun("job", "data/", status=1).stderr


@pytest.mark.parametrize(
    ("settings", "body", "remedy"),
    [
        ("", "data.split(',')", "Without a FORMAT"),
        ("FORMAT = 'csv'", "data['amount']", "set COLUMNS"),
        ("FORMAT = 'csv'; COLUMNS = {'amount': str}", "data['amount']", "`float` in COLUMNS"),
        ("FORMAT = 'text'", "data", None),
    ],
)
def test_an_error_of_types_says_what_map_was_given(project, settings, body, remedy):
    project.input("a.csv", "shop,amount\nx,1\n")
    project.job(f"""
        {settings}
        def map(name, data):
            yield "all", {body}
        def reduce(key, values):
            return sum(values)
    """)
    last = project.mrun("job", status=1).stderr.splitlines()[-1]
    assert (remedy or "TypeError") in last


@pytest.mark.parametrize("command", ["run", "try"])
def test_a_reduce_that_returns_nothing_is_pointed_out(project, command):
    project.input("a", "")
    project.job(f"{COUNT}def reduce(key, values):\n    sum(values)\n")
    assert "Does reduce lack a `return`?" in project.mrun(command, "job").stderr
    project.job(f"{COUNT}def reduce(key, values):\n    return sum(values)\n")
    assert "return" not in project.mrun(command, "job").stderr


@pytest.mark.parametrize("arguments", [["sales"], ["run", "--all"], ["fs_map/a.csv"]])
def test_a_project_without_a_job_is_pointed_to_new(project, arguments):
    project.input("a.csv", "shop,amount\n")
    assert "mrun new NAME PATH" in project.mrun(*arguments, status=2).stderr


def test_a_missing_package_is_not_guessed_from_its_module(project):
    project.input("a", "")
    project.job(f"import absent_module\n{COUNT}")
    assert project.fail(status=2).endswith(" PACKAGE`.\n")


def test_two_jobs_in_one_run(project):
    project.input("a", "")
    for name in ("job", "other"):
        project.job("def map(name, data): return name, 1", name)
    assert "A run takes one job, and then inputs." in project.fail("other", status=2)


def test_a_line_that_map_fails_on_is_shown(project):
    project.job("FORMAT = 'lines'\ndef map(name, line): return line, int(line)")
    project.input("a", "1\n2\nthree\x1b[0m\n")
    advice = "To skip such records, set MAX_BAD_RECORDS."
    assert f"The record: 'three\\x1b[0m'\n{advice}" in project.fail()
    project.input("a", "one\n")  # A job that fails at once is more likely wrong than its data.
    assert advice not in project.fail()
