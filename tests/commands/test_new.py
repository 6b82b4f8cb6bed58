"""`mrun new`: two commands from a folder of files to a result."""

import ast
import csv
import gzip
import io
import json
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from datetime import date

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

SALES = "shop,amount\nx,1.50\ny,2.25\nx,3.00\n"


class Started:
    """A job that `mrun new` wrote, after its first run."""

    def __init__(self, project, *path, name="job"):
        self.told = project.mrun("new", name, *path).stderr
        self.source = (project.root / f"jobs/{name}.py").read_text()
        self.report = project.run(job=name)
        with open(project.root / f"fs/result/{name}.csv", newline="") as file:
            self.results = {key: values for key, *values in list(csv.reader(file))[1:]}
        assignments = (n for n in ast.parse(self.source).body if isinstance(n, ast.Assign))
        self._settings = {node.targets[0].id: node.value for node in assignments}

    def __getitem__(self, setting):
        return ast.literal_eval(self._settings[setting])

    @property
    def types(self):
        columns = self._settings["COLUMNS"]
        return {k.value: ast.unparse(v) for k, v in zip(columns.keys, columns.values)}


def check_style(project):
    for command in (["check", "--extend-select", "I,UP"], ["format", "--diff"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", "jobs"]
        subprocess.run(ruff, cwd=project.root, check=True)


def test_a_folder_becomes_a_project(project):
    (project.root / "fs_map").rmdir()
    project.write("my data/a.csv", SALES)
    assert "mrun new job PATH" in project.mrun("new", "job", status=2).stderr
    job = Started(project, "my data")
    assert job.told.endswith("Next:\n  mrun jobs/job.py\n  mrun show job\n")
    assert job.results == {"x": ["2", "4.50"], "y": ["1", "2.25"]}
    assert (project.root / "mrun.toml").read_text() == '[job.job]\ninput = "my data"\n'
    check_style(project)


def test_the_project_may_be_the_folder_of_the_files(project):
    (project.root / "fs_map").rmdir()
    project.write("alpha", "one two\n")
    project.write("beta", "two\n")
    assert Started(project, ".").results == {"one": ["1"], "two": ["2"]}
    project.write("gamma", "three\n")
    assert project.run()["inputs"] == 3


def test_nothing_is_overwritten(project):
    project.write("data/a.csv", SALES)
    mine = '# Mine.\nworkers = 1\n[job.taken]\ninput = "other"\n[job.job.set]\ntop = 3 # Kept.'
    config = project.write("mrun.toml", mine)
    assert "[job.taken]" in project.mrun("new", "taken", "data", status=2).stderr
    assert config.read_text() == mine and not (project.root / "jobs").exists()
    source = Started(project, "data").source
    assert config.read_text().startswith(mine)
    assert "exists already" in project.mrun("new", "job", "data", status=2).stderr
    assert (project.root / "jobs/job.py").read_text() == source


@pytest.mark.parametrize("name", ["decimal", "show", "2026 sales.v2"])
def test_a_name_need_not_be_a_free_module_name(project, name):
    project.write("data/a.csv", SALES)
    assert Started(project, "data", name=name).report["results"] == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["data/"], "cannot name a job"),
        (["msgspec"], "would hide the package"),
        (["job"], "there are no files in fs_map"),
        (["job", "absent"], "there is no folder or file"),
    ],
)
def test_a_refusal_writes_nothing(project, arguments, words):
    assert words in project.mrun("new", *arguments, status=2).stderr
    assert [path.name for path in project.root.iterdir()] == ["fs_map"]


def test_a_type_is_stated_only_if_it_reads_every_cell(project):
    columns = {
        "whole": ("1", "-20", "int"),
        "code": ("12", "007", "str"),
        "phone": ("+4930123", "+4930124", "str"),
        "price": ("1.234,50", "3", "Decimal"),
        "doubtful": ("1.234", "2", "str"),
        "gaps": ("NA", "4", "int | None"),
        "late": ("1", "soon", "str"),
        "day": ("31/01/2026", "01/02/2026", "date"),
        "either": ("03/04/2026", "05/06/2026", "str"),
        "version": ("1.2.10", "1.3.11", "str"),
        "when": ("2026-01-31", "2026-01-31 10:00", "datetime"),
        "paid": ("yes", "no", "bool"),
    }
    first, last, types = zip(*columns.values())
    project.input("a.csv", "\n".join(map(";".join, [columns, *[first] * 2000, last])))
    job = Started(project)
    assert job.types == dict(zip(columns, types))
    assert job["DIALECT"] == {"separator": ";", "decimal": ",", "day_first": True}
    check_style(project)


def test_rows_that_were_not_read_may_hold_anything(project):
    rows = f"x,1,{'.' * 20_000}\n" * 2000
    project.input("a.csv.gz", gzip.compress(f"shop,n,note\n{rows}y,unknown,\n".encode(), 1))
    job = Started(project)
    assert job.types["n"] == "str" and "# So far: int" in job.source
    assert job.report["ok"] and not job.report["skipped"]
    check_style(project)


def test_a_mixed_folder_gives_its_main_table(project):
    project.input("shop/2025/sales-1.csv.gz", gzip.compress(SALES.encode()))
    project.input("shop/sales-2.CSV", "Amount,Shop,tip\n1.00,y,2\n")
    project.input("shop/staff.csv", "name,role\n")
    project.input("shop/notes.md", "Notes")
    project.input("other.csv", SALES)
    with zipfile.ZipFile(project.root / "fs_map/shop/old.zip", "w") as archive:
        archive.writestr("a/sales.csv", SALES)
        archive.writestr("README", "Old sales")
    job = Started(project, "fs_map/shop")
    assert job.results == {"x": ["4", "9.00"], "y": ["3", "5.50"]}
    assert job.types["tip"] == "int | None"
    assert "leaves out 3 files" in job.told and not (project.root / "mrun.toml").exists()
    assert Started(project, "fs_map/shop/*.md", name="notes").results == {"notes": ["1"]}


def test_rotated_logs_are_one_kind(project):
    for name in ("app.log", "app.log.1", "app.log-20260131"):
        project.input(name, "2026-01-31 10:00:00,123 up\n2026-01-31 10:00:01,456 down\n")
    project.input("app.log.2.gz", gzip.compress(b"up\n"))
    job = Started(project)
    assert (job["INPUT"], job["FORMAT"], job.results["up"]) == ("*.log*", "lines", ["4"])


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for sheet in (book.active, book.create_sheet("June")):
        for row in (["shop", "day", "amount"], ["x", date(2026, 1, 31), 1.5], ["y", None, 2]):
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet():
    file = io.BytesIO()
    table = pyarrow.table({"shop": ["x", "y", "x"], "amount": [1.5, None, 1.5]})
    pyarrow.parquet.write_table(table, file)
    return file.getvalue()


def tarred(name, text):
    file, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(text)
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO(text.encode()))
    return file.getvalue()


ROWS = [{"shop": "x", "amount": 1}, {"shop": "y"}, {"shop": "x", "amount": 2.0}]
LINES = "\n".join(map(json.dumps, ROWS)) + "\n"
KINDS = {
    "a.xlsx": (workbook(), "xlsx", ["2", "3.0"]),
    "part-0": (parquet(), "parquet", ["2", "3.0"]),
    "list.json": (json.dumps(ROWS), "json", ["2", "3.0"]),
    "lines.json": (LINES, "jsonl", ["2", "3.0"]),
    "a.tar.gz": (tarred("events.log", LINES), "jsonl", ["2", "3.0"]),
    "export.txt": (SALES.replace(",", "\t").encode("utf-16"), "csv", ["2", "4.50"]),
    "prose.txt": ("Well then, x\nNo, x\0\nYes, y\n", "lines", ["2"]),
}


@pytest.mark.parametrize("name", KINDS)
def test_the_format_goes_by_content_too(project, name):
    content, format, expected = KINDS[name]
    project.input(name, content)
    job = Started(project)
    assert (job["FORMAT"], job.results["x"]) == (format, expected)


def test_other_files_are_given_by_path(project):
    project.input("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    project.input("b.tar.gz", tarred("b.png", "\0" * 16))
    job = Started(project)
    assert job.results[".png"] == ["1", "16"] and job["INPUT"] == ["*.png", "*.tar*"]


def test_what_a_run_would_ask_for_is_stated_as_a_guess(project):
    project.input("old.csv", "2026-01-30,Café,1.5\n2026-01-31,Thé,2.5\n".encode("cp1252"))
    project.input("new.csv", "2026-02-01,Café,1.5\n2026-02-02,Thé,2.5\nEnd of report\n")
    job = Started(project)
    assert job["ENCODING"] == {"old.csv": "cp1252"}
    assert job.results == {"Café": ["2", "3.0"], "Thé": ["2", "5.0"]}
    assert "guessed" in job.told and "new.csv:3" in job.told and job.report["skipped"] == 1


def test_a_row_of_totals_is_pointed_out(project):
    project.input("a.csv", "day,n\n2026-01-30,1\n2026-01-31,2\nTotal,3\n")
    assert "'day' stays text. Holds dates, but also 'Total'." in Started(project).told


def test_no_job_is_written_for_files_that_cannot_be_read(project):
    project.input("a.json", "{,}")
    assert "a.json: invalid JSON" in project.mrun("new", "job", status=1).stderr
    assert not (project.root / "jobs").exists()


def test_a_stray_byte_does_not_change_the_encoding(project):
    project.input("a.txt", "été\nété\n".encode() + b"\xff\n")
    job = Started(project)
    assert job.results == {"été": ["2"]} and job["MAX_BAD_RECORDS"] == 1


def test_names_stay_text(project):
    odd = "a\"'''\\\n\x1b[31m{x}[*]\u202e"
    table = io.StringIO()
    offer = 'DIALECT = {"skip": print("ran")}'
    csv.writer(table).writerows([[odd, "n"], ["x", 1], ["y", 2], [offer]])
    path = project.write(f"{odd}/!{odd}.csv", table.getvalue())
    project.write(f"{odd}/{odd}.csv", SALES)
    job = Started(project, path)
    assert job.results == {"x": ["1", "1"], "y": ["1", "2"]}
    assert list(job.types) == [odd, "n"] and job["DIALECT"] == {"separator": ","}
    config = (project.root / "mrun.toml").read_text()
    assert tomllib.loads(config) == {"job": {"job": {"input": odd}}}
    assert (job.told + job.source + config).replace("\n", "").isprintable()
    check_style(project)


def test_every_public_data_set_gives_results(project, data):
    folders = sorted(path for path in data.iterdir() if path.is_dir())
    jobs = {path.name: Started(project, path, name=path.name) for path in folders}
    for name, job in jobs.items():
        assert job.results and not job.report["skipped"], name
    with open(data / "retail-grocery/sales.csv", newline="") as file:
        rows = sum(row["department"] == "GROCERY" for row in csv.DictReader(file))
    assert jobs["retail-grocery"].results["GROCERY"][0] == str(rows)
    check_style(project)
