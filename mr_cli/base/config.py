"""A job's options, from flags, `MRUN_*` and `mrun.toml`, and where its files lie."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mr_cli.base import machine
from mr_cli.base.errors import FIRST_JOB, UsageError, suggestion
from mr_cli.base.layout import Layout
from mr_cli.base.places import lies_in, path_within
from mr_cli.base.text import is_url, shown

CONFIG_FILE = "mrun.toml"
_TYPO_LIKENESS = 0.88  # A name that is this alike to a known one, by difflib's ratio, is a typo.
DEFAULT_MEMORY = 400_000_000  # In bytes, for each process.


class Options(NamedTuple):
    root: str
    input: str
    output: str
    workers: int
    set: dict[str, object]
    state: str | None = None
    store: str | None = None
    name: str | None = None
    memory: int | None = None
    profile: str | None = None
    cluster: str | None = None
    full: bool = False
    retry_skipped: bool = False
    keep_answers: bool = False
    max_calls: int | None = None
    no_kernel: bool = False
    wait: bool = False
    allow_empty: bool = False
    changes: bool = False
    since: str | None = None
    json: bool = False
    quiet: bool = False
    verbose: int = 0
    interval: float = 0
    poll: float | None = None

    @property
    def layout(self) -> Layout:
        return Layout.of(self.root, self.state)


def find_root(start: str) -> str | None:
    """The nearest folder at or above `start` that holds `fs_map/` or `mrun.toml`."""
    folder = os.path.abspath(start)
    while not any(os.path.lexists(f"{folder}/{mark}") for mark in ("fs_map", CONFIG_FILE)):
        if folder == (folder := os.path.dirname(folder)):
            return None
    return folder


def job_stem(path: str) -> str:
    return os.path.basename(path).removesuffix(".py")


def resolve(
    job: str | None,
    flags: Mapping[str, Any],
    fallback_root: str | None = None,
    later: Sequence[str] = (),
) -> Options:
    """The options of a job file. A flag beats `MRUN_*`, which beats the file.

    `later` names the jobs that read its results. It inherits their `set` and `input` from the file.
    """
    here = fallback_root or os.getcwd()
    given = [_from_environment(), _checked(flags, "the option {}".format, os.getcwd())]
    chosen = _merged(given)
    root = chosen.get("root") or find_root(os.path.dirname(job) if job else here) or here
    if not os.path.isdir(root):
        raise UsageError(f"the root {shown(root)} is not a folder")
    layers = _from_file(root, job, later, chosen)
    values = _merged([*layers, *given])
    root = values["root"] = os.path.realpath(values.get("root", root))
    values.setdefault("input", f"{root}/fs_map")
    if state := values.get("state"):
        if is_url(state):
            raise UsageError("the state must be a local folder. --output and --store take URLs.")
        if lies_in(root, state):
            raise UsageError(f"the state needs a folder of its own, but {state} holds the project")
        if path_within(state, values["input"]) == "":
            raise UsageError(f"{shown(state)} cannot hold both the inputs and what mrun writes")
        values["state"] = absolute(state)
    layout = Layout.of(root, values.get("state"))
    values.setdefault("output", layout.results)
    for name in ("state", "output", "store"):
        if values.get(name) and _in_fs_map(values[name], root):
            raise UsageError(f"the {name} cannot lie in fs_map/, where it would become input")
    if "workers" not in values:
        values["workers"] = machine.default_workers(values.get("memory", DEFAULT_MEMORY))
    if "since" in values:
        values["changes"] = True
    return Options(**values)


def given_parameters(flags: Mapping[str, Any]) -> list[str]:
    """The names given with `--set`. Those from the file or environment may be for other jobs."""
    return list(_parameters(flags.get("set") or {}))


def find_job(word: str, flags: Mapping[str, Any]) -> str:
    """The file of a job that is given by its path, or by its name if it lies in `jobs/`."""
    if os.path.isfile(word):
        return absolute(word)
    root = resolve(None, flags).root
    for path in (f"{word}.py", f"{root}/{word}", f"{root}/jobs/{word}", f"{root}/jobs/{word}.py"):
        if os.path.isfile(path):
            return absolute(path)
    folder = os.path.dirname(word) or f"{root}/jobs"
    names = os.listdir(folder) if os.path.isdir(folder) else []
    stems = [job_stem(name) for name in names if name.endswith(".py")]
    hint = suggestion(job_stem(word), stems) if stems else f" {FIRST_JOB}"
    raise UsageError(f"there is no job {word}.{hint}")


def input_subfolder(options: Options, folder: str, command: str) -> str:
    """The path of the FOLDER that a command writes inputs to."""
    if is_url(options.input):
        raise UsageError(f"{command} writes to a local input folder, not to a URL")
    path = os.path.normpath(os.path.join(options.input, folder.removeprefix("fs_map/")))
    if not path.startswith(f"{options.input}/"):
        raise UsageError(f"FOLDER must lie inside {shown(options.input)}, unlike {folder}")
    return path


def absolute(path: str) -> str:
    """An absolute path. Links among its folders are resolved, but a file that is a link is not."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _in_fs_map(place: str, root: str) -> bool:
    inputs = f"{root}/fs_map"
    # If a link puts all of `fs/` among the inputs, that is allowed: scans skip what mrun writes.
    linked = lies_in(place, inputs) and not lies_in(Layout.of(root).folder, inputs)
    return linked or f"{place}/".startswith(f"{inputs}/")


def _merged(layers: list[dict[str, Any]]) -> dict[str, Any]:
    merged = {name: value for layer in layers for name, value in layer.items()}
    merged["set"] = {k: v for layer in layers for k, v in layer.get("set", {}).items()}
    return merged


def _from_environment() -> dict[str, Any]:
    values = {}
    for variable, value in os.environ.items():
        if not variable.startswith("MRUN_") or not value:
            continue
        name = variable[5:].lower()
        if name in _PARSERS:
            values[name] = value
        # Users' scripts may have MRUN_ variables of their own, so only a likely typo is refused.
        elif hint := suggestion(
            variable, [f"MRUN_{name.upper()}" for name in _PARSERS], _TYPO_LIKENESS
        ):
            raise UsageError(f"{variable} is not an option.{hint}")
    return _checked(values, lambda name: f"MRUN_{name.upper()}", os.getcwd())


def _from_file(
    root: str, job: str | None, later: Sequence[str], chosen: dict[str, Any]
) -> list[dict[str, Any]]:
    """The file's tables that apply, weakest first: the top, the job's, the profile's."""
    path = f"{root}/{CONFIG_FILE}"
    top = _read_toml(path) if os.path.exists(path) else {}
    groups: dict[str, dict[str, dict[str, Any]]] = {}
    for group in ("job", "profile"):
        # `profile` is either the name of the default profile or the table of all of them.
        tables = top.pop(group) if isinstance(top.get(group), dict) else {}
        groups[group] = {
            name: _table(table, f"[{group}.{name}] of {shown(path)}", root)
            for name, table in tables.items()
        }
    for name, table in groups["job"].items():
        if "state" in table:  # Jobs, and `status`, find other jobs in the one state folder.
            raise UsageError(f"state is for all jobs, so move it out of [job.{name}]")
    names = (job and job_stem(job), chosen.get("name"))
    layers = [_table(top, shown(path), root)]
    for table in (groups["job"].get(name, {}) for name in later):
        layers.append({name: table[name] for name in ("set", "input") if name in table})
    layers += [groups["job"].get(name or "", {}) for name in names]
    if profile := _merged([*layers, chosen]).get("profile"):
        if profile not in groups["profile"]:
            hint = suggestion(profile, list(groups["profile"]))
            raise UsageError(f"{shown(path)} has no [profile.{profile}].{hint}")
        layers.append(groups["profile"][profile])
    if job and groups["job"].keys().isdisjoint(names):
        layout = Layout.of(root, _merged([*layers, chosen]).get("state"))
        _check_job_tables(list(groups["job"]), job, layout)
    return layers


def _check_job_tables(names: list[str], job: str, layout: Layout) -> None:
    """Refuse a `[job.NAME]` that looks like a typo. Any other may be for a future `--name`."""
    stem, folder = job_stem(job), os.path.dirname(job)
    for name in names:
        known = os.path.exists(f"{folder}/{name}.py") or name in layout.jobs()
        if (
            not known
            and not name.startswith(stem)
            and (hint := suggestion(name, [stem], _TYPO_LIKENESS))
        ):
            raise UsageError(f"[job.{name}] of {CONFIG_FILE} names no job.{hint}")


def _read_toml(path: str) -> dict[str, Any]:
    import tomllib

    import webencodings

    try:
        with open(path, "rb") as file:
            return tomllib.loads(webencodings.decode(file.read(), "utf-8", errors="strict")[0])
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {shown(path)}: {error}") from None


def _table(table: object, where: str, root: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise UsageError(f"{where} must be a table")
    return _checked(table, lambda name: f"{name} in {where}", root)


def _checked(table: Mapping[str, Any], title: Callable[[str], str], base: str) -> dict[str, Any]:
    """Parse one layer of options. Its relative paths start at `base`."""
    values = {}
    for spelling, value in table.items():
        name = spelling.replace("-", "_")
        if name not in _PARSERS:
            hint = suggestion(name, [*_PARSERS, "job"])
            raise UsageError(f"{title(spelling)} is not known.{hint}")
        if value is None:
            continue
        try:
            values[name] = _PARSERS[name](value)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{title(spelling)}: {error}") from None
        if _PARSERS[name] is _place and not is_url(values[name]):
            values[name] = os.path.normpath(os.path.join(base, values[name]))
    return values


def _place(value: Any) -> str:
    # An unset shell variable must not come to mean the current folder.
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError(f"expected a folder or a URL, not {value!r}")
    return os.path.expanduser(str(os.fspath(value)).removeprefix("file://"))


def parse_name(value: Any) -> str:
    if not re.fullmatch(r"[^./][^/]{0,119}", str(value)) or not str(value).isprintable():
        raise ValueError(f"{value!r} cannot name a folder: use no slash and no leading dot")
    return str(value)


def parse_switch(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"expected true or false, not {value!r}")
    return word in ("1", "true", "yes", "on")


def _at_least(least: float, kind: type) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        try:
            if least <= (number := kind(str(value))) < float("inf"):
                return number
        except ValueError:
            pass
        whole = "whole " if kind is int else ""
        raise ValueError(f"expected a {whole}number of at least {least}, not {value!r}")

    return parse


def _size(value: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)(i?)b?", str(value).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"expected a size such as 500MB or 2GiB, not {value!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


def _parameters(value: Any) -> dict[str, object]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        import shlex

        value = shlex.split(value)
    for assignment in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(assignment, str) or "=" not in assignment:
            raise ValueError(f"expected NAME=VALUE, not {assignment!r}")
    return dict(assignment.split("=", 1) for assignment in value)


_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("root", "input", "state", "output", "store"), _place),
    **dict.fromkeys(("full", "wait", "allow_empty", "changes", "json", "quiet"), parse_switch),
    **dict.fromkeys(("retry_skipped", "keep_answers", "no_kernel"), parse_switch),
    "max_calls": _at_least(0, int),
    "name": parse_name,
    "workers": _at_least(1, int),
    "memory": _size,
    "set": _parameters,
    "profile": str,
    "since": lambda value: str(value).strip().lower(),
    "cluster": str,
    "verbose": lambda value: int(value) if str(value).isdigit() else int(parse_switch(value)),
    "interval": _at_least(0, float),
    "poll": _at_least(0.01, float),
}
