"""Which files are inputs, and files that are packed."""

import gzip
import io
import json
import tarfile
import zipfile
import zlib

import pytest
from daemon import SUMS, Daemon
from format_helpers import PACKERS, read, reading, records, refusal, zipped, zstd

from mr_cli.base.errors import UnreadableError
from mr_cli.formats import Reading, archives
from mr_cli.formats.splitting import inputs_in
from mr_cli.formats.unpacked import UnpackedFile
from mr_cli.inputs.patterns import Matcher


def tarred(members):
    """A member whose content is text is a link."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.SYMTYPE, data, b""
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


def failure(data, name="a", format="lines"):
    content = UnpackedFile(name, io.BytesIO(data), len(data))
    with pytest.raises(UnreadableError) as caught:
        for _, splits in inputs_in(content, Reading(format), 1 << 20, (), bool):
            list(splits)
    return str(caught.value)


def test_litter_and_exclusions():
    kept = [
        "_data/_a.csv",
        "_metadata/a",
        "_started_jobs.csv",
        "_SUCCESS.csv",
        "b/a_old.csv",
        "~$k.json",
    ]
    litter = ["_SUCCESS", "b/_temporary/0/a", "_committed_71", "_started_71", "_metadata"]
    litter += ["b/thumbs.DB", "Desktop.ini", "~$a.xlsx", "__MACOSX/a.csv"]
    left_out = ["a_old.CSV", "drafts/b/a.csv", "b/c/a.bak"]
    matcher = Matcher.of_input(["!*_old.csv", "!drafts", "!**/*.bak"])
    assert matcher.select([*kept, *litter, *left_out]) == kept
    named = Matcher.of_input(["_SUCCESS", "~$*", "*/_temporary/**"])
    assert named.select(litter) == ["_SUCCESS", "b/_temporary/0/a", "~$a.xlsx"]


def test_a_watch_leaves_out_and_opens_archives(project):
    project.job(SUMS + '    INPUT = ["a/**", "*.zip/*.json", "!**/old*"]')
    project.input("a/1.json", "1")
    daemon = Daemon(project, "watch", "jobs/job.py", "--json", "-j", "1")
    daemon.gives({"a": 1})
    project.input("a/b/old.json", "10")
    project.input("b.zip", zipped({"1.json": "2", "old.json": "20", "notes": "?"}))
    daemon.gives({"a": 1, "b.zip": 2})


def test_members_are_inputs(project):
    members = {"./b/x.log": b"1\n2\n", "a.log.gz": gzip.compress(b"3\n"), "empty": b""}
    members |= {"__MACOSX/b/._x.log": b"\xff", "README": b"?"}
    project.input("a.zip", zipped(members))
    project.input("b.tgz", gzip.compress(tarred(members)))
    project.input("none.zip", zipped({}))
    expected = {f"{a}/b/x.log": ["1", "2"] for a in ("a.zip", "b.tgz")}
    expected |= {f"{a}/a.log.gz": ["3"] for a in ("a.zip", "b.tgz")}
    assert records(project, "lines", "INPUT = '!*/README'") == expected
    report = project.run()
    assert (report["inputs"], report["mapped"]) == (6, 0)
    shown = project.mrun("show", "job", "a.zip/a.log.gz", "--raw").stdout
    assert json.loads(shown) == {"input": "a.zip/a.log.gz", "line": 1, "record": "3"}

    project.input("b.tgz", gzip.compress(tarred(members | {"./b/x.log": b"4\n"})))
    assert project.run()["mapped"] == 1
    found = records(project, "lines", "INPUT = ['*.tgz/b/*', 'a.zip/README']")
    assert found == {"b.tgz/b/x.log": ["4"], "a.zip/README": ["?"]}
    assert records(project, "text", "INPUT = '*.tgz/*.gz'") == {"b.tgz/a.log.gz": ["3\n"]}
    reading(project, "text", "INPUT = '*.zip/*.cvs'")
    assert "no member of the archives matches" in project.fail()
    assert list(records(project, "bytes", "INPUT = '*.tgz'")) == ["b.tgz"]


def test_a_large_member_is_cut_and_its_lines_are_numbered(project):
    rows = "n,pad\n" + "".join(f"{n},{'x' * 999}\n" for n in range(5000))
    project.job("""
        FORMAT, COLUMNS, MAX_BAD_RECORDS = "csv", {"n": int}, 1
        def map(name, row):
            if row["n"] == 0:
                print("from the top")
            return "sum", row["n"]
        def combine(key, values): return sum(values)
        """)
    project.input("a.zip", zipped({"t.csv": rows}))
    assert "from the top" in project.mrun("job").stderr
    project.input("a.zip", zipped({"t.csv": rows + "x,\n1,\n"}))
    said = project.mrun("job").stderr
    assert "a.zip/t.csv:5002: " in said and "from the top" not in said
    assert project.results() == {"sum": sum(range(5000)) + 1}


def test_packed_files_under_other_names(project):
    for kind, pack in PACKERS.items():
        project.input(f"{kind}.1", pack(b"[1]"))
    project.input("zip", zipped({"a": "[1]"}))
    project.input("tar.gz", gzip.compress(tarred({"a": b"[1]"})))
    project.input("plain", "[1]")
    names = ["bz2.1", "gz.1", "plain", "tar.gz/a", "xz.1", "zip/a", "zst.1"]
    assert records(project, "jsonl") == records(project, "json") == {name: [[1]] for name in names}
    assert project.run()["mapped"] == 0
    project.input("zip", "[2]")
    assert records(project, "json")["zip"] == [[2]]
    assert read("BZh9 PAR1 PK\n", "lines") == ["BZh9 PAR1 PK"]


def test_planning_again_for_a_packed_file_is_reported_as_one_run(project):
    for name in "abcdef":
        project.input(name, gzip.compress(name.encode()) if name in "bf" else name)
    reading(project, "lines")
    report = project.run()
    assert (report["reason"], report["inputs"], report["mapped"]) == ("first run", 6, 6)


def test_other_kinds_of_file_are_named(project):
    workbook = zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""})
    assert 'an Excel workbook. Set FORMAT = "xlsx"' in refusal(workbook, "csv")
    assert 'FORMAT = "parquet"' in refusal(b"PAR1\x15" + bytes(99), "jsonl")
    assert ".7z file" in refusal(b"7z\xbc\xaf\x27\x1c" + bytes(99), "lines")
    assert "the SQLite format" in refusal(b"SQLite format 3\0", "lines")
    assert ".deflate file" in refusal(zlib.compress(b"a"), "lines")
    assert "compressed twice" in refusal(gzip.compress(gzip.compress(b"a")), "lines", name="f.gz")
    project.input("a.zip", zipped({"b.xlsx": workbook}))
    reading(project, "text")
    assert "a.zip/b.xlsx: this is an Excel workbook" in project.fail()


def test_a_faulty_archive_is_never_a_smaller_one():
    tar, zip = tarred({"a": b"1\n", "b": b"2\n"}), zipped({"a": "1\n" * 99})
    for damaged in (tar[:513], tar[:1024], tar[:1100], tar[:1030] + b"?" + tar[1031:], tar + tar):
        assert "the tar archive is damaged" in failure(damaged)
    assert "cut short" in failure(gzip.compress(tar)[:-1])
    for damaged in (zip[:-9], zip[:33] + b"?" + zip[34:], b"<html>"):
        assert "the zip archive is damaged" in failure(damaged, "a.zip")
    assert "a/b: this is an archive inside" in failure(tarred({"b": zip}))
    assert "a/b: this member is a link" in failure(tarred({"b": "c"}))
    assert "outside the archive" in failure(zipped({"../b": ""}))
    assert "holds b twice" in failure(tarred({"b": b"", "./b": b""}))
    assert "Delta" in failure(zipped({"t/_delta_log/0.json": ""}), format="parquet")


@pytest.mark.parametrize("pack", [zipped, lambda members: gzip.compress(tarred(members))])
def test_limits_of_archives(monkeypatch, pack):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    monkeypatch.setattr(archives, "ANY_RATIO_BYTES", 1 << 20)
    assert "limit of 3 members" in failure(pack(dict.fromkeys("abcd", b"")))
    for large in (b"\n" * (2 << 20), gzip.compress(b"\n" * (2 << 20))):
        assert "250 times its own size" in failure(pack({"a": large}))


def test_a_tar_file_is_read_up_to_the_member_that_passes_the_limit(monkeypatch):
    def read_names(count):
        data = gzip.compress(tarred({"x" * 200 + str(n): b"1" for n in range(count)}))
        for name, _ in inputs_in(
            UnpackedFile("a", io.BytesIO(data), len(data)), Reading("text"), 9, (), bool
        ):
            names.append(name)

    monkeypatch.setattr(archives, "MAX_MEMBERS", 20)
    names = []
    with pytest.raises(UnreadableError, match="limit of 20 members"):
        read_names(21)
    assert len(names) == 1 + 20
    read_names(20)
    assert len(names) == 2 * (1 + 20)


@pytest.mark.parametrize("repeats", [1, 9])
def test_a_long_zstandard_window(repeats):
    lines = [f"{n * n}" for n in range(40_000)] * repeats
    lines = lines[:9] if repeats == 1 else lines
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    data = packer.compress("\n".join(lines).encode()) + packer.flush()
    assert read(data, "text", name="f.zst") == ["\n".join(lines)]
    longer = data[:5] + bytes([data[5] + 8]) + data[6:]  # The sixth byte gives the window.
    assert "a window that is over 2 GiB" in refusal(longer, "text", name="f.zst")


def test_zip_names_are_utf8_if_they_can_be(project):
    data = zipped({"Malm__": "x", "K_ln": "x", "├╢": "x"})
    project.input("a.zip", data.replace(b"Malm__", "Malmö".encode()).replace(b"K_ln", b"K\x94ln"))
    assert set(records(project, "lines")) == {"a.zip/Malmö", "a.zip/Köln", "a.zip/├╢"}


@pytest.mark.parametrize(
    "method",
    [name for name in ("DEFLATED", "BZIP2", "ZSTANDARD") if hasattr(zipfile, f"ZIP_{name}")],
)
def test_a_damaged_member_whatever_its_compression(project, method):
    with zipfile.ZipFile(file := io.BytesIO(), "w", getattr(zipfile, f"ZIP_{method}")) as archive:
        archive.writestr("a.txt", "hello\n" * 1000)
    data = bytearray(file.getvalue())
    data[36] ^= 255
    project.input("a.zip", bytes(data))
    reading(project, "lines")
    assert "a.zip/a.txt: the zip archive is damaged" in project.fail()
