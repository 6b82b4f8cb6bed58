import json

from terminal import screen

JOB = """
    from mr_cli import count
    FORMAT = "jsonl"
    MAX_BAD_RECORDS = 1

    def map(name, number):
        count("numbers")
        return "even" if 10 // number and number % 2 == 0 else "odd", number

    def reduce(key, numbers):
        return sum(numbers)
"""
READER = """
    from mr_cli import results
    SUMS = results("job.py")

    def map(name, data):
        return name, SUMS["odd"]
"""


def statuses(project, *arguments):
    lines = project.mrun("status", "--json", *arguments).stdout.splitlines()
    return {one["job"]: one for one in map(json.loads, lines)}


def verdict(project, job="job"):
    one = statuses(project, job)[job]
    return one["state"], one["reasons"]


def test_it_tells_what_a_run_would_redo_and_why(project):
    project.input("a", "1\n")
    project.job(JOB)
    assert verdict(project)[0] == "new"
    assert not (project.root / "fs").exists()
    project.run()
    project.input("a", "1\n")
    assert verdict(project) == ("current", [])
    (project.root / "fs/result/job/odd.json").unlink()
    assert verdict(project) == ("stale", ["1 result file to restore: job/odd.json"])
    project.input("b", "2\n")
    assert verdict(project)[1][0] == project.run()["reason"] == "b added"
    project.job(JOB.replace("sum(", "max("))
    assert "every key is reduced" in verdict(project)[1][0]


def test_it_details_the_runs(project):
    project.input("a", "1\n3\nnonsense\n2\n")
    project.job(JOB)
    project.run()
    one = statuses(project, "job")["job"]
    assert one["counters"] == {"numbers": 3}
    assert [skip["where"] for skip in one["skipped"]] == ["a:3"]
    assert one["largest_keys"][0] == {"key": "'odd'", "values": 2}
    assert one["slowest_inputs"][0]["input"] == "a"
    assert one["runs"][0]["phases"].keys() >= {"map", "reduce"}
    assert min(one["disk"]["store"], one["disk"]["results"]) > 0
    project.input("a", "0\n0\n")
    project.fail()
    shown = screen(project, "mrun status job")
    assert "the last run failed" in shown and "ZeroDivisionError" in shown
    assert all(part in shown for part in ("first run", "numbers", "a:3", "publish"))
    assert max(map(len, shown.splitlines())) <= 80


def test_a_side_input_must_run_first(project):
    project.input("a", "1\n")
    project.job(JOB)
    project.job(READER, "reader")
    assert verdict(project, "reader") == ("new", ["first run"])
    project.run(job="reader")
    assert verdict(project, "reader") == ("current", [])
    project.mrun("clean", "job")
    assert verdict(project, "reader") == ("stale", ["job must run first"])


def test_it_lists_every_job_whatever_its_state(project):
    assert "no jobs" in project.mrun("status").stdout
    project.input("a", "1\n")
    project.job(JOB)
    project.job("def map(", "broken")
    project.job("def helper(): pass", "helper")
    gone = project.job(JOB, "gone")
    project.run("--name", "other")
    project.run(job="gone")
    gone.unlink()
    states = {"broken": "error", "gone": "unchecked", "job": "new", "other": "current"}
    assert {job: one["state"] for job, one in statuses(project).items()} == states
    rows = project.mrun("status").stdout.splitlines()[2:]
    assert dict(row.split()[:2] for row in rows) == states


def test_a_store_that_lacks_a_segment_is_not_current(project):
    project.input("a", "")
    project.job("def map(name, data): return name, 1")
    project.run()
    for segment in (project.root / "fs/reduce/job/.store/segments").iterdir():
        segment.unlink()
    assert json.loads(project.mrun("status", "job", "--json").stdout)["state"] != "current"


def test_each_job_of_a_chain_is_loaded_once(project):
    project.input("a", "")
    noting = "with open('loads.log', 'a') as log: print(__name__, file=log)\n"
    for number in range(4):
        after = f"AFTER = 'j{number - 1}.py'\n" * bool(number)
        project.job(f"{noting}{after}def map(key, value): return key, 1", f"j{number}")
    project.run(job="j3")
    (project.root / "loads.log").unlink()
    assert project.mrun("status").stdout.count("current") == 4
    assert len((project.root / "loads.log").read_text().split()) == 4
