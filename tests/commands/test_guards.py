"""Runs that would lose results to an absent disk, or read their own results."""

import subprocess

import pytest
from harness import MRUN, visible_files
from supervised import fail_unprivileged, require

NAMES = 'OUTPUT = "jsonl"\ndef map(name, data): yield name, len(data)\n'


def test_a_subfolder_of_a_url_that_cannot_be_listed(project):
    project.job(NAMES + 'INPUT = "a/**"')
    needed, other = (project.input(name, "").parent for name in ("a/deep/1", "lost+found/1"))
    url = f"--input=local://{project.root}/fs_map"
    project.run(url)
    try:
        other.chmod(0)
        needed.chmod(0)
        assert "fs_map/a/deep: [Errno 13] Permission denied" in fail_unprivileged(project, url)
    finally:
        other.chmod(0o755)
        needed.chmod(0o755)
    assert project.results() == {"a/deep/1": 0}


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_a_named_folder_that_has_become_empty(project, scheme):
    flag = f"--input={scheme}{project.root}/fs_map"
    project.job(NAMES + 'INPUT = ["local/*", "nas/*.csv", "unused/*"]')
    for name in ("local/1", "nas/.keep", "unused/.keep"):
        project.input(name, "")
    last = project.input("nas/1.csv", "")
    project.run(flag)
    last.unlink()
    for more in ([], ["--full"], ["--store=elsewhere"]):  # The last rebuilds the store.
        assert "fs_map/nas is now empty. Use --allow-empty" in project.fail(flag, *more)
    assert project.results() == {"local/1": 0, "nas/1.csv": 0}
    project.run(flag, "--allow-empty")
    project.run(flag)
    assert project.results() == {"local/1": 0}
    project.input("nas/1.csv", "")
    project.run(flag)
    last.rename(last.with_suffix(".done"))  # The disk is plainly there.
    project.run(flag)
    assert project.results() == {"local/1": 0}


@pytest.mark.parametrize(
    ("point", "source"),
    [
        ("fs_map", "-t tmpfs none"),
        ("fs_map/deep/my nas", "-t tmpfs none"),
        ("fs_map/deep/my nas", "--bind disk"),
        ("linked", "-t tmpfs none"),
    ],
)
def test_a_folder_that_is_no_longer_a_mount_point(project, point, source):
    project.job(NAMES)
    project.write("disk/.keep", "")
    project.write("linked/.keep", "")
    project.input("local", "").with_name("link").symlink_to("../linked")
    project.write(f"{point}/beneath", "")
    unshare = ["unshare", "--map-root-user", "--mount"]
    require([*unshare, "mount", "-t", "tmpfs", "none", project.root / "disk"], "cannot mount here")
    script = f"mount {source} '{point}' && touch '{point}/mounted' && {MRUN} job && {MRUN} job"
    subprocess.run([*unshare, "sh", "-c", script], cwd=project.root, env=project.env, check=True)
    before = project.results()
    assert f"{point} held inputs, and is no longer a mount point" in project.fail()
    assert project.results() == before
    project.run("--allow-empty")
    project.run()
    assert {name.rpartition("/")[2] for name in project.results()} == {"local", "beneath"}


def test_no_spelling_makes_the_inputs_a_place_to_write(project):
    project.job(NAMES)
    data = project.write("data/a", "").parent
    (project.root / "fs_map").rmdir()
    for link in ("fs_map", "alias"):
        (project.root / link).symlink_to("data")
    for option in ("--output", "--store"):
        for place in ("data", "alias/out", f"local://{data}/"):
            assert "cannot lie in fs_map/" in project.fail(option, place, status=2)
    other = project.write("other/job/a", "").parent
    (project.root / "second").symlink_to("other/job")
    for flags in (
        ["--input=second", "--output=other/job"],
        ["--input=second", "--output=other"],
        ["--input=other/job", "--store=second"],
        [f"--input=local://{other}", "--output=second"],
    ):
        assert "cannot hold both" in project.fail(*flags, status=2)
    assert visible_files(data) == visible_files(other) == {"a": b""}


@pytest.mark.parametrize("scheme", ["", "local://"])
def test_what_a_chain_writes_deeper_in_the_inputs_is_passed_over(project, scheme):
    project.job(NAMES, "first")
    project.job('AFTER = "first.py"\ndef map(name, size): yield "names", name')
    data = project.write("data/a", "").parent
    flags = [f"--input={scheme}{data}", "--output=data/out", "--store=data/store"]
    for _ in range(2):
        assert project.reports(*flags)["first"]["inputs"] == 1


def test_a_later_job_cannot_write_among_an_earlier_ones_inputs(project):
    project.job(NAMES, "first")
    project.job('AFTER = "first.py"\ndef map(name, size): yield name, size')
    project.write("data/raw/a", "")
    project.write("mrun.toml", '[job.job]\ninput = "data"\noutput = "data/out"')
    assert "where first would take it for input" in project.fail(status=2)
    project.job(NAMES + 'INPUT = "raw/*"', "first")
    assert project.run()["results"] == 1
