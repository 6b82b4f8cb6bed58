"""Jobs that read the results of others: `AFTER` and side inputs."""

import fcntl
import shutil

import pytest
from daemon import SUMS, Daemon

DOUBLE = """
    AFTER = "sums.py"
    OUTPUT = "jsonl"
    def map(key, total):
        return key, 2 * total
"""
JOIN = """
    AFTER = ["sums.py", "double.py"]
    OUTPUT = "jsonl"
    def map(key, value):
        return key[1], [key[0], value]
    def reduce(key, sides):
        return dict(sides)
"""
LOOKUP = """
    from mr_cli import results
    SUMS = results("sums.py")
    INPUT = "a/*"
    OUTPUT = "jsonl"
    def map(name, data):
        return name, dict(SUMS)
"""


@pytest.fixture(autouse=True)
def sums(project):
    project.job(SUMS, "sums")
    project.input("a/1.json", "1")
    project.input("b/1.json", "2")


def mapped(reports):
    return {job: report["mapped"] for job, report in reports.items()}


def segments(project, job):
    return list((project.root / "fs/reduce" / job / ".store/segments").iterdir())


def test_only_changed_results_flow_on(project):
    project.job(DOUBLE)
    assert mapped(project.reports()) == {"sums": 2, "job": 2}
    project.input("b/2.json", "0")
    assert mapped(project.reports()) == {"sums": 1, "job": 0}
    project.input("b/2.json", "3")
    assert mapped(project.reports()) == {"sums": 1, "job": 1}
    assert project.results() == {"a": 2, "b": 10}
    shutil.rmtree(project.root / "fs_map/a")
    assert mapped(project.reports()) == {"sums": 0, "job": 0}
    assert project.results() == {"b": 10}


def test_an_earlier_job_that_ran_by_itself_is_not_missed(project):
    project.job(DOUBLE)
    project.run()
    project.input("c/1.json", "3")
    project.run(job="sums")
    shutil.rmtree(project.root / "fs_map/a")
    project.run(job="sums")
    assert mapped(project.reports()) == {"sums": 0, "job": 1}
    assert project.results() == {"b": 4, "c": 6}


def test_a_diamond_runs_each_job_once(project):
    project.job(DOUBLE, "double")
    project.job(JOIN)
    assert len(project.mrun("jobs/job.py", "--json").stdout.splitlines()) == 3
    assert project.results() == {"a": {"sums": 1, "double": 2}, "b": {"sums": 2, "double": 4}}


def test_a_list_of_one_job_still_names_it(project):
    project.job(DOUBLE.replace('"sums.py"', '["sums.py"]'))
    project.run()
    assert project.results() == {("sums", "a"): 2, ("sums", "b"): 4}


@pytest.mark.parametrize(
    ("head", "message"),
    [
        ('AFTER = "job.py"', "jobs/job.py -> jobs/job.py"),
        ('AFTER = "back.py"', "jobs/job.py -> jobs/back.py -> jobs/job.py"),
        ('import mr_cli; X = mr_cli.results("back.py")', "wait for each other"),
        ('AFTER = "nowhere.py"', "no such job"),
        ('AFTER = "sums.py"; INPUT = "*"', "INPUT"),
        ('AFTER = ["sums.py", "other/sums.py"]', "one name"),
        ('AFTER = "other/job.py"', "the name job"),
    ],
)
def test_an_invalid_chain(project, head, message):
    project.job(DOUBLE.replace("sums", "job"), "back")
    project.job(SUMS, "other/sums")
    project.job(SUMS, "other/job")
    project.job(f"{head}\ndef map(key, value): pass")
    assert message in project.fail(status=2)


def test_a_failure_of_an_earlier_job_keeps_all_results(project):
    project.job(DOUBLE)
    project.run()
    before = project.published()
    project.input("a/1.json", "{")
    done = project.mrun("jobs/job.py", "--json", status=1)
    assert done.stdout.count('"ok": false') == 2
    assert done.stderr.count("error:") == 1
    assert project.published() == before


def test_a_step_without_output(project):
    project.job(DOUBLE)
    project.run()
    project.job(SUMS.replace("jsonl", "none"), "sums")
    assert project.run()["mapped"] == 0
    assert list(project.published()) == ["result/job.jsonl"]


TYPED = """
    from dataclasses import dataclass
    from datetime import date
    from decimal import Decimal
    from mr_cli import param, results
    {head}
    OUTPUT = "none"
    @dataclass
    class Price:
        amount: Decimal
        def gross(self):
            return self.amount * {factor}
    def map(name, data):
        return (name[0], date(2024, 1, 2)), Price(Decimal(data.decode()))
"""
READERS = {
    "after": """
        AFTER = "typed.py"
        def map(key, price):
            return key[0], [key[1].year, price.gross()]
    """,
    "side": """
        from datetime import date
        from mr_cli import results
        PRICES = results("typed.py")
        def map(name, data):
            return name[0], [2024, PRICES[name[0], date(2024, 1, 2)].gross()]
    """,
}


@pytest.mark.parametrize("reader", READERS)
def test_classes_of_an_earlier_job_arrive_and_are_tracked(project, reader):
    project.job(READERS[reader])
    for factor in (2, 3):
        project.job(TYPED.format(head="", factor=factor), "typed")
        project.run()
        assert project.results() == {"a": [2024, factor], "b": [2024, 2 * factor]}


@pytest.mark.parametrize("reader", READERS)
def test_classes_of_a_job_that_has_parameters(project, reader):
    project.job(READERS[reader])
    project.job(TYPED.format(head='FACTOR = param("factor", 1)', factor="FACTOR"), "typed")
    for factor in (2, 3):
        project.run("--set", f"factor={factor}")
        assert project.results() == {"a": [2024, factor], "b": [2024, 2 * factor]}


@pytest.mark.parametrize("reader", READERS)
def test_classes_of_a_job_that_has_a_side_input(project, reader):
    project.job(READERS[reader])
    project.job(TYPED.format(head='SUMS = results("sums.py")', factor='SUMS["b"]'), "typed")
    project.run()
    assert project.results() == {"a": [2024, 2], "b": [2024, 4]}


def test_a_side_input_is_brought_up_to_date_and_tracked(project):
    project.job(LOOKUP)
    assert list(project.reports()) == ["sums", "job"]
    project.input("b/2.json", "0")
    assert mapped(project.reports()) == {"sums": 1, "job": 0}
    project.input("b/2.json", "3")
    assert "the results of sums.py changed" in project.run()["reason"]
    assert project.results() == {"a/1.json": {"a": 1, "b": 5}}


def test_set_reaches_the_whole_chain(project):
    scaled = SUMS.replace("sum(numbers)", "N * sum(numbers)")
    project.job(scaled + '    import mr_cli; N = mr_cli.param("scale", 1)', "sums")
    project.job(DOUBLE)
    project.run("--set", "scale=10")
    assert project.results() == {"a": 20, "b": 40}
    assert "Did you mean scale?" in project.fail("--set", "scales=10", status=2)


SHARE = """
    from mr_cli import results
    AFTER = "sums.py"
    OUTPUT = "jsonl"
    TOTAL = sum(results("sums.py").values())
    def map(key, part):
        return key, [part, TOTAL]
"""


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        (["--name", "mine"], ["mine.sums", "mine"]),
        (["--name", "job"], ["sums", "job"]),
        (["b"], ["sums", "job.selected.sums", "job.selected"]),
        (["b", "--name", "mine"], ["mine.all.sums", "mine.sums", "mine"]),
    ],
)
def test_a_name_renames_the_chain_and_a_selection_spares_side_inputs(project, arguments, names):
    project.job(SHARE)
    assert list(project.reports(*arguments)) == names
    others = {} if "b" in arguments else {"a": [1, 3]}
    assert project.results(names[-1]) == {"b": [2, 3], **others}


def test_a_selection_that_no_job_of_the_chain_matches(project):
    project.job(DOUBLE)
    assert "c matches no input" in project.fail("c", status=2)


@pytest.mark.parametrize("source", [DOUBLE, LOOKUP], ids=["after", "side"])
def test_damage_that_a_later_job_meets_rebuilds_the_earlier(project, source):
    project.job(source)
    project.run()
    before = project.published()
    shutil.rmtree(project.root / "fs/reduce/job")
    for segment in segments(project, "sums"):
        # The size stays, so only reading the results shows it.
        data = segment.read_bytes()
        segment.write_bytes(data.replace(b"\x01a", b"\x01z"))
    assert "Rebuilding sums" in project.mrun("jobs/job.py").stderr
    assert project.published() == before


def test_an_earlier_job_is_waited_for(project):
    project.job(DOUBLE)
    project.run()
    project.input("a/1.json", "5")
    with open(project.root / "fs/reduce/sums/.store/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run = Daemon(project, "jobs/job.py")
        run.says("another run holds sums")
        assert "another run holds job" in project.fail(status=75)
    assert run.process.wait(30) == 0
    assert project.results() == {"a": 10, "b": 4}


def test_watching_the_last_job_watches_the_chain(project):
    project.job(DOUBLE)
    daemon = Daemon(project, "watch", "jobs/job.py", "-j", "1")
    daemon.gives({"a": 2, "b": 4})
    project.input("a/1.json", "{")
    daemon.says("job: error: as in sums")
    project.input("a/1.json", "3")
    daemon.gives({"a": 6, "b": 4})
    project.job(SUMS.replace("sum(numbers)", "len(numbers)"), "sums")
    daemon.gives({"a": 2, "b": 2})
    project.job(SUMS)
    daemon.gives({"a": 3, "b": 2})
    daemon.until(lambda: len(daemon.workers()) == 1)  # Those of the earlier job have gone.


def test_warm_workers_find_a_side_input_that_was_compacted(project):
    project.job(
        """
        from mr_cli import results
        SUMS = results("sums.py")
        INPUT = "asks/*"
        def map(name, key):
            return "answer", SUMS[key.decode()] if key else 0
        """
    )
    project.job(SUMS + '    INPUT = "[ab]/*"', "sums")
    project.input("asks/1", "")
    daemon = Daemon(project, "watch", "jobs/job.py", "-j", "1")
    daemon.gives({"answer": 0})
    before = segments(project, "sums")
    project.run("--full", "--wait", job="sums")  # The same results, in other segments.
    project.input("asks/1", "b")
    daemon.gives({"answer": 2})
    assert set(before) != set(segments(project, "sums"))
    project.input("b/1.json", "7")
    daemon.gives({"answer": 7})
    assert "warning" not in daemon.said


def test_a_side_input_that_only_reduce_reads_maps_nothing(project):
    project.input("rate.txt", "2")
    project.input("amount.dat", "")
    project.job("INPUT = '*.txt'\ndef map(name, data): return 'rate', int(data)", "rates")
    project.job("""
        from mr_cli import results
        INPUT = "*.dat"
        RATES = results("rates.py")

        def map(name, data):
            yield "amount", 10

        def reduce(key, values):
            return sum(values) * RATES["rate"]
    """)
    project.run()
    project.input("rate.txt", "3")
    assert project.run()["mapped"] == 0
    assert project.results() == {"amount": 30}


def test_the_last_jobs_table_lends_its_parameters_and_input(project):
    project.write("other/a", "")
    project.write("mrun.toml", "[job.job]\ninput = 'other'\nset = {n = 2}\n")
    project.job("from mr_cli import param\nN = param('n', 1)\ndef map(k, v): return k, N", "first")
    project.job("AFTER = 'first.py'\ndef map(k, v): return k, v")
    project.run()
    assert project.results() == {"a": 2}


def test_clean_takes_a_chains_private_copies_along(project):
    project.input("one", "")
    project.job("INPUT = 'one'\ndef map(k, v): return k, 1", "first")
    project.job("AFTER = 'first.py'\ndef map(k, v): return k, v")
    for arguments in ([], ["one"], ["--name", "other"]):
        project.run(*arguments)
    for name in ("job", "other"):
        project.mrun("clean", name)
    assert [path.name for path in (project.root / "fs/reduce").glob("[!.]*")] == ["first"]
    assert sorted(project.published()) == ["reduce/first/one.jsonl", "result/first/one.json"]
