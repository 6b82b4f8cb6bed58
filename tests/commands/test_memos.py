"""`@memo` and `secret`, through the command. Each paid call adds a line to `calls.log`."""

import json
import shutil
import signal
import subprocess

import pytest
from harness import PYTHON, eventually

SHOUT = """
    import os, time
    from functools import cache
    from mr_cli import count, memo, param
    import tools
    from till import paid

    FORMAT, OUTPUT = "lines", "jsonl"
    END = param("end", "!")
    OTHER = open("other.txt").read()

    @cache
    def model():
        return tools.read("model.txt")

    def unused():
        return 1

    @memo
    def shout(word):
        paid(word)
        count("letters", len(word))
        text = tools.read(f"notes/{word}.txt") + "map the unused"[:0]
        return [tools.loud(word), model(), text, os.environ.get("TONE"), END, time.time() > 0]

    def map(name, line):
        model(), tools.read("lookup.txt")
        shout(line).clear()
        yield line, shout(word=line)

    def reduce(key, values):
        return values[0]
"""
TOOLS = """
    def read(path):
        with open(path) as file:
            return file.read()

    def loud(word):
        return word.upper()

    def spare():
        return 1
"""


@pytest.mark.long
def test_a_memo_follows_what_it_reaches_and_nothing_else(project, calls):
    for name in ("model", "other", "lookup", "notes/a", "notes/bb"):
        project.write(f"{name}.txt", "1")
    project.input("x", "a\nbb\na\n")
    project.job(SHOUT), project.job(TOOLS, "tools")
    project.mrun("try", "job")
    assert calls() == ["a", "bb"]
    report = project.run("-j1")
    assert project.results()["a"] == ["A", "1", "1", None, "!", True]
    assert report["counters"] == {"letters": 8}
    use = report["memos"]["jobs.job.shout"]
    assert (use["hits"], use["calls"]) == (6, 0) and use["bytes"] > 0
    assert project.run("-j1")["mapped"] == 0  # The clock in a memo is no dependency.
    assert json.loads(project.mrun("status", "job", "--json").stdout)["memos"] == report["memos"]

    project.edit("    model(), tools", "    print(1)  # Why?\n    model(), tools")
    project.edit("return 1", "return 2"), project.edit("return 1", "return 2", "tools")
    project.write("other.txt", "2"), project.write("lookup.txt", "2")
    assert project.run("-j1")["mapped"] == 1
    project.mrun("verify", "job", "-j1")
    assert calls() == []

    # Every answer came from disk, so only the memo can have told the job of these.
    project.write("notes/a.txt", "2")
    project.run("-j1")
    assert calls() == ["a"] and project.results()["a"][2] == "2"
    for change, flags in [
        (lambda: project.write("model.txt", "2"), []),
        (lambda: project.env.update(TONE="low"), []),
        (lambda: project.edit("upper", "title", "tools"), []),
        (lambda: None, ["--set", "end=?"]),
    ]:
        change()
        project.run("-j1", *flags)
        assert calls() == ["a", "bb"]
    assert project.results()["bb"] == ["Bb", "2", "1", "low", "?", True]

    project.write("model.txt", "1"), project.env.pop("TONE")
    project.edit("title", "upper", "tools")
    project.mrun("clean", "job")
    project.run("-j1")
    assert calls() == [] and project.results()["bb"][1] == "1"
    assert "removed the answers of jobs.job.shout" in project.mrun("clean", "job", "--memo").stderr
    project.run("-j1")
    assert calls() == ["a", "bb"]


def test_files_that_native_code_read_earlier_count_and_so_do_packages(project, calls, tmp_path):
    site = tmp_path / "site-packages"
    (site / "thing-1.0.dist-info").mkdir(parents=True)
    (site / "thing.py").write_text("")
    project.env["PYTHONPATH"] = str(site)
    project.write("models/m1.bin", "1"), project.write("tables/t1.bin", "1")
    project.input("x", "a\n")
    project.job("""
        import subprocess
        from functools import cache
        from mr_cli import memo
        from till import paid
        import thing
        FORMAT, OUTPUT = "lines", "jsonl"
        @cache
        def model():
            return subprocess.check_output(["cat", f"models/m{1}.bin"], text=True)
        @memo(batch=2)
        def embed(words):
            paid(words)
            return [word + model() + thing.__name__[:0] for word in words]
        def map(name, line):
            model(), subprocess.check_output(["cat", f"tables/t{1}.bin"])
            yield line, embed([line, "b", line, "c"])
        def reduce(key, values):
            return values[0]
    """)
    project.run("-j1")
    assert calls() == ["['a', 'b']", "['c']"]
    project.write("tables/t1.bin", "2"), project.edit("batch=2", "batch=3")
    project.run("-j1")
    assert calls() == []
    project.write("models/m1.bin", "2")
    project.run("-j1")
    assert calls() == ["['a', 'b', 'c']"] and project.results() == {"a": ["a2", "b2", "a2", "c2"]}
    (site / "thing-1.0.dist-info").rename(site / "thing-2.0.dist-info")
    project.run("-j1")
    assert len(calls()) == 1


ASK = """
    import asyncio, os, time
    from mr_cli import memo
    from till import paid
    @memo(version=1)
    async def ask(word):
        paid(word)
        await asyncio.sleep(0.02)
        while word == "slow" and os.environb.get(b"STUCK"):
            await asyncio.sleep(0.02)
        return word.upper()
    @memo(version=1)
    def plain(word):
        paid(f"plain {word}")
        time.sleep(0.02)
        return word.upper()
"""
ASKING = """
    from helper import ask
    FORMAT, OUTPUT, CONCURRENCY = "lines", "jsonl", 16
    async def map(name, line):
        yield line, await ask(line)
    def reduce(key, values):
        return values[0]
"""


def test_equal_calls_in_flight_make_one_and_a_dead_holder_frees_its_claim(project, calls):
    words = [f"w{number}" for number in range(6)]
    for number in range(3):
        project.input(f"{number}", "\n".join([*words, *words, "slow"][number:]))
    project.job(ASK, "helper"), project.job(ASKING), project.job(ASKING, "other")
    threaded = ASKING.replace("async ", "").replace("await ", "").replace("ask", "plain")
    project.job(threaded, "threads")
    stuck = project.start("job", "-j2", env=project.env | {"STUCK": "1"})
    log = project.root / "calls.log"
    eventually(lambda: log.exists() and "slow" in log.read_text())
    waiting = project.start("other", "-j2")
    eventually(lambda: project.answers()["jobs.helper.ask"]["standing"] == len(words))
    stuck.send_signal(signal.SIGKILL)
    assert waiting.wait(60) == 0
    assert calls() == ["slow", "slow", *words]
    project.run("-j2", job="threads")
    assert calls() == [f"plain {word}" for word in ["slow", *words]]

    project.edit("word.upper()", "word.lower()", "helper")
    assert "has 7 answers from before ask in jobs/helper.py changed" in project.fail(status=2)
    project.run("--full", "--keep-answers")
    assert calls() == [] and project.results()["slow"] == "SLOW"

    # Damage costs one answer, and a torn end none.
    (answers,) = project.root.glob("fs/memo/v2/jobs.helper.ask/*.sqlite")
    answers.write_bytes(answers.read_bytes().replace(b"\x02W3", b"\x02X3") + b"\xffmr2torn")
    project.run("--full")
    assert calls() == ["w3"]
    assert project.run("--full")["memos"]["jobs.helper.ask"]["calls"] == 0
    assert {path.stat().st_mode & 0o077 for path in (project.root / "fs").glob("memo/**/*")} == {0}

    shutil.copytree(project.root / "fs/memo/v2", project.root / "fs/memo/v3")
    assert "a format that this mrun cannot read" in project.fail("--full")
    project.mrun("clean", "job", "--memo", status=1)
    assert answers.exists() and calls() == []


def test_simulate_and_a_plain_import_keep_nothing(project, calls):
    project.job(ASK, "helper"), project.job(ASKING)
    script = (
        "import sys, mr_cli; print(mr_cli.simulate('jobs/job.py', {'x': ['a', 'a']}));"
        " sys.path.append('jobs'); from helper import plain; print(plain('b'), plain('b'))"
    )
    done = subprocess.run([PYTHON, "-c", script], cwd=project.root, capture_output=True, text=True)
    assert done.stdout == "{'a': 'A'}\nB B\n", done.stderr
    assert calls() == ["a", "plain b", "plain b"] and not (project.root / "fs/memo").exists()


def test_a_path_stands_for_its_name_and_content_and_faults_are_explained(project, calls):
    project.input("a", "one"), project.input("b", "one")
    project.job("""
        from mr_cli import memo, param
        from till import paid
        FORMAT, OUTPUT, MAX_BAD_RECORDS = "path", "jsonl", 5
        FAULT = param("fault", "")
        @memo
        def size(path, extra=None):
            paid(path.name)
            return len(path.read_text())
        @memo(batch=5)
        def short(items):
            return items[1:]
        @memo
        def endless(n):
            return endless(n) if n else lambda: 1
        def map(name, path):
            faults = {
                "object": lambda: size(path, object()), "short": lambda: short([1, 2]),
                "endless": lambda: endless(1), "answer": lambda: endless(0),
            }
            yield name, faults[FAULT]() if FAULT else size(path)
    """)
    project.run("-j1")
    project.input("a", "three")
    assert project.run("-j1")["mapped"] == 1
    assert calls() == ["a", "a", "b"] and project.results() == {"a": 5, "b": 3}
    for fault, message in {
        "object": "cannot compare a value of type object in its argument extra",
        "short": "got 2 items, but returned 1 answers",
        "endless": "calls itself with the same arguments",
        "answer": "an answer of the memo jobs.job.endless cannot be kept",
    }.items():
        assert message in project.fail("-j1", "--set", f"fault={fault}")


def test_a_secret_is_no_dependency_and_is_never_stored_or_shown(project, calls):
    project.input("x", "a\nbad\n")
    project.job("""
        import base64, os, subprocess
        from mr_cli import memo, param, secret
        from till import paid
        FORMAT, OUTPUT, MAX_BAD_RECORDS = "lines", "jsonl", param("bad", 1)
        LEAK = param("leak", False)
        print("early", os.environ.get("API_KEY"))
        KEY = secret("API_KEY")
        HEADERS = {"a": f"Bearer {KEY}", "b": "Basic " + base64.b64encode(KEY.encode()).decode()}
        @memo
        def ask(word, key):
            paid(word)
            return word, HEADERS["a"]
        def map(name, line):
            subprocess.run("echo child $API_KEY", shell=True)
            if line == "bad":
                raise ValueError("x" * 280 + f" {KEY}")
            word, header = ask(line, KEY)
            yield word, header if LEAK else header == f"Bearer {KEY}"
    """)
    assert "the secret API_KEY is not set" in project.fail(status=2)
    project.env["API_KEY"] = "s3cr3t-one/first"
    shown = [project.mrun("job", "--json", "-j1")]
    assert "early [secret API_KEY]" in shown[0].stderr and "child [secret" in shown[0].stderr
    project.env["API_KEY"] = "s3cr3t-two/second"
    assert project.run()["mapped"] == 0
    project.run("--full", "-j1")
    assert calls() == ["a"] and project.results() == {"a": True}
    shown.append(project.mrun("job", "-j1", "--set", "bad=0", status=1))
    shown.append(project.mrun("job", "-j1", "--set", "leak=true", status=1))
    assert "holds the secret API_KEY" in shown[-1].stderr
    project.edit("subprocess.run(", "print(KEY, ")  # Under `try`, a child has the terminal.
    project.edit(", shell=True", "")
    shown.append(project.mrun("try", "job", "--set", "leak=true", status=1))
    shown.append(project.mrun("status", "job", "--json"))
    assert not any("s3cr3t" in done.stdout + done.stderr for done in shown)
    stored = [path for path in (project.root / "fs").rglob("*") if path.is_file()]
    assert [path for path in stored if b"s3cr3t" in path.read_bytes()] == []


def test_a_failure_lets_the_calls_of_other_workers_end(project, calls):
    project.input("x", "")
    project.job("""
        import os
        from mr_cli import memo
        from till import paid
        OUTPUT, DEPENDS = "jsonl", "!failed"
        @memo(version=1)
        def ask():
            paid("slow")
            os.system("until test -e failed; do sleep 0.02; done; sleep 0.7")
        def map(name, data):
            return [(key, 1) for key in range(100)]
        def reduce(key, values):
            if os.system("ln -s $PPID first 2> /dev/null; test $(readlink first) = $PPID"):
                os.system("until test -s calls.log; do sleep 0.02; done; touch failed")
                raise ValueError  # Only the second worker to come gets here.
            return ask()
    """)
    assert "ValueError" in project.fail("-j2")
    project.edit("if os.system(", "if False and os.system(")
    project.run("-j1")
    assert calls() == ["slow"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_memo_works_in_the_job_s_own_processes(project, calls, method):
    project.input("x", ""), project.write("model.txt", "1")
    project.job(f"""
        from multiprocessing import get_context
        from mr_cli import memo
        from till import paid
        @memo
        def ask(word):
            paid(word)
            return word + open("model" + ".txt").read()
        def map(name, data):
            with get_context({method!r}).Pool(2) as pool:
                return name, pool.map(ask, "aab")
    """)
    project.run("-j1"), project.run("-j1", "--full")
    assert calls() == ["a", "b"]
    project.write("model.txt", "2")
    project.run("-j1")
    assert project.results() == {"x": ["a2", "a2", "b2"]}


def test_a_memos_own_thread_pool_counts_and_reads_for_it(project):
    project.job("""
        from concurrent.futures import ThreadPoolExecutor
        from mr_cli import count, memo
        @memo
        def inner(data):
            count("parts")
            return open("model").read()
        @memo
        def outer(data):
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(inner, data).result()
        def map(name, data):
            return name, outer(data)
    """)
    project.input("a", "1")
    project.write("model", "old")
    project.run()
    assert project.run("--full")["counters"] == {"parts": 1}
    project.write("model", "new")
    project.run()
    assert project.results() == {"a": "new"}


def test_a_secret_in_bytes_or_in_a_path_is_neither_a_key_nor_stored(project):
    project.input("a", "")
    project.job("""
        import os
        from mr_cli import memo, secret
        @memo
        def ask(key):
            return os.path.exists(f"service/{key.decode()}")
        def map(name, data):
            return name, ask(secret("KEY").encode())
    """)
    for key, calls in (("first-long-key", 1), ("second-long-key", 0)):
        project.env["KEY"] = key
        assert project.run("--full")["memos"]["jobs.job.ask"]["calls"] == calls
        stored = (path for path in (project.root / "fs").rglob("*") if path.is_file())
        assert not any(key.encode() in path.read_bytes() for path in stored)
