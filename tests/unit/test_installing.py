"""The command that adds a package suits the way in which mrun was installed."""

import json
import shlex
import sys

import pytest

from mr_cli.base.installing import install_command


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An environment whose mrun came from a git URL."""
    record = tmp_path / "mrun/mrun-1.dist-info"
    record.mkdir(parents=True)
    origin = {"url": "https://a.example/mrun", "vcs_info": {"vcs": "git", "commit_id": "0"}}
    (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.setattr(sys, "prefix", str(record.parent))
    return record.parent


def test_pipx(home):
    (home / "pipx_metadata.json").write_text("{}")
    assert install_command("polars") == "pipx inject mrun polars"


def test_uv_keeps_the_source_and_what_it_has(home):
    (home / "uv-receipt.toml").write_text(
        '[tool]\nrequirements = [{name = "mrun", extras = ["s3"]}, {name = "a", specifier = ">1"}]'
    )
    assert shlex.split(install_command("polars")) == [
        *("uv", "tool", "install", "mrun[s3] @ git+https://a.example/mrun"),
        *("--with", "a>1", "--with", "polars"),
    ]


def test_any_other_environment_is_named(home):
    assert sys.executable in shlex.split(install_command("polars"))
