"""Decoding only the fields that `map` reads shows under `-v`, and nowhere else."""

import pytest
from format_helpers import saved

JOB = """
INPUT, FORMAT, OUTPUT, MAX_BAD_RECORDS = "*", {format!r}, "jsonl", 5
def map(name, record):
    return record["key"], [record[k] for k in ("value",)]
def reduce(key, values): return values
"""
RECORD = '{"key":"a","value":"1","unread":"shown"}'
INPUTS = {
    "json": RECORD,
    "jsonl": RECORD + "\n",
    "csv": "Key,Value,unread\na,1,shown\n",
    "parquet": saved({"key": ["a"], "value": ["1"], "unread": ["shown"]}),
}


@pytest.mark.parametrize("format", INPUTS)
def test_records_are_shown_whole(project, format):
    project.job(JOB.format(format=format))
    project.input("f", INPUTS[format])
    told = project.mrun("job", "-v").stderr
    assert "job: only the fields that map reads are decoded: 'key', 'value'\n" in told
    assert project.results() == {"a": [["1"]]}
    assert "shown" in project.mrun("try", "job").stdout
    assert "shown" in project.mrun("show", "job", "a", "--raw").stdout


def test_bad_records_are_the_same_either_way(project):
    project.job(JOB.format(format="jsonl"))
    project.input("bytes", RECORD.encode() + b'\n{"key":"b","value":2,"unread":"\xff"}\n')
    project.input("missing", f'{RECORD}\n\n{{"key":"c"}}\n[]\n')
    assert project.run()["skipped"] == 3
    narrow = project.results()
    assert "missing:3" in project.mrun("status", "job").stdout
    project.edit("    return record[", "    len(record)\n    return record[")
    told = project.mrun("job", "-v").stderr
    assert "every field is decoded, since jobs/job.py:4 uses record other than to read" in told
    assert project.results() == narrow == {"a": [["1"], ["1"]]}
    assert project.run()["skipped"] == 3


def test_a_name_that_is_not_ascii(project):
    project.job('INPUT, FORMAT = "*", "json"\ndef map(name, record): return "a", record["größe"]')
    project.input("f", '{"größe":1,"":2}'.encode())
    project.run()
    assert project.results() == {"a": 1}


def test_map_is_given_no_other_field(project):
    project.job("""
        import gc
        INPUT, FORMAT = "*", "json"
        def map(name, record):
            (holder,) = (o for o in gc.get_referrers(record["key"]) if type(o) is dict)
            return "fields", list(holder)
    """)
    project.input("f", '{"key":[],"unread":1}')
    project.run()
    assert project.results() == {"fields": ["key"]}


def test_slow_records_that_differ_only_in_an_unread_field_keep_their_own_answers(project):
    project.job("""
        import os, time
        INPUT, FORMAT, OUTPUT = "*", "jsonl", "jsonl"
        def map(name, record):
            time.sleep(0.01)
            return record["prompt"], os.urandom(8).hex()
        def reduce(key, values): return values
    """)
    lines = [f'{{"id":{number},"prompt":"same"}}\n' for number in range(30)]
    project.input("f", "".join(lines[1:]))
    project.run()
    before = project.results()["same"]
    project.input("f", "".join(lines))
    project.run()
    assert project.results()["same"][1:] == before
    assert len(set(project.results()["same"])) == 30
