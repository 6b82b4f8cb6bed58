import gzip

import pytest

WORDS = """
    FORMAT = "lines"

    def map(name, line):
        for word in line.split():
            yield word, len(line)
"""
SUM = WORDS + "\n    def combine(key, values): return sum(values)\n"


def test_it_shows_records_pairs_and_results_and_writes_nothing(project):
    project.input("a.txt", "\n\nb a\na\n")
    project.job(SUM)
    before = set(project.root.rglob("*"))
    done = project.mrun("try", "job")
    assert done.stdout.splitlines() == [
        *("a.txt:1", "  record  ''", "  no pairs"),
        *("a.txt:3", "  record  'b a'", "  pair    'b' -> 3", "  pair    'a' -> 3"),
        *("a.txt:4", "  record  'a'", "  pair    'a' -> 1"),
        *("", "2 results from a sample of 4 records of 1 input", '  "a" -> 4', '  "b" -> 3'),
    ]
    assert done.stderr == ""
    assert set(project.root.rglob("*")) == before


def test_the_sample_is_small_whatever_the_inputs(project):
    for number in range(300):
        project.input(f"many/{number}.txt", "a\n")
    # Reading either to its end would fail.
    project.input("big.txt", b"word\n" * 1_000_000 + b"\xff")
    project.input("big.txt.gz", gzip.compress(b"word\n" * 4_000_000, 1)[:-20])
    project.job(SUM)
    assert "108 records of 10 inputs" in project.mrun("try", "job").stdout
    assert "1 record of 1 input" in project.mrun("try", "job", "fs_map/many/299.txt").stdout
    assert "matches no input" in project.mrun("try", "job", "nothing*", status=2).stderr


@pytest.mark.parametrize(
    ("combine", "reduce", "refused"),
    [
        ("sum(v) / len(v)", "v[0]", True),
        ("len(v)", "v[0]", True),
        ("sum(v)", "len(v)", True),
        ("sum(v)", "sum(v) / len(v)", True),
        ("sum(v)", "{'total': v[0]}", False),
        ("sum(x * 1.0 for x in v)", "sum(v) / 10", False),
    ],
)
def test_it_refuses_a_combine_that_changes_an_answer(project, combine, reduce, refused):
    project.input("a.txt", "a\na b\na bcdefgh\n")
    functions = f"def combine(k, v): return {combine}\n    def reduce(k, v): return {reduce}"
    project.job(f"{WORDS}\n    {functions}")
    done = project.mrun("try", "job", status=2 if refused else 0)
    assert ("combine changes the answer" in done.stderr) == refused


def test_a_failure_shows_its_record_and_can_be_debugged(project):
    project.input("a.txt", "fine\nfault\n")
    project.job("""
        FORMAT = "lines"
        def map(name, line):
            secret = line.upper()
            return line, 1 / (line == "fine")
    """)
    done = project.mrun("try", "job", status=1)
    assert done.stdout.endswith("  record  'fault'\n  failed\n")
    assert "map failed on a.txt:2" in done.stderr
    assert "'FAULT'" in project.mrun("try", "job", "--pdb", input="p secret\n", status=1).stdout


def test_a_side_input_is_whole_and_the_hash_seed_is_a_runs(project):
    for number in range(12):
        project.input(f"{number}.txt", "a\n")
    project.job(SUM, "side")
    project.job("""
        from mr_cli import results
        INPUT = "0.txt"
        SIDE = results("side.py")
        def map(name, data):
            return hash("text"), SIDE["a"]
    """)
    before = project.mrun("try", "job").stdout
    assert not (project.root / "fs").exists()
    project.run()
    ((key, value),) = project.results().items()
    assert value == 12 and f"{key} -> 12" in before
    assert project.mrun("try", "job").stdout == before
