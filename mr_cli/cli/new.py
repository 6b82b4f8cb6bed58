"""`mrun new`: a starter job for the user's own files, and its place in the project."""

import glob
import os
import shlex
import sys
from collections import Counter
from collections.abc import Mapping
from importlib.machinery import PathFinder
from tempfile import TemporaryDirectory
from typing import Any

from mr_cli.base import config
from mr_cli.base.errors import UsageError
from mr_cli.base.places import path_within
from mr_cli.base.text import counted, escaped, is_url, listed, shown
from mr_cli.dependencies.places import installed
from mr_cli.formats.model import quoted
from mr_cli.inputs.patterns import fixed_folder
from mr_cli.starter import globs
from mr_cli.starter.files import File, Listing, list_files
from mr_cli.starter.findings import Findings, find
from mr_cli.starter.project_file import input_entry
from mr_cli.starter.source import source

_MOST_SHOWN = 3  # Of each kind of warning.


def new(name: str, path: str | None, flags: Mapping[str, Any]) -> None:
    name = name.removeprefix("jobs/").removesuffix(".py")
    _check_name(name)
    root = config.resolve(None, flags).root
    job = f"{root}/jobs/{name}.py"
    if os.path.lexists(job):
        raise UsageError(f"{shown(job)} exists already. Choose another name, or remove it.")
    options = config.resolve(job, {**flags, "root": root})
    folder, pattern = _folder_and_glob(path, options.input, name)
    within = path_within(folder, options.input)
    place, prefix = (folder, "") if within is None else (options.input, within and f"{within}/")
    entry = input_entry(root, name, place) if within is None else ""

    with TemporaryDirectory() as scratch:
        written = [options.layout.folder, options.output, f"{root}/jobs"]
        listing = list_files(place, globs.exactly(prefix) + pattern, written, scratch)
        own = [path_within(file, place) for file in (job, f"{root}/{config.CONFIG_FILE}")]
        files = [file for file in listing.files if file.name not in own]
        if not files:
            raise UsageError(
                f"there are no files in {escaped(shown(path or folder))}. Put some there, or name "
                f"their folder: mrun new {shlex.quote(name)} PATH"
            )
        found = find(Listing(files, listing.complete))
    others = found.others + [File(file) for file in own if file]
    if pattern == "**":
        patterns = globs.input_for(found.files, others, prefix, deep=not listing.complete)
    else:
        patterns = globs.narrowed(globs.exactly(prefix) + pattern, found.files, others)

    os.makedirs(os.path.dirname(job), exist_ok=True)
    if entry:
        with open(f"{root}/{config.CONFIG_FILE}", "a", encoding="utf-8") as file:
            file.write(entry)
    with open(job, "x", encoding="utf-8") as file:
        file.write(source(found, patterns))
    lines = [f"warning: {text}" for text in _warnings(found)]
    if not options.quiet:
        lines = [*_summary(found, job, place, listing.complete, bool(entry)), *lines]
        lines += _next_steps(job, name, root)
    sys.stderr.writelines(f"{escaped(line)}\n" for line in lines)


def _check_name(name: str) -> None:
    try:
        config.parse_name(name)
    except ValueError:
        raise UsageError(
            f"{name!r} cannot name a job. Give a short name with no slash or leading dot, and "
            "then the files' folder, as in: mrun new sales data/"
        ) from None
    # Jobs import their neighbours before packages. Only the standard library comes first.
    package = None if name in sys.stdlib_module_names else PathFinder.find_spec(name)
    if name.isidentifier() and package and package.origin and installed(package.origin):
        raise UsageError(f"a job named {name} would hide the package {name}. Choose another name.")


def _folder_and_glob(path: str | None, inputs: str, name: str) -> tuple[str, str]:
    """The folder that PATH names or lies in, and a glob for what it means there."""
    place = inputs if path is None else os.path.expanduser(path)
    if is_url(place):
        raise UsageError(
            "new looks only at local files. Copy a few to a folder and name that, then run the "
            "job with --input URL."
        )
    for meant in (place, os.path.join(inputs, place)) if place else ():
        if os.path.isdir(meant):
            return os.path.abspath(meant), "**"
        if os.path.isfile(meant):
            folder, file = os.path.split(os.path.abspath(meant))
            return folder, globs.exactly(file)
        if glob.has_magic(meant):
            top = "/" * meant.startswith("/") + fixed_folder(meant)
            if os.path.isdir(top or "."):
                return os.path.abspath(top), os.path.relpath(meant, top or ".")
    if path is None:
        raise UsageError(
            f"there is no {shown(inputs)}/, so name the folder that has your files: "
            f"mrun new {shlex.quote(name)} PATH"
        )
    raise UsageError(f"there is no folder or file {path!r}")


def _summary(found: Findings, job: str, place: str, complete: bool, entered: bool) -> list[str]:
    files = "at least " * (not complete) + counted(len(found.files), "file")
    lines = [
        f"Wrote {shown(job)}, which reads {files} in {shown(place)} as {found.reading.format}."
    ]
    if entered:
        lines.append(f"That folder is now the job's input in {config.CONFIG_FILE}.")
    if not found.whole and found.columns:
        lines.append(f"Its COLUMNS rest on {counted(found.rows, 'row')}, a part of the data.")
    elif not found.whole and found.reading.format == "json":
        lines.append("It has no COLUMNS, since the files are too large or too unlike.")
    if found.others:
        kinds = Counter(file.ending for file in found.others)
        names = [
            f"{count:,} {ending or 'with no ending'}"
            if count > 1
            else next(file.name for file in found.others if file.ending == ending)
            for ending, count in kinds.most_common()
        ]
        lines.append(f"It leaves out {counted(len(found.others), 'file')}: {listed(names)}.")
        lines.append("For a job on those, give a file, a folder or a quoted glob as PATH.")
    return lines


def _warnings(found: Findings) -> list[str]:
    lines = [f"left out {refusal}" for refusal in found.refusals[:_MOST_SHOWN]]
    if found.guesses:
        lines.append(f"guessed, so please check: {', '.join(found.guesses)}")
    remarks = [f"{quoted(c.name)} stays text. {c.remark}" for c in found.columns if c.remark]
    lines += remarks[:_MOST_SHOWN]
    if found.faults:
        skips = counted(len(found.faults), "bad record")
        lines.append(f"the job skips {skips}. The first is {found.faults[0]}")
    return lines


def _next_steps(job: str, name: str, root: str) -> list[str]:
    lines = ["Next:"]
    if os.path.realpath(config.find_root(".") or ".") != root:
        lines.append(f"  cd {shlex.quote(shown(root))}")
        job = os.path.relpath(job, root)
    word = shown(job) if name.startswith("-") else name
    return [*lines, f"  mrun {shlex.quote(shown(job))}", f"  mrun show {shlex.quote(word)}"]
