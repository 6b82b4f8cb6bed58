"""`OUTPUT = "sqlite"`: a file that mrun shares with its readers and with the user's additions."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import database_rows, eventually
from in_process import publish

from mr_cli import MrunError
from mr_cli.outputs.tabular import ResultTable

SQUARES = "{n: n * n for n in range(60)}"


@pytest.fixture
def path(project):
    return project.root / "fs/result/job.sqlite"


def sql(path, *statements):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


def names(path):
    return {name for (name,) in sql(path, "SELECT name FROM sqlite_master WHERE sql NOT NULL")}


def test_values_and_names_are_stored_as_they_are(project, path):
    odd = 'x"); DROP TABLE job; --{0}?'
    cells = (
        "Decimal('1.10'), Decimal(1) / 3, 2**64, '007', b'\\0', True, date(2024, 1, 2), (1, 'a')"
    )
    pairs = f"[(n or None, {{{odd!r}: v, 'rowid': 1}}) for n, v in enumerate([{cells}])]"
    for more in ("", " + [(9, {'rowid': 2})]"):
        publish(project, pairs + more, "sqlite")
    stored = [1.1, "0." + "3" * 28, str(2**64), "007", b"\0", 1, "2024-01-02", '[1,"a"]']
    rows = [(n or None, value, 1) for n, value in enumerate(stored)]
    assert sql(path, "SELECT * FROM job ORDER BY key") == [*rows, (9, None, 2)]
    columns = sql(path, "SELECT name, type, pk FROM pragma_table_info('job')")
    assert columns == [("key", "INT", 1), (odd, "", 0), ("rowid", "INTEGER", 0)]


def test_an_update_writes_only_changed_rows_and_reads_only_their_pages(project, path, monkeypatch):
    publish(project, SQUARES, "sqlite")
    sql(path, "CREATE TABLE log (what, key)")
    for what, row in (("INSERT", "new"), ("UPDATE", "new"), ("DELETE", "old")):
        body = f"BEGIN INSERT INTO log VALUES ('{what}', {row}.key); END"
        sql(path, f"CREATE TRIGGER on_{what} AFTER {what} ON job {body}")
    publish(project, f"{SQUARES} | {{3: 0, 5: None, 99: 1}}", "sqlite")
    assert sorted(sql(path, "SELECT * FROM log")) == [("DELETE", 5), ("INSERT", 99), ("UPDATE", 3)]

    read, encoded = [], ResultTable.encoded
    monkeypatch.setattr(ResultTable, "encoded", lambda *given: read.append(1) or encoded(*given))
    publish(project, f"{SQUARES} | {{3: 1, 5: None, 99: 1}}", "sqlite")
    assert len(read) == 2 and sql(path, "SELECT * FROM log")[3:] == [("UPDATE", 3)]


def test_a_busy_reader_sees_the_old_results_and_holds_nothing_up(project, path):
    publish(project, "{1: 1}", "sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT * FROM job").fetchall() == [(1, 1)]
        project.input("pairs", "{1: 2}")
        project.run()
        assert reader.execute("SELECT * FROM job").fetchall() == [(1, 1)]
        assert sql(path, "SELECT * FROM job") == [(1, 2)]
        # This edit lies only in the write-ahead log, since the reader keeps that open.
        sql(path, "UPDATE job SET value = 7")
        project.run()
        reader.execute("COMMIT")
        assert reader.execute("SELECT * FROM job").fetchall() == [(1, 2)]


@pytest.mark.parametrize(("journal", "begin"), [("WAL", "BEGIN IMMEDIATE"), ("DELETE", "BEGIN")])
def test_the_next_run_catches_up_after_a_lock_that_lasted(
    project, path, monkeypatch, journal, begin
):
    monkeypatch.setattr("mr_cli.outputs.database._BUSY_SECONDS", 0)
    publish(project, SQUARES, "sqlite")
    sql(path, f"PRAGMA journal_mode = {journal}")
    publish(project, SQUARES, "sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(begin)
        other.execute("SELECT * FROM job").fetchall()
        with pytest.raises(MrunError, match=r"job\.sqlite: database is locked"):
            publish(project, f"{SQUARES} | {{1: 7}}", "sqlite")
    publish(project, f"{SQUARES} | {{1: 7, 50: 8}}", "sqlite")
    assert sql(path, "SELECT value FROM job WHERE key IN (1, 50)") == [(7,), (8,)]


def test_a_run_that_is_killed_in_its_transaction_changes_no_row(project, path):
    publish(project, SQUARES, "sqlite")
    # The trigger holds the run after it has written more than SQLite keeps in memory.
    endless = "WITH RECURSIVE n(x) AS (VALUES (1) UNION ALL SELECT x FROM n) SELECT max(x) FROM n"
    sql(path, f"CREATE TRIGGER hold AFTER UPDATE ON job WHEN new.key = 50 BEGIN {endless}; END")
    sql(path, "CREATE TABLE ballast (x)")
    fill = "INSERT INTO ballast VALUES (zeroblob(1000000))"
    sql(path, f"CREATE TRIGGER fill AFTER UPDATE ON job WHEN new.key < 9 BEGIN {fill}; END")
    before, log = database_rows(path), path.with_suffix(".sqlite-wal")
    project.input("pairs", "{n: -1 for n in range(60)}")
    run = project.start("job", "-q")
    eventually(lambda: log.exists() and log.stat().st_size)
    assert database_rows(path) == before
    run.kill()
    run.wait()
    assert database_rows(path) == before
    sql(path, "DROP TRIGGER hold")
    project.run()
    assert sql(path, "SELECT count(*), max(value) FROM job") == [(60, -1)]


@pytest.mark.parametrize(
    "edit",
    [
        ["UPDATE job SET value = 0 WHERE key = 40"],
        ["DELETE FROM job WHERE key = 40", "INSERT INTO job VALUES (-1, 1)"],
        ["DROP TABLE job"],
        ["DROP TABLE job", "CREATE TABLE job (x)"],
        ["ALTER TABLE job DROP COLUMN value"],
        ["ALTER TABLE job RENAME COLUMN value TO other"],
    ],
)
def test_an_edited_table_is_restored(project, path, edit):
    publish(project, SQUARES, "sqlite")
    sql(path, *edit)
    publish(project, f"{SQUARES} | {{1: 7}}", "sqlite")
    assert sql(path, "SELECT * FROM job") == [(n, 7 if n == 1 else n * n) for n in range(60)]


def test_a_users_additions_survive_new_columns_a_lost_store_and_clean(project, path):
    publish(project, "{'a': {'n': 1, 'old': 2}}", "sqlite")
    mine = ["INDEX by_n ON job (n, old)", "VIEW big AS SELECT n FROM job", "TABLE notes (text)"]
    sql(path, *(f"CREATE {what}" for what in mine), "INSERT INTO notes VALUES ('mine')")
    publish(project, "{'a': {'n': 1.5, 'new': 'x'}}", "sqlite")
    assert sql(path, "SELECT * FROM job") == [("a", 1.5, "x", None)]
    shutil.rmtree(project.root / "fs/reduce")
    project.run()
    assert json.loads(project.mrun("status", "job", "--json").stdout)["current"]
    sql(path, "CREATE INDEX by_new ON job (new)")
    project.mrun("verify", "job")
    sql(path, "UPDATE job SET n = 2")
    assert "1 result file to restore" in project.mrun("status", "job").stdout
    assert "job.sqlite" in project.mrun("verify", "job", status=1).stderr
    project.mrun("clean", "job")
    assert names(path) == {"job", "by_n", "by_new", "big", "notes"}
    assert database_rows(path) == {"job": [], "notes": ["('mine',)"]}
    publish(project, "{'b': {'n': 3}}", "sqlite")
    assert sql(path, "SELECT * FROM big") == [(3,)] and "by_n" in names(path)


def test_clean_removes_a_database_that_holds_nothing_else(project, path):
    publish(project, "{1: 1}", "sqlite")
    project.mrun("clean", "job")
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("kind", ["database", "text", "link"])
def test_a_file_that_mrun_did_not_make_is_refused(project, path, kind):
    publish(project, "{1: 1}", "sqlite")
    path.unlink()
    if kind == "link":
        path.symlink_to(project.write("elsewhere", ""))
    else:
        sql(path, "CREATE TABLE job (x)") if kind == "database" else path.write_text("mine" * 99)
    before = path.read_bytes()
    with pytest.raises(MrunError, match="not a database that mrun made"):
        publish(project, "{1: 2}", "sqlite")
    publish(project, "{1: 2}", "none")
    assert path.read_bytes() == before


def test_a_users_table_is_not_taken_over(project, path):
    publish(project, "{('a', 1): 1}", "sqlite", "KEY_COLUMNS = {'a': 'k'}")
    sql(path, "ALTER TABLE a RENAME TO b")
    with pytest.raises(MrunError, match=r"b in .* is not mrun's"):
        publish(project, "{('b', 1): 2}", "sqlite", "KEY_COLUMNS = {'b': 'k'}")
    assert database_rows(path) == {"b": ["(1, 1)"]}


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("keys", ["date(2024, 1, 2), '2024-01-02'", "(99, None), (99,)"])
def test_two_keys_that_sqlite_stores_alike_change_nothing(project, keys, first):
    if not first:
        publish(project, f"{SQUARES} | {{[{keys}][0]: 1}}", "sqlite")
    before = project.published()
    with pytest.raises(MrunError, match=r"the keys .* and .* SQLite stores them alike"):
        publish(project, f"{SQUARES} | dict.fromkeys([{keys}], 1)", "sqlite")
    assert project.published() == before


WATCHED = """
    CREATE TABLE log (what, key);
    CREATE VIRTUAL TABLE words USING fts5(text, content='job');
    INSERT INTO words (words) VALUES ('rebuild');
    CREATE TRIGGER i AFTER INSERT ON job BEGIN INSERT INTO log VALUES ('+', new.key); {new}; END;
    CREATE TRIGGER d AFTER DELETE ON job BEGIN INSERT INTO log VALUES ('-', old.key); {old}; END;
    CREATE TRIGGER u AFTER UPDATE ON job BEGIN INSERT INTO log VALUES ('~', new.key);
        {old}; {new}; END;
""".format(
    new="INSERT INTO words (rowid, text) VALUES (new.rowid, new.text)",
    old="INSERT INTO words (words, rowid, text) VALUES ('delete', old.rowid, old.text)",
)


@pytest.mark.parametrize(
    ("before", "after", "fired"),
    [
        ({"b": 1, "c": 2, "d": 3}, {"a": 0.5, "c": 2, "d": 4}, ["+a", "-b", "~d"]),
        ({"1": 1, 7: 2}, {1: 1, 7: 2}, ["+1", "-1"]),
        ({5: 1, 7: 2}, {"a": 1, 7: 2}, ["+a", "-5"]),
        ({"1": 1, "01": 2}, {1: 1}, ["+1", "-01", "-1"]),
        ({"a": 1}, {"a": 1, "b": "text"}, ["+b"]),
    ],
)
def test_a_change_of_type_fires_triggers_for_changed_rows_only(project, path, before, after, fired):
    def pairs(numbers):
        return repr({key: {"n": n, "text": f"word{key}"} for key, n in numbers.items()})

    publish(project, pairs(before), "sqlite")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(WATCHED)
    publish(project, pairs(after), "sqlite")
    assert sql(path, "SELECT what || key FROM log ORDER BY 1") == [(one,) for one in fired]
    assert dict(sql(path, "SELECT key, n FROM job")) == after
    sql(path, "INSERT INTO words (words, rank) VALUES ('integrity-check', 1)")
    project.mrun("verify", "job")


@pytest.mark.parametrize("more", ["", ", 3: 0.5"])
def test_a_unique_index_holds_for_the_results_and_not_for_each_step(project, path, more):
    publish(project, "{1: 10, 2: 20}", "sqlite")
    sql(path, "CREATE UNIQUE INDEX once ON job (value)")
    publish(project, f"{{1: 20, 2: 10{more}}}", "sqlite")
    before = database_rows(path)
    assert before["job"][:2] == ["(1, 20)", "(2, 10)"] and "once" in names(path)
    with pytest.raises(MrunError, match=r"your once does not fit .*UNIQUE.* Drop it"):
        publish(project, "{1: 5, 2: 5}", "sqlite")
    assert database_rows(path) == before and "once" in names(path)


@pytest.mark.parametrize(
    "use",
    [
        "INDEX mine ON job (lower(name))",
        "INDEX mine ON job (key) WHERE name > ''",
        "TRIGGER mine AFTER UPDATE ON job BEGIN SELECT new.NAME; END",
        'VIEW mine AS SELECT "name" FROM job',
    ],
)
def test_a_column_stays_while_the_users_sql_names_it(project, path, use):
    publish(project, "{1: {'name': 'x', 'nam': 0}}", "sqlite")
    sql(path, f"CREATE {use}")
    for other in (1, 2):
        publish(project, f"{{1: {{'other': {other}}}}}", "sqlite")
        assert sql(path, "SELECT * FROM job") == [(1, other, None)] and "mine" in names(path)


def test_a_users_columns_keep_their_values(project, path):
    publish(project, "{'a': {'n': 1}, 'b': {'n': 2}}", "sqlite")
    added = ['"note" TEXT', "tag DEFAULT 'x,(' CHECK (tag IN ('x,(', 'y'))", "twice AS (2 * n)"]
    sql(path, *(f"ALTER TABLE job ADD COLUMN {one}" for one in added), "UPDATE job SET note = key")
    for n in (3, 3.5):
        publish(project, f"{{'a': {{'n': {n}}}, 'c': {{'n': 4}}}}", "sqlite")
        rows = [("a", n, "a", "x,(", 2 * n), ("c", 4, None, "x,(", 8)]
        assert sql(path, "SELECT * FROM job ORDER BY key") == rows
        project.mrun("verify", "job")
    with pytest.raises(MrunError, match="your column note in job is in a result's way"):
        publish(project, "{'a': {'Note': 1}}", "sqlite")
    with pytest.raises(MrunError, match="your column note would be lost"):
        publish(project, "{('a', 1): {'n': 1}}", "sqlite")
    assert "your column note would be lost" in project.mrun("clean", "job", status=1).stderr
    assert sql(path, "SELECT * FROM job ORDER BY key") == rows


def test_a_column_is_kept_if_an_editor_made_the_table_anew_for_it(project, path):
    publish(project, "{'a': 1}", "sqlite")
    remade = "CREATE TABLE job (key TEXT, value INTEGER, note TEXT, PRIMARY KEY (key))"
    sql(path, "DROP TABLE job", remade, "INSERT INTO job VALUES ('a', 1, 'mine')")
    publish(project, "{'a': 2}", "sqlite")
    assert sql(path, "SELECT * FROM job") == [("a", 2, "mine")]


@pytest.mark.parametrize(
    ("pairs", "more", "message"),
    [
        ("{1: {'Name': 1}, 2: {'name': 2}}", "", "'Name' and 'name' differ only in letter case"),
        ("{1: {'KEY': 1}}", "", "'key' and 'KEY' differ only in letter case"),
        ("{('a',): 1, ('A',): 2}", "KEY_COLUMNS = {'a': [], 'A': []}", "differ only in case"),
        ("{('SQLite_a',): 1}", "KEY_COLUMNS = {'SQLite_a': []}", "Give another with --name"),
    ],
)
def test_names_that_sqlite_cannot_take_are_explained(project, path, pairs, more, message):
    with pytest.raises(MrunError, match=message):
        publish(project, pairs, "sqlite", more)
    assert not path.exists()
