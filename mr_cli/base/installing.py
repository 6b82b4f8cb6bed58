"""The command that adds a package to mrun's own environment, however mrun was installed.

A plain `pip install` would miss the environment that pipx or uv made. And mrun is not on PyPI, so
no command may ask for it by name alone.
"""

import json
import re
import shlex
import shutil
import sys
import tomllib
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path


def needs(what: str, package: str, extra: str) -> str:
    return f"{what} needs {package} (mrun's {extra} extra). Run `{install_command(package)}`."


def package_of(module: str) -> str | None:
    """Only a package that mrun declares is known. Another of that name may be a stranger's."""
    declared = (line for own in metadata.distributions(name="mrun") for line in own.requires or ())
    return module if module in (re.split(r"[^\w-]", line)[0] for line in declared) else None


def install_command(package: str) -> str:
    home = Path(sys.prefix)
    if (home / "pipx_metadata.json").exists():
        words = ["pipx", "inject", home.name]
    elif (receipt := home / "uv-receipt.toml").exists() and (source := _source()):
        words = [*_uv_tool_install(receipt, source), "--with"]
    elif not find_spec("pip") and shutil.which("uv"):
        words = ["uv", "pip", "install", "--python", sys.executable]
    else:
        words = [sys.executable, "-m", "pip", "install"]
    return shlex.join([*words, package])


def _source() -> str | None:
    """The URL of the clone, repository or wheel that mrun was installed from."""
    text = metadata.distribution("mrun").read_text("direct_url.json")
    if not text:
        return None
    origin = json.loads(text)
    if not (repository := origin.get("vcs_info")):
        return str(origin["url"])
    revision = repository.get("requested_revision")
    return f"{repository['vcs']}+{origin['url']}" + (f"@{revision}" if revision else "")


def _uv_tool_install(receipt: Path, source: str) -> list[str]:
    """uv replaces a tool's packages, so the command repeats those that it has."""
    own, *others = tomllib.loads(receipt.read_text("utf-8"))["tool"]["requirements"]
    words = ["uv", "tool", "install", *["--editable"] * ("editable" in own)]
    words.append(f"{_with_extras(own['name'], own.get('extras'))} @ {source}")
    for other in others:
        name = _with_extras(other["name"], other.get("extras"))
        url = other.get("url") or other.get("path") or other.get("directory")
        url = url or ("git" in other and "git+" + re.sub(r"\?\w+=", "@", other["git"]))
        words += ["--with", f"{name} @ {url}" if url else name + other.get("specifier", "")]
    return words


def _with_extras(name: str, extras: list[str] | None) -> str:
    return f"{name}[{','.join(extras)}]" if extras else name
