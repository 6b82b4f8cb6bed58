"""The habits of fsspec's drivers that would mislead a run."""

import gzip
import json
import random
import socket
import threading

import pytest
import webhdfs
from servers import HOST, Relay, environment

from mr_cli.base import drivers
from mr_cli.base.errors import MrunError
from mr_cli.base.places import lies_in
from mr_cli.base.remote import Remote
from mr_cli.base.text import redacted

LENGTHS = """
    FORMAT, OUTPUT = "lines", "jsonl"
    def map(name, line):
        return name, len(line)
    def combine(name, lengths):
        return sum(lengths)
"""


@pytest.fixture
def hdfs(project, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    project.env = environment()
    project.job(LENGTHS)
    with webhdfs.serving() as served:
        yield served


def test_webhdfs_holds_inputs_results_and_segments(project, hdfs):
    flags = ["-j1", *(f"--{place}={hdfs.url}/{place}" for place in ("input", "output", "store"))]

    def results():
        rows = map(json.loads, hdfs.files["/output/job.jsonl"].splitlines())
        return {row["key"]: row["value"] for row in rows}

    large = random.Random(0).randbytes(3_000_000).hex("\n", 500).encode()
    hdfs.put("/input/large.gz", gzip.compress(large, 1))
    hdfs.put("/input/a", b"xx\n")
    project.run(*flags)
    assert results() == {"a": 2, "large.gz": 6_000_000}

    hdfs.put("/input/a", b"x\n\n")  # Of the same size.
    hdfs.failing_reads = 1
    assert project.run(*flags)["mapped"] == 1
    assert results() == {"a": 1, "large.gz": 6_000_000}
    assert [path for path in hdfs.files if path.endswith(".tmp")] == []

    hdfs.requests.clear()
    assert project.run(*flags)["mapped"] == 0
    assert {operation for _, operation, _ in hdfs.requests} == {"LISTSTATUS"}


def test_a_write_that_does_not_arrive_is_an_error_and_loses_nothing(hdfs):
    remote = Remote(f"{hdfs.url}/out")
    remote.write("a", b"old")
    hdfs.mkdirs("/out/folder")
    with pytest.raises(MrunError, match="a folder is in the way"):
        remote.write("folder", b"new")
    hdfs.renames = False
    for name in "ab":
        with pytest.raises(MrunError, match="did not rename"):
            remote.write(name, b"new")
    assert hdfs.files == {"/out/a": b"old"}


def test_an_object_without_a_version_is_read_anew_but_does_not_keep_changing(hdfs):
    hdfs.tells_versions = False
    hdfs.put("/in/a", b"x")
    remote = Remote(f"{hdfs.url}/in")
    assert remote.stamps() != remote.stamps()
    assert remote.stamp("a") == remote.stamp("a")


def test_a_container_is_no_credential():
    box = "abfs://box@account.dfs.core.windows.net/store"
    assert redacted(f"cannot list {box}?sig=secret") == f"cannot list {box}"
    assert redacted(box.replace("box", "box:secret")) == box
    assert redacted("sftp://me:secret@host/a ftp://token@host") == "sftp://host/a ftp://host"
    assert not lies_in(box, box.replace("box", "other"))


def test_missing_s3_credentials_name_the_switch_and_the_environment_stays(project):
    """The relay stands in for both S3 and the metadata service, and hangs up on every request."""
    with webhdfs.serving() as behind, Relay(behind.data_port) as relay:
        relay.fails = lambda request: True
        project.env = environment(relay.url) | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": relay.url}
        for name in ("EC2_METADATA_DISABLED", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            del project.env[f"AWS_{name}"]
        project.job("""
            import os, sys
            from mr_cli.base.remote import Remote
            Remote("s3://bucket/other")
            print("the switch is", os.environ.get("AWS_EC2_METADATA_DISABLED"), file=sys.stderr)
            def map(name, data): return name, 1
        """)
        message = project.fail("--input=s3://bucket/input")
        relay.shutdown()
    assert "the switch is None" in message
    assert "To use an EC2 role, set AWS_EC2_METADATA_DISABLED=false" in message
    assert relay.requests == []


@pytest.mark.parametrize("silent_node", ["name", "data"])
def test_a_silent_server_fails_the_request(hdfs, monkeypatch, silent_node):
    monkeypatch.setattr(drivers, "_SILENCE_SECONDS", 0.3)
    monkeypatch.setattr("mr_cli.base.remote._BACK_OFF_SECONDS", ())
    hdfs.put("/in/a", b"x")
    with socket.create_server((HOST, 0)) as silent:
        hdfs.data_port = port = silent.getsockname()[1]
        remote = Remote(
            f"webhdfs://{HOST}:{port}/in" if silent_node == "name" else f"{hdfs.url}/in"
        )
        for call in (lambda: remote.read("a"), lambda: remote.write("b", b"x")):
            with pytest.raises(MrunError, match="timed out"):
                call()


def test_a_driver_that_hangs_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("mr_cli.base.remote._LIMIT_SECONDS", 0.05)
    remote, released, calls = Remote(f"local://{tmp_path}"), threading.Event(), []

    def hang(*_, **__):
        calls.append(1)
        released.wait()

    for method in ("ls", "info", "cat_file", "get_file", "pipe_file", "rm_file"):
        monkeypatch.setattr(drivers.connect(f"local://{tmp_path}")[0], method, hang)
    requests = [
        remote.stamps,
        lambda: remote.stamp("a"),
        lambda: remote.read("a", 0, 9),
        lambda: remote.read_all({"a": 9}),
        lambda: remote.download("a", f"{tmp_path}/b"),
        lambda: remote.write("a", b"x"),
        lambda: remote.remove(["a"]),
    ]
    for request in requests:
        with pytest.raises(MrunError, match="the request took over"):
            request()
    assert len(calls) == len(requests), "none is tried again"


def test_a_large_transfer_gets_more_time(tmp_path, monkeypatch):
    monkeypatch.setattr("mr_cli.base.remote._LIMIT_SECONDS", 0)
    remote = Remote(f"local://{tmp_path}")
    remote.write("a", bytes(3_000_000))
    assert len(remote.read("a", size=3_000_000)) == 3_000_000
