"""URLs for `--input`, `--output` and `--store`, on a real S3 server where `weed` is on PATH."""

import gzip
import json
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from format_helpers import saved, zipped
from harness import database_rows, eventually, visible_files
from s3fs import S3FileSystem
from servers import ACCESS_KEY, HOST, SECRET_KEY, Dask, Relay, environment, seaweed

# One process runs all of these, so that the server starts once.
pytestmark = pytest.mark.xdist_group("s3")

WORDS = """
    FORMAT, OUTPUT = "lines", "jsonl"
    def map(name, line):
        for word in line.split():
            yield word, 1
    def combine(word, counts):
        return sum(counts)
"""
FILES = WORDS.replace('"jsonl"', '"files"')


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    with seaweed(tmp_path_factory.mktemp("seaweed")) as port, Relay(port) as relay:
        yield relay
        relay.shutdown()


class Bucket:
    """A test's own bucket. It goes past the relay, so only mrun's requests are noted."""

    def __init__(self, port):
        self.name = f"test-{os.urandom(6).hex()}"
        self.url = f"s3://{self.name}"
        self.flags = [f"--{place}={self.url}/{place}" for place in ("input", "output", "store")]
        self._files = S3FileSystem(
            key=ACCESS_KEY,
            secret=SECRET_KEY,
            endpoint_url=f"http://{HOST}:{port}",
            client_kwargs={"region_name": "us-east-1"},
            use_listings_cache=False,
        )
        self._files.mkdir(self.name)

    def put(self, objects):
        self._files.pipe(
            {f"{self.name}/{key}": data for key, data in objects.items()}, batch_size=8
        )

    def remove(self, key):
        self._files.rm_file(f"{self.name}/{key}")

    def objects(self, folder):
        start = f"{self.name}/{folder}/"
        return {n.removeprefix(start): self._files.cat_file(n) for n in self._files.find(start)}

    def results(self):
        lines = self.objects("output").get("job.jsonl", b"").splitlines()
        return {row["key"]: row["value"] for row in map(json.loads, lines)}


@pytest.fixture
def bucket(project, relay, monkeypatch, tmp_path):
    project.env = environment(relay.url) | {"TMPDIR": str(tmp_path)}
    for name in os.environ.keys() - project.env.keys():
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    project.job(WORDS)
    relay.reset()
    return Bucket(relay.target[1])


def downloads(relay):
    return [line for line in relay.requests if line.startswith("GET") and "/input/" in line]


# First, so that its wait for the retries overlaps the warming up of the server.
def test_a_failed_listing_is_an_error_and_keeps_the_results(project, bucket, relay):
    bucket.put({"input/a": b"a\n"})
    project.run(bucket.flags[0])
    assert "does not exist" in project.fail("--input=s3://absent/input", "--allow-empty")
    relay.fails = lambda request: True
    assert f"cannot list {bucket.url}/input" in project.fail(bucket.flags[0], "--allow-empty")
    assert project.results() == {"a": 1}


def test_over_a_thousand_objects_and_their_changes(project, bucket, relay):
    bucket.put({f"input/{n % 7}/{n}.txt": b"all w%d\n" % (n % 100) for n in range(1050)})
    assert project.run(*bucket.flags)["mapped"] == 1050
    assert bucket.results() == {"all": 1050} | {f"w{n}": 10 + (n < 50) for n in range(100)}
    assert len(relay.requests) < 2 * 1050

    relay.reset()
    assert project.run(*bucket.flags)["mapped"] == 0
    assert not downloads(relay)
    assert len(relay.requests) < 10

    relay.reset()
    bucket.put({"input/0/0.txt": b"all xx\n"})  # Of the same size.
    bucket.remove("input/1/1.txt")
    assert project.run(*bucket.flags)["mapped"] == 1
    assert downloads(relay) == [f"GET /{bucket.name}/input/0/0.txt"]
    assert len(relay.requests) < 100
    assert bucket.results().items() >= {"all": 1049, "xx": 1, "w0": 10, "w1": 10}.items()


def test_only_the_wanted_parquet_columns_are_downloaded_once(project, bucket, relay):
    cells = [os.urandom(500) for _ in range(2000)]
    data = saved({"wanted": cells, "other": cells}, row_group_size=500)
    names = ["t/y=1/a.parquet", "t/_temporary/a.parquet", "t/old.parquet"]
    bucket.put(
        {f"input/{name}": data for name in names}
        | {"input/b.zip": zipped({"y=2/a": saved({"wanted": [b""]})})}
    )
    project.job("""
        INPUT, FORMAT, COLUMNS = "!**/old*", "parquet", {"y": int, "wanted": len}
        def map(name, row): return row["y"], row["wanted"]
        def reduce(key, lengths): return sum(lengths)
        """)
    project.run(bucket.flags[0])
    assert project.results() == {"1": 1_000_000, "2": 0}
    assert relay.answered < 0.6 * len(data)
    bucket.put({"input/t/_delta_log/0.json": b"{}"})
    assert "is a Delta table" in project.fail(bucket.flags[0])


def test_a_large_text_is_downloaded_once(project, bucket, relay):
    data = b"".join(b"w%d %s\n" % (n % 9, b"x" * 99) for n in range(200_000))
    bucket.put({"input/large.txt": data})
    project.run(bucket.flags[0])
    assert project.results()["x" * 99] == 200_000
    assert len(data) < relay.answered < 1.1 * len(data)
    bucket.put({"input/large.txt": data + b"new\n"})
    project.run(bucket.flags[0])
    assert (project.results()["new"], project.results()["x" * 99]) == (1, 200_000)


def test_a_table_job_reads_parquet_from_a_bucket_and_keeps_its_store_there(project, bucket):
    project.job("""
        import polars as pl
        FORMAT, OUTPUT, KEY_COLUMNS = "parquet", "jsonl", ["y"]
        def map_table(name, rows): return rows
        combine = pl.sum("n")
        """)
    bucket.put({"input/y=1/a.parquet": saved({"n": [1, 2]})})
    project.run(*bucket.flags)
    bucket.put({"input/y=1/b.parquet": saved({"n": [4]})})
    assert project.run(*bucket.flags)["mapped"] == 1
    assert bucket.results() == {"1": {"n": 7}}


def test_parts_are_kept_and_published_in_a_bucket(project, bucket):
    project.job("""
        FORMAT, OUTPUT, KEY_COLUMNS = "csv", "csv", ["k"]
        def reduce_table(k, rows): return rows.reverse()
        """)
    bucket.put({"input/a.csv": b"k,n\na/b,1\n", "input/b.csv": b"k,n\ngone,2\n"})
    project.run(*bucket.flags)
    bucket.put({"input/b.csv": b"k,n\na/b,3\n"})
    assert project.run(*bucket.flags)["mapped"] == 1
    assert bucket.objects("output/job") == {"k=a%2Fb/data.csv": b"k,n\na/b,3\na/b,1\n"}


def test_large_packed_and_oddly_named_objects_give_the_local_results(project, bucket, relay):
    inputs = {
        "large.txt": b"".join(b"w%d %s\n" % (n % 9, b"x" * 99) for n in range(60_000)),
        "packed.txt.gz": gzip.compress(b"a b\n" * 100),
        "empty.txt": b"",
        "größe [1]*?+%20.txt": "ünï a/b [c]*\n".encode(),
        ".hidden": b"never\n",
    }
    bucket.put({f"input/{name}": data for name, data in inputs.items()})
    for name, data in inputs.items():
        project.input(name, data)
    project.job(FILES)
    project.run(*bucket.flags)
    assert sum("large.txt" in line for line in downloads(relay)) > 2
    published = bucket.objects("output")
    del published[".job.files"]
    project.run()
    assert published == visible_files(project.root / "fs/result")


def test_published_objects_are_restored_removed_and_cleaned(project, bucket):
    project.job("""
        FORMAT = "path"
        def map(name, path):
            yield path.read_text(), path.name
    """)
    bucket.put({"input/1": b"a", "input/2": b"b", "input/3": b"c", "output/job/mine": b"kept"})
    project.run(*bucket.flags)
    bucket.put({"output/job/a.json": b"edited"})
    bucket.remove("output/job/b.json")
    bucket.remove("input/3")
    project.run(*bucket.flags)
    assert bucket.objects("output/job") == {"a.json": b'"1"\n', "b.json": b'"2"\n', "mine": b"kept"}
    project.mrun("clean", "jobs/job.py", *bucket.flags[1:])
    assert bucket.objects("output") == {"job/mine": b"kept"}
    assert not any(name.endswith(".seg") for name in bucket.objects("store"))


def test_segments_are_compressed_and_altered_ones_are_not_trusted(project, bucket):
    project.job("OUTPUT = 'jsonl'\ndef map(name, data): yield name, data.decode()")
    bucket.put({"input/a": b"a" * 500_000})
    project.run(*bucket.flags)
    segments = bucket.objects("store")
    assert sum(map(len, segments.values())) < 50_000
    bucket.put({f"store/{name}": data[::-1] for name, data in segments.items()} | {"input/b": b"b"})
    assert "fails its checksum" in project.mrun("jobs/job.py", *bucket.flags).stderr
    assert bucket.results() == {"a": "a" * 500_000, "b": "b"}


def test_a_slow_job_does_not_fetch_its_inputs_over_and_over(project, bucket, relay):
    project.job("import time\ndef map(name, data): time.sleep(0.04)")
    bucket.put({f"input/{n}": b"x" for n in range(60)})
    project.run(bucket.flags[0], "-j2")
    assert len(downloads(relay)) < 5 * 60


def test_an_outage_midway_is_sat_out(project, bucket, relay):
    bucket.put({f"input/{n}": b"a\n" for n in range(40)})
    began = []

    def out(request):
        if len(downloads(relay)) > 10 and not began:
            began.append(time.monotonic())
        return began and time.monotonic() < began[0] + 1

    relay.fails = out
    project.run(*bucket.flags)
    assert len(downloads(relay)) > 40
    assert bucket.results() == {"a": 40}


def test_credentials_appear_nowhere(project, bucket):
    bucket.put({"input/a": b"a\n"})
    runs = [project.mrun("jobs/job.py", "-vv", "--json", *bucket.flags)]
    runs.append(project.mrun("status", "jobs/job.py", "-vv", *bucket.flags))
    in_url = f"--input=s3://{ACCESS_KEY}:{SECRET_KEY}@{bucket.name}/input"
    runs.append(project.mrun("jobs/job.py", "-vv", "--json", in_url, bucket.flags[2], status=2))
    project.env["AWS_SECRET_ACCESS_KEY"] = f"{SECRET_KEY}-mistyped"
    runs.append(project.mrun("jobs/job.py", "-vv", "--json", *bucket.flags, status=1))
    texts = [(run.stdout + run.stderr).encode() for run in runs]
    texts += [path.read_bytes() for path in project.root.rglob("*") if path.is_file()]
    for secret in (ACCESS_KEY, SECRET_KEY):
        assert not any(secret.encode() in text for text in texts)


def test_the_drivers_files_are_no_side_files_of_a_job(project, bucket):
    keys = f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n"
    project.env["AWS_SHARED_CREDENTIALS_FILE"] = str(project.write("keys", keys))
    del project.env["AWS_ACCESS_KEY_ID"], project.env["AWS_SECRET_ACCESS_KEY"]
    project.input("a", "a\n")
    project.job(WORDS, "words")
    project.job("""
        from mr_cli import results
        WORDS = dict(results("words.py"))
        def map(name, data):
            yield name, WORDS["a"]
    """)
    project.run(bucket.flags[2])
    project.write("keys", f"{keys}# Renewed.\n")
    assert project.run(bucket.flags[2])["mapped"] == 0


def test_watch_polls(project, bucket):
    bucket.put({"input/1": b"a\n"})
    project.start("watch", "jobs/job.py", "--poll=0.1", *bucket.flags)
    eventually(lambda: bucket.results() == {"a": 1})
    bucket.put({"input/2": b"b\n"})
    bucket.remove("input/1")
    eventually(lambda: bucket.results() == {"b": 1})


def test_a_cluster_on_a_bucket(project, bucket, tmp_path):
    bucket.put({f"input/{n}": b"a w%d\n" % (n % 2) for n in range(20)})
    with Dask(tmp_path, project.env) as dask:
        assert project.run(*bucket.flags, "--cluster", dask.start(workers=2).address)["ok"]
    assert bucket.results() == {"a": 20, "w0": 10, "w1": 10}
    bucket.put({"input/0": b"b\n"})
    assert project.run(*bucket.flags)["mapped"] == 1


def test_a_scheme_with_folders(project, tmp_path):
    """`local://` takes the path that `hdfs://` does: walks, times for versions, and renames."""
    project.job(FILES)
    project.input("deep/1", "a b\n")
    flags = [f"--input=local://{project.root}/fs_map"]
    flags += [f"--{place}=local://{tmp_path}/{place}" for place in ("output", "store")]
    project.run(*flags)
    assert project.run(*flags)["mapped"] == 0
    project.input("deep/1", "a a\n")
    project.run(*flags)
    assert visible_files(tmp_path / "output") == {"job/a.json": b"2\n"}
    assert "is missing" in project.fail(f"--input=local://{tmp_path}/absent", "--allow-empty")
    assert "nonesuch" in project.fail("--input=nonesuch://a", status=2)


def test_parquet_and_sqlite_in_a_bucket(project, bucket, tmp_path):
    from pyarrow import BufferReader, parquet

    output, copy = bucket.flags[1], tmp_path / "copy.sqlite"
    project.input("a", "x y x")
    project.job(WORDS.replace('"jsonl"', '"parquet"'))
    project.run(output)
    table = parquet.read_table(BufferReader(bucket.objects("output")["job.parquet"]))
    assert table.to_pydict() == {"key": ["x", "y"], "value": [2, 1]}

    def rows():
        copy.write_bytes(bucket.objects("output")["job.sqlite"])
        return database_rows(copy)

    project.job(WORDS.replace('"jsonl"', '"sqlite"'))
    project.run(output)
    assert rows() == {"job": ["('x', 2)", "('y', 1)"]}
    with closing(sqlite3.connect(copy)) as database:
        database.executescript("CREATE TABLE mine (x); DELETE FROM job WHERE key = 'y'")
    bucket.put({"output/job.sqlite": copy.read_bytes()})
    assert "job.sqlite" in project.mrun("verify", "job", output, status=1).stderr
    project.input("b", "z")
    project.run(output)
    assert rows() == {"job": ["('x', 2)", "('y', 1)", "('z', 1)"], "mine": []}
    project.mrun("clean", "job", output)
    assert rows() == {"mine": []} and list(bucket.objects("output")) == ["job.sqlite"]
