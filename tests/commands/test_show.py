import json

import pytest
from terminal import drawn, screen

WORDS = """
    FORMAT = "lines"

    def map(name, line):
        return [(word, 1) for word in line.split()]

    def reduce(word, ones):
        return sum(ones) if word != "hidden" else None
"""


def rows(project, *arguments):
    return list(map(json.loads, project.mrun("show", *arguments).stdout.splitlines()))


def run_with(project, pairs):
    """Run a job whose results are the given Python expression's pairs."""
    project.input("a", "")
    project.job(f"""
        from datetime import date
        OUTPUT = "jsonl"
        def map(name, data):
            return {pairs}
    """)
    project.run()


@pytest.fixture
def words(project):
    project.input("a.txt", "pear apple\nhidden\npear\n")
    project.input("b.txt", "fig pear fig\n")
    project.job(WORDS)
    project.run()
    return project


def test_results_are_json_lines_in_a_pipe_and_a_table_in_a_terminal(words):
    assert rows(words, "job") == [
        {"key": "apple", "value": 1},
        {"key": "fig", "value": 2},
        {"key": "pear", "value": 3},
    ]
    assert screen(words, "mrun show jobs/job.py").split()[-2:] == ["pear", "3"]
    assert screen(words, "mrun show job fig --json") == '{"key":"fig","value":2}\n'
    top = screen(words, "mrun show job --top 2").splitlines()[2:]
    assert [(line.split()[0], line.count("█")) for line in top] == [("pear", 20), ("fig", 13)]


def test_a_key_leads_to_its_values_and_records(words):
    mapped = rows(words, "job", "pear", "--mapped")
    assert [row["input"] for row in mapped] == ["a.txt", "a.txt", "b.txt"]
    assert rows(words, "job", "pear", "--raw") == [
        {"input": "a.txt", "line": 1, "record": "pear apple"},
        {"input": "a.txt", "line": 3, "record": "pear"},
        {"input": "b.txt", "line": 1, "record": "fig pear fig"},
    ]
    assert rows(words, "job", "hidden", "--mapped") == [{"input": "a.txt", "value": 1}]


def test_an_unknown_key_suggests_a_near_one(words):
    assert "Did you mean apple?" in words.mrun("show", "job", "aple", status=1).stderr
    assert "no key kiwi" in words.mrun("show", "job", "kiwi", "--raw", status=1).stderr
    assert "need a KEY" in words.mrun("show", "job", "--raw", status=2).stderr


def test_stale_results_are_shown_with_a_warning(words):
    assert words.mrun("show", "job").stderr == ""
    (words.root / "fs_map/b.txt").unlink()
    done = words.mrun("show", "job", "fig")
    assert "out of date: b.txt removed" in done.stderr and '"value":2' in done.stdout
    assert "is gone" in words.mrun("show", "job", "fig", "--raw", status=1).stderr
    words.job("def map(")
    assert "may be out of date" in words.mrun("show", "job").stderr


def test_a_job_that_has_not_run_says_how_to_run_it(project):
    project.job(WORDS)
    assert "Run `mrun jobs/job.py`" in project.mrun("show", "job", status=1).stderr
    assert not (project.root / "fs").exists()


def test_keys_of_every_type_can_be_typed(project):
    keys = '[7, "7", "007", -2.5, None, (200, date(2015, 5, 17)), ("a,b", 1)]'
    run_with(project, f"[(key, at) for at, key in enumerate({keys})]")
    words = ["7", '"7"', "007", "-2.5", "null", "200,2015-05-17", '["a,b", 1]']
    assert [rows(project, "job", word)[0]["value"] for word in words] == list(range(7))


def test_a_value_that_is_null_is_not_left_blank(project):
    run_with(project, '{"a": float("nan")}')
    assert screen(project, "mrun show job a") == "null\n"
    assert screen(project, "mrun show job").split()[-2:] == ["a", "null"]
    assert screen(project, "mrun show job a --mapped").split()[-2:] == ["a", "null"]


def test_top_compares_a_field_of_dict_values(project):
    run_with(project, '{"a": {"x": 1, "size": 9}, "b": {"x": 2, "size": -3}}')
    assert rows(project, "job", "--top", 1, "--by", "x")[0]["key"] == "b"
    assert "--by: x, size" in project.mrun("show", "job", "--top", 1, status=2).stderr
    assert "mean size" in project.mrun("show", "job", "--top", 1, "--by", "sise", status=2).stderr


def test_a_large_table_is_cut_to_the_terminal_but_no_number_is(project):
    run_with(project, '{k: {f"field_{f}": 10**12 + k for f in range(12)} for k in range(3000)}')
    shown = screen(project, "mrun show job")
    assert max(map(len, shown.splitlines())) <= 80
    assert shown.count("1000000000099") == 5
    assert "No room for field_5" in shown and "2,900 more results" in shown
    assert rows(project, "job", "2999")[0]["key"] == 2999


def test_any_value_takes_one_row(project):
    values = r'["a b\n" * 999, list(range(999)), 10**99, "鍵" * 99, {n: n for n in range(9999)}]'
    run_with(project, f"[((at, *['key ' * 30] * 6), value) for at, value in enumerate({values})]")
    shown = screen(project, "mrun show job").splitlines()
    assert [line.split()[0] for line in shown[2:8]] == [*"01234", "No"]
    assert max(len(line) + line.count("鍵") for line in shown) <= 80
    assert "9,996 more" in " ".join(shown)


def test_users_text_is_never_an_escape_or_markup(project):
    text = "[red]x:smile:\x1b]0;title\x07\x9b"
    project.input(text, text)
    project.job("""
        from mr_cli import count
        FORMAT = "text"
        def map(name, text):
            print(text)
            count(text)
            return "key", {text: text}
    """)
    for command in (
        "job",
        "show job",
        "show job key",
        "show job key --raw",
        "status job",
        "try job",
    ):
        shown = drawn(project, f"mrun {command}", both=True)
        assert "[red]x:smile:" in shown
        assert not any(acting in shown for acting in ("\x1b]", "\x07", "\x9b")), shown


def test_a_later_job_leads_back_to_earlier_results(words):
    words.job(
        """
        AFTER = "job.py"
        def map(word, total):
            return total > 1, word
        def reduce(common, words):
            yield "common" if common else "rare", words
        """,
        "later",
    )
    words.run(job="later")
    assert rows(words, "later", "rare", "--mapped") == [
        {"input": "job", "key": "apple", "value": "apple"}
    ]
    assert rows(words, "later", "rare", "--raw")[0]["record"] == {"key": "apple", "value": 1}


def test_results_under_another_name_are_found_by_it(words):
    words.run("b.txt")
    done = words.mrun("show", "job.selected", "pear")
    assert (json.loads(done.stdout)["value"], done.stderr) == (1, "")
