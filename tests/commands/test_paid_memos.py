"""Versions, `--keep-answers`, `--max-calls`, `--old-answers`, and what `status` says of them."""

import subprocess

import pytest
from harness import eventually

ASK = """
    from mr_cli import memo, param
    from till import paid
    FORMAT, OUTPUT, MAX_BAD_RECORDS = "lines", "jsonl", 100
    MODEL, PROMPT = param("model", "small"), "old"
    @memo(version=1)
    def ask(word):
        paid(word)
        return f"{MODEL} {PROMPT} {open('style.txt').read()} {word}"
    def map(name, line):
        try:
            return line, ask(line)
        except Exception:
            return line, "failed"
"""
FIRST = {word: f"small old plain {word}" for word in "abc"}


@pytest.fixture
def asked(project, calls):
    project.input("1", "a\nb\n"), project.input("2", "c\n"), project.write("style.txt", "plain")
    project.job(ASK), project.run("-j2")
    assert calls() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("change", "flags", "named"),
    [
        (lambda p: p.edit('"old"', '"new"'), [], "PROMPT in jobs/job.py"),
        (lambda p: None, ["--set", "model=large"], "MODEL in jobs/job.py"),
        (lambda p: p.write("style.txt", "ornate"), [], "style.txt"),
        (lambda p: p.edit("ask(", "query("), [], "jobs.job.ask"),
    ],
    ids=["prompt", "parameter", "file", "name"],
)
def test_a_change_stops_the_run_until_the_answers_are_accepted(
    project, asked, calls, change, flags, named
):
    change(project)
    (state,) = project.answers(*flags).values()
    assert (state["standing"], state["at_stake"], state["stops"]) == (0, 3, True)
    assert named in " ".join(state["causes"])
    message = project.fail(*flags, status=2)
    assert all(part in message for part in (named, "3 answers", "its version", "--keep-answers"))
    project.run("--keep-answers", *flags)
    assert project.results() == FIRST
    project.input("3", "d\n"), project.run("--full", "-j2", *flags)
    assert calls() == ["d"]
    project.edit("{word}", "{word}!")
    assert "4 answers" in project.fail(*flags, status=2)


def test_answers_follow_a_renamed_file(project, asked, calls):
    (project.root / "jobs/job.py").rename(project.root / "jobs/other.py")
    assert "seems to be jobs.job.ask under a new name" in project.fail(job="other", status=2)
    project.run("--keep-answers", job="other"), project.run("--full", job="other")
    assert calls() == [] and project.results("other") == FIRST
    project.edit('"old"', '"new"', "other")
    assert "PROMPT in jobs/other.py" in project.fail(job="other", status=2)


def test_a_new_version_asks_again_and_only_old_answers_are_cleaned(project, asked, calls):
    def clean():
        return project.mrun("clean", "job", "--old-answers").stderr

    project.edit('"old"', '"new"')
    assert "no old answers" in clean()  # They may yet be accepted.
    project.edit("version=1", "version=(2, MODEL)"), project.run()
    assert calls() == ["a", "b", "c"] and project.results()["a"] == "small new plain a"
    project.run("--set", "model=large"), project.run("--full")
    assert calls() == ["a", "b", "c"]
    assert "3 answers standing. 6 old" in project.mrun("status", "job").stdout
    assert "removed 6 old answers of jobs.job.ask" in clean()
    project.run("--full", "--max-calls=0")
    assert project.answers()["jobs.job.ask"]["old"] == 0


def test_old_answers_of_a_plain_memo_serve_until_they_are_cleaned(project, asked, calls):
    project.edit("(version=1)", ""), project.run()
    project.edit('"old"', '"new"')
    text = project.mrun("status", "job").stdout
    assert "0 answers standing, 3 at stake, since PROMPT in jobs/job.py changed. 3 old" in text
    project.run(), calls()
    project.edit('"new"', '"old"'), project.run("--max-calls=0")
    assert "removed 6 old answers" in project.mrun("clean", "job", "--old-answers").stderr
    project.run("--full", "--max-calls=0")
    project.edit('"old"', '"new"'), project.run()
    assert calls() == ["a", "b", "c"]


def test_a_chain_stops_and_accepts_as_one(project, asked, calls):
    project.job('AFTER = "job.py"\ndef map(key, value): return key, len(value)', "later")
    project.edit('"old"', '"new"')
    assert "PROMPT" in project.fail(job="later", status=2)
    project.run("--keep-answers", job="later"), project.run("--full", job="later")
    assert calls() == [] and project.results() == FIRST


def test_a_watch_accepts_only_the_code_that_it_began_with(project, asked, calls):
    project.edit('"old"', '"new"')
    with (log := project.root / "watch.log").open("w") as file:
        project.start("watch", "job", "--keep-answers", stdout=subprocess.DEVNULL, stderr=file)
    project.input("3", "d\n")
    eventually(lambda: "d" in project.results())
    project.edit('"new"', '"newer"')
    eventually(lambda: "4 answers from before PROMPT" in log.read_text())
    project.edit("version=1", "version=2")
    eventually(lambda: "newer" in project.results()["a"])
    assert calls() == ["a", "b", "c", "d", "d"]


@pytest.mark.parametrize("batch", [False, True])
def test_a_run_makes_no_more_calls_than_allowed_and_keeps_them(project, calls, batch):
    for number in range(4):
        project.input(f"{number}", " ".join(f"{number}{letter}" for letter in "abcde"))
    project.job(f"""
        from mr_cli import memo
        from till import paid
        FORMAT, OUTPUT, MAX_BAD_RECORDS = "text", "jsonl", 100
        @memo
        def one(word): return paid(word)
        @memo(batch=3)
        def many(words): return [paid(word) for word in words]
        def map(name, text):
            return name, many(text.split()) if {batch} else [one(word) for word in text.split()]
    """)
    made = []
    for most in (0, 7, 12):
        assert f"--max-calls allows {most} calls" in project.fail("-j2", f"--max-calls={most}")
        new = calls()
        assert len(new) == most
        made += new
    project.run("-j2", "--max-calls=1"), project.run("--full", "--max-calls=0")
    made += calls()
    assert len(made) == len(set(made)) == 20
