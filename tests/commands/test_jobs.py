"""The contract of a job: its functions, keys and values, and what it is told when it is wrong."""

import json
import os

import pytest

ONE_INPUT = "def map(name, data):\n    yield from {pairs}\n"


def run_on_pairs(project, pairs, rest="", status=0, output="jsonl"):
    """Run a job whose one input emits the pairs of a Python expression."""
    project.input("one", "")
    imports = "from collections import *\nfrom datetime import *\nfrom decimal import Decimal\n"
    project.job(f'{imports}OUTPUT = "{output}"\n{ONE_INPUT.format(pairs=pairs)}{rest}')
    return project.fail(status=status)


@pytest.mark.parametrize(
    "body",
    [
        "yield 'k', name",
        "yield ['k', name]",
        "return 'k', name",
        "return [('k', name)]",
        "return {'k': name}",
        "return (pair for pair in [('k', name)])",
    ],
)
def test_map_gives_pairs_in_any_form(project, body):
    for name in ("b/1.txt", "a.txt", "skipped.txt"):
        project.input(name, "")
    project.job(f"""
        def map(name, data):
            if name != "skipped.txt":
                {body}

        def reduce(key, values):
            return values
    """)
    project.run()
    assert project.published() == {
        "result/job/k.json": b'["a.txt","b/1.txt"]\n',
        "reduce/job/k.jsonl": b'"a.txt"\n"b/1.txt"\n',
    }


@pytest.mark.parametrize("body", ["yield 'US'", "yield 1, 2, 3", "return 'text'", "return 5"])
def test_anything_but_pairs_is_refused(project, body):
    project.input("a.txt", "")
    project.job(f"def map(name, data):\n    {body}\n")
    message = project.fail()
    assert "a.txt" in message
    assert "pair" in message


def test_values_come_in_input_order_on_any_number_of_workers(project):
    names = [f"{number % 7}/{number}.txt" for number in range(600)]
    for name in names:
        project.input(name, "x\ny\n")
    project.job("""
        FORMAT = "lines"

        def map(name, line):
            yield "all", name + line

        def reduce(key, values):
            return values
    """)
    expected = [name + line for name in sorted(names) for line in "xy"]
    for workers in (1, 3):
        project.run("-j", workers, "--full")
        assert project.results() == {"all": expected}


def test_map_and_reduce_run_on_several_processes(project):
    """Each call waits for a second process, so a run on one would never end."""
    for number in range(8):
        project.input(f"{number}.txt", "")
    project.job("""
        import os, time

        def meet(phase):
            with open(phase, "a+") as log:
                print(os.getpid(), file=log, flush=True)
                while log.seek(0) or len(set(log)) < 2:
                    time.sleep(0.01)

        def map(name, data):
            meet("mappers")
            yield name, 1

        def reduce(key, values):
            meet("reducers")
            return 1
    """)
    assert project.run("-j", 2)["results"] == 8


def test_values_keep_their_types_and_their_state_at_emitting(project):
    project.input("one", "")
    project.job("""
        from collections import Counter
        from dataclasses import dataclass
        from datetime import date
        from decimal import Decimal

        @dataclass
        class Point:
            x: int

        def samples():
            return [(1, [2]), {3}, Counter("aa"), Decimal("1.10"), date(2020, 1, 2), Point(1), b"x"]

        def map(name, data):
            shared = samples()
            for key in "ab":
                for value in shared:
                    yield key, value
            shared[1].add(4)

        def reduce(key, values):
            intact = repr(values) == repr(samples())
            values[0][1].append(key)
            return intact
    """)
    project.run()
    assert project.results() == {"a": True, "b": True}


def test_combine_is_called_for_a_lone_value_and_reduce_gets_the_total(project):
    rest = "def combine(k, v): return max(v) * 1.0\ndef reduce(k, v): return v"
    run_on_pairs(project, "[('a', 1), ('b', 2), ('b', 3)]", rest)
    assert project.published()["result/job.jsonl"] == (
        b'{"key":"a","value":[1.0]}\n{"key":"b","value":[3.0]}\n'
    )


def test_reduce_may_give_no_result_or_many(project):
    rest = "def reduce(k, v):\n    for n in range(v[0]):\n        yield (k, n), n"
    run_on_pairs(project, "[('a', 2), ('b', 0)]", rest)
    assert project.results() == {("a", 0): 0, ("a", 1): 1}
    run_on_pairs(project, "[('a', 2), ('b', 0)]", "def reduce(k, v): return v[0] or None")
    assert project.results() == {"a": 2}


def test_two_results_with_one_key_name_both_sources(project):
    rest = "def reduce(k, v):\n    yield 'same', 1"
    message = run_on_pairs(project, "[('left', 1), ('right', 2)]", rest, status=1)
    assert all(word in message for word in ("'same'", "'left'", "'right'"))


def test_returning_the_key_too_gets_a_warning(project):
    assert "yield" in run_on_pairs(project, "[('a', 1)]", "def reduce(k, v): return k, sum(v)")


def test_a_second_value_needs_reduce(project):
    assert "'a' has 2 values" in run_on_pairs(project, "[('a', 1), ('a', 2)]", status=1)


def test_equal_keys_are_one_and_sort_by_type_then_value(project):
    keys = """['b', 10, (1, 'b'), 1.0, 'B', True, None, -2.5, Decimal(9), date(2020, 1, 2), b'x',
        (1.0, 'a'), (1,), '', 2**70, -11, 0, 1]"""
    run_on_pairs(project, f"((key, 1) for key in {keys})", "def reduce(k, v): return len(v)")
    lines = project.published()["result/job.jsonl"].splitlines()
    assert [repr(json.loads(line)["key"]) for line in lines] == [
        *("None", "-11", "-2.5", "0", "1.0", "9", "10", str(2**70), "'2020-01-02'", "'x'"),
        *("[1]", "[1.0, 'a']", "[1, 'b']", "''", "'B'", "'b'"),
    ]
    assert project.results()[1] == 3


@pytest.mark.parametrize("key", ["[1]", "float('nan')", "frozenset()", "(1, {})", "object()"])
def test_other_keys_are_errors(project, key):
    message = run_on_pairs(project, f"[({key}, 1)]", status=1)
    assert "cannot be a key" in message
    assert "one" in message


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("(1, {3, 2}, frozenset('ba'))", '[1,[2,3],["a","b"]]'),
        ("[date(2020, 1, 2), datetime(2020, 1, 2, 3)]", '["2020-01-02","2020-01-02T03:00:00"]'),
        (
            "[timedelta(1, 90.5), timedelta(0), -timedelta(0, 10)]",
            '["P1DT1M30.5S","PT0S","-PT10S"]',
        ),
        ("[10**30, Decimal('0.10'), float('nan')]", f"[{10**30},0.10,null]"),
        ("Counter([1, 1, 2])", '{"1":2,"2":1}'),
        ("namedtuple('P', 'x')._make([1])[:]", "[1]"),
        ("__import__('numpy').arange(2) / 2", "[0.0,0.5]"),
        ("'\\udcff'", '"\\udcff"'),
    ],
)
def test_results_as_json(project, value, text):
    run_on_pairs(project, f"[('k', {value})]", output="files")
    assert project.published()["result/job/k.json"] == f"{text}\n".encode()


@pytest.mark.parametrize("value", ["1j", "float('inf')", "{(1, 2): 3}", "{1: 1, '1': 2}", "[b'']"])
def test_what_json_cannot_hold_names_the_key(project, value):
    message = run_on_pairs(project, f"[('culprit', {value})]", status=1)
    assert "'culprit'" in message
    assert "JSON" in message


def test_a_group_file_shows_any_value_and_bytes_are_written_raw(project):
    run_on_pairs(project, "[('k.bin', 1j)]", "def reduce(k, v): return b'\\xff'", output="files")
    assert project.published() == {"result/job/k.bin": b"\xff", "reduce/job/k.bin.jsonl": b'"1j"\n'}


def test_file_names_are_readable_and_stay_inside(project):
    keys = "['../up', '.', '', 'größe 中', 'a\\nb', ('x', '..', 1), 'L' * 500, 'Case', 'case']"
    run_on_pairs(project, f"((key, 1) for key in {keys})", output="files")
    names = set(project.results())
    assert {"%2E.%2Fup", "%2E", "%", "größe 中", "a%0Ab", "x/%2E%2E/1", "case"} < names
    assert len({name.lower() for name in names}) == 9
    assert max(map(len, names)) < 250


def test_two_keys_with_one_file_name_are_an_error(project):
    message = run_on_pairs(project, "[(1, 1), ('1', 2)]", status=1, output="files")
    assert '1 and "1"' in message
    assert project.published() == {}


def test_csv_output(project):
    pairs = (
        "[(('=1+1', 2), {'n': -1.5, 'note': 'a,\"b\"'}), (('x', 3), {'n': None, 'more': [1, 2]})]"
    )
    run_on_pairs(project, pairs, output="csv")
    assert project.published()["result/job.csv"].decode() == (
        'key_1,key_2,n,note,more\n\'=1+1,2,-1.5,"a,""b""",\nx,3,,,"[1,2]"\n'
    )
    run_on_pairs(project, pairs, "KEY_COLUMNS = ['a', 'b']", output="csv")
    assert project.published()["result/job.csv"].startswith(b"a,b,n,")
    assert "'n'" in run_on_pairs(project, pairs, "KEY_COLUMNS = ['a', 'n']", 1, "csv")


def test_a_job_runs_in_the_root_with_a_fixed_hash_seed_and_prints_to_stderr(project, tmp_path):
    project.input("one", "")
    project.write("jobs/helper.py", "WORDS = 'the quick brown fox jumps over a lazy dog'.split()")
    job = project.job("""
        import os
        from helper import WORDS

        def map(name, data):
            print("hello")
            yield "k", [os.getcwd(), *set(WORDS)]
    """)
    seen = []
    for seed in ("1", "2"):
        done = project.mrun(job, "--full", cwd=tmp_path, env=project.env | {"PYTHONHASHSEED": seed})
        assert (done.stdout, "hello" in done.stderr) == ("", True)
        seen.append(project.results()["k"])
    assert seen[0] == seen[1]
    assert seen[0][0] == os.path.realpath(project.root)


def test_a_job_may_be_named_like_a_standard_module(project):
    project.input("one", "")
    project.job("import statistics\ndef map(n, d): return 'k', statistics.mean([2])", "statistics")
    project.run(job="statistics")
    assert project.results("statistics") == {"k": 2}


def test_a_failure_gives_the_line_and_the_jobs_own_frames(project):
    project.input("a.txt", "1\n")
    project.job("""
        import json
        FORMAT = "lines"

        def map(name, line):
            yield "k", json.loads(line)

        def reduce(key, values):
            return 1 / sum(values)
    """)
    project.run()
    before = project.published()
    project.input("b.txt", "2\noops\n")
    message = project.fail()
    assert "b.txt:2" in message
    assert 'File "jobs/job.py", line 6, in map' in message
    assert "mr_cli" not in message
    project.input("b.txt", "-1\n")
    done = project.mrun("jobs/job.py", "--json", status=1)
    assert "reduce failed on the key 'k'" in done.stderr
    assert json.loads(done.stdout)["ok"] is False
    assert project.published() == before


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("def reduce(key, values): pass", "def map(name, record)"),
        ("def mapper(name, record): pass", "Did you mean map?"),
        ("def map(record): pass", "def map(name, record)"),
        ("def map(n, r): pass\ndef reduce(values): pass", "def reduce(key, values)"),
        ("def map(n, r): pass\ndef reducer(k, v): pass", "Did you mean reduce?"),
        ("def map(n, r): pass\ndef unreduce(k, t, v): pass", "combine"),
        ("FORMAT = 'jsno'\ndef map(n, r): pass", "Did you mean json?"),
        ("FROMAT = 'json'\ndef map(n, r): pass", "Did you mean FORMAT?"),
        ("INPUTS = '*'\ndef map(n, r): pass", "Did you mean INPUT?"),
        ("output = 'csv'\ndef map(n, r): pass", "Did you mean OUTPUT?"),
        ("OUTPUT = 'json'\ndef map(n, r): pass", "Did you mean jsonl?"),
        ("INPUT = '*'\nAFTER = 'a.py'\ndef map(n, r): pass", "not both"),
        ("TIMEOUT = '5'\ndef map(n, r): pass", "seconds"),
        ("def map(n, r) pass", "SyntaxError"),
        ("import no_such_module", "no_such_module"),
    ],
)
def test_an_invalid_job_is_told_what_to_change(project, source, advice):
    project.input("one", "")
    project.job(source)
    assert advice in project.fail(status=2)


def test_named_inputs_leave_the_full_results(project):
    for name in ("logs/a.txt", "logs/b.txt", "logs/c.txt"):
        project.input(name, "")
    project.job("def map(name, data): return name[-5], 1")
    project.run()
    assert project.run("logs/a.txt", "fs_map/logs/b*")["job"] == "job.selected"
    assert project.results("job.selected") == {"a": 1, "b": 1}
    assert project.results() == {"a": 1, "b": 1, "c": 1}
    assert "nothing.txt" in project.fail("a.txt", "nothing.txt", status=2)


def test_a_second_job_file_cannot_claim_a_name(project):
    project.input("one", "")
    source = project.job("def map(name, data): return name, 1").read_text()
    project.run()
    other = project.write("other/job.py", source)
    assert "jobs/job.py" in project.mrun(other, status=2).stderr
    project.mrun(other, "--name", "other")
    assert project.results("other") == {"one": 1}
