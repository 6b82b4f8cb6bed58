"""A project that a released mrun wrote goes on without any step by its user."""

import json
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest
from harness import REPOSITORY

RELEASES = {1: "16e0ac5", 2: "fe0508f"}  # The commit of each released format.


@pytest.fixture(params=RELEASES.values())
def released(request, project, tmp_path):
    """Runs the command of a released commit in the project."""
    archive = ["git", "archive", request.param, "mr_cli"]
    found = subprocess.run(archive, cwd=REPOSITORY, capture_output=True)
    if found.returncode:
        pytest.skip("the repository's history is not here")
    with tarfile.open(fileobj=BytesIO(found.stdout)) as sources:
        sources.extractall(tmp_path / "old", filter="data")

    def mrun(*arguments, **options):
        environment = project.env | {"PYTHONPATH": str(tmp_path / "old")}
        command = [sys.executable, "-m", "mr_cli", *arguments]
        return subprocess.run(command, cwd=project.root, env=environment, check=True, **options)

    return mrun


def test_results_manifests_feeds_and_options_are_honoured(project, released):
    project.write("mrun.toml", "[job.job.set]\nscale = 10\n")
    project.job("""
        from mr_cli import param
        INPUT, FORMAT, SCALE = "fed/*.json", "json", param("scale", 1)
        def map(name, change): return change["key"], change["value"] * SCALE
    """)
    fed = [json.dumps({"key": key, "value": 1}) for key in ("a", "b", "-c", "+d")]
    released("feed", "fed", input="\n".join([*fed, '{"key":"+d","deleted":true}']).encode())
    released("job", "-q")
    mine = project.input("fed/+d.json", '{"key":"+d","value":0}\n')
    project.write("fs/result/job/notes.txt", "mine")
    kept = (project.root / "fs/result/job/a.json").stat()

    gone = [json.dumps({"key": key, "deleted": True}) for key in ("b", "-c", "+d")]
    project.mrun("feed", "fed", input="\n".join(gone))
    mine.unlink()  # It is still there, since feed gave that name up before the user took it.
    done = project.mrun("job", "--changes")
    assert "Rebuilding job" in done.stderr
    changes = list(map(json.loads, done.stdout.splitlines()))
    assert changes[:2] == [{"reset": True}, {"key": "a", "value": 10}]
    assert project.results() == {"a": 10}
    assert (project.root / "fs/result/job/a.json").stat().st_ino == kept.st_ino
    assert (project.root / "fs/result/job/notes.txt").read_text() == "mine"
    assert "up to date" in project.mrun("job").stderr


@pytest.mark.parametrize("output", ["files", "csv"])
@pytest.mark.parametrize("released", [RELEASES[2]], indirect=True)
def test_published_bytes_and_the_digest_stay_as_they_were(project, released, output):
    project.input("a", "")
    # The values are long, so that pages end because they are full.
    project.job(f"""
        OUTPUT = {output!r}
        def map(name, data):
            for n in range(300):
                text = ',"value":' * 9 * n
                yield (',"value":', n), {{"n": 10.0**n, f"f{{n // 100}}": [text, None]}}
                yield ("raw", n), text.encode() if OUTPUT == "files" else text
    """)
    before = json.loads(released("job", "--json", stdout=subprocess.PIPE).stdout)
    published = project.published()
    assert project.run()["digest"] == before["digest"]
    assert project.published() == published


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_the_old_segments_under_a_shared_store_go(project, released, tmp_path, scheme):
    project.input("a", "x")
    project.job("def map(name, data): return name, 1")
    flag = f"--store={scheme}{tmp_path}/segments"
    released("job", "-q", flag)
    (folder,) = (tmp_path / "segments").iterdir()
    old = {path.name for path in folder.iterdir()}
    foreign = folder.with_name("job-fedcba9876543210") / f"{'0' * 20}.seg"
    foreign.parent.mkdir()
    foreign.write_text("another project's")
    assert "Rebuilding job" in project.mrun("job", flag).stderr
    assert old and old.isdisjoint(path.name for path in tmp_path.glob("segments/*/*"))
    assert foreign.exists() and project.run(flag)["mapped"] == 0
