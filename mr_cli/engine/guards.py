"""Refusing a run that would read its own results, or take an absent disk for deleted inputs."""

import os
from collections.abc import Collection, Iterable
from glob import escape

from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.places import lies_in, path_within
from mr_cli.base.text import listed, shown
from mr_cli.engine.stage import LoadedJob, Stage
from mr_cli.inputs.folder import Folder
from mr_cli.inputs.mounts import Mounts
from mr_cli.inputs.patterns import Matcher, fixed_folder, included
from mr_cli.outputs.names import parents
from mr_cli.store.records import InputFolders

_ADVICE = "Use --allow-empty if that is right."


def written_places(stage: Stage) -> list[str]:
    """Where no input is looked for. Those in the input folder are spelt as it is."""
    options = stage.options
    own = [f"{options.output.rstrip('/')}/{stage.name}", f"{stage.layout.groups}/{stage.name}"]
    shared = [options.output, *filter(None, [options.store])]
    if any(path_within(place, options.input) == "" for place in shared) or any(
        lies_in(options.input, place) for place in own
    ):
        raise UsageError(f"{shown(options.input)} cannot hold both the inputs and what mrun writes")
    places = [
        options.layout.folder,
        stage.layout.groups,
        options.output,
        stage.store.segments.place,
    ]
    inside = filter(None, (path_within(place, options.input) for place in (*places, *own, *shared)))
    return [*places, *own, *(f"{options.input.rstrip('/')}/{path}" for path in inside)]


def check_no_feedback(job: LoadedJob) -> None:
    """A job with places of its own must not write among the inputs of the jobs that it reads."""
    stage = job.stage
    for reader in (other for other in job.chain()[:-1] if not other.after):
        earlier = reader.stage
        inputs = earlier.options.input
        for place in {stage.options.output, stage.options.store} - {earlier.options.output}:
            if place and (path := path_within(place, inputs)) is not None:
                passed_over = [p for p in written_places(earlier) if lies_in(p, inputs)]
                matcher = Matcher.of_input(reader.spec.settings.input)
                stem = os.path.join(path, stage.name)
                read = matcher.inside(stem) or matcher.select([f"{stem}.jsonl", f"{stem}.csv"])
                if read and not any(lies_in(place, p) for p in passed_over):
                    raise UsageError(
                        f"{stage.name} cannot write to {shown(place)}, where {earlier.name} would"
                        " take it for input"
                    )


def check_members(job: LoadedJob, inputs: int) -> None:
    """`check_folders` counts an archive as an input, though none of its members may be one."""
    stage = job.stage
    if not (inputs or job.after or stage.options.allow_empty or stage.setup.selection):
        patterns = listed(job.spec.settings.input)
        raise MrunError(f"no member of the archives matches {patterns}. {_ADVICE}")


def _from_input_folder(stage: Stage, patterns: Iterable[str]) -> list[str]:
    """Those that spell out the way to the input folder, without it."""
    root, inputs = stage.options.root, stage.options.input
    inside = (path_within(os.path.join(root, pattern), inputs) for pattern in patterns)
    return [] if lies_in(root, inputs) else [path or "**" for path in inside if path is not None]


def check_folders(job: LoadedJob, folder: Folder, inputs: Collection[str]) -> InputFolders:
    """Compare a folder that has just been scanned with the last commit. Return what to commit."""
    stage, patterns, mounts = job.stage, job.spec.settings.input, Mounts()
    matcher = Matcher.of_input(patterns)
    named = sorted(set(map(fixed_folder, included(patterns))) - {""})

    def has_inputs(name: str) -> bool:
        prefix = name and f"{name}/"
        return any(path.startswith(prefix) for path in inputs)

    def check_not_emptied(name: str) -> None:
        if not has_inputs(name):
            if not folder.has_folder(name):
                raise MrunError(f"the input folder {folder.title(name)} is missing. {_ADVICE}")
            anything = Matcher.of([f"{escape(name)}/**"])
            if not any(folder.scan(anything, written_places(stage), lambda _: None)):
                raise MrunError(f"the input folder {folder.title(name)} is now empty. {_ADVICE}")

    if not (stage.options.allow_empty or stage.setup.selection):
        before = stage.store.state.folders
        if not inputs and (meant := _from_input_folder(stage, included(patterns))):
            raise MrunError(
                f"no input matches {listed(patterns)}. INPUT starts in"
                f" {shown(stage.options.input)}, so write {listed(meant)}."
            )
        for name, point in before.mounts:
            path = f"{folder.place}/{name}"
            # Otherwise the user has turned INPUT, --input or a link elsewhere.
            if matcher.inside(name) and lies_in(path, point):
                if point not in mounts:
                    raise MrunError(
                        f"{shown(point)} held inputs, and is no longer a mount point. {_ADVICE}"
                    )
                if name and lies_in(point, path):
                    check_not_emptied(name)
        for name in named:
            if name in before.named or not (inputs or folder.has_folder(name)):
                check_not_emptied(name)
        if not inputs:
            where = shown(stage.options.input)
            raise MrunError(f"no input in {where} matches {listed(patterns)}. {_ADVICE}")
    # The project's own disk cannot go missing without the results, but it may move.
    root = f"{stage.options.root}/"
    found = mounts.under(folder.place, folder.crossings)
    apart = {n: point for n, point in found.items() if not root.startswith(os.path.join(point, ""))}
    holding = parents(inputs) | {""} if apart.keys() - {""} else {""}
    return InputFolders(
        tuple(filter(has_inputs, named)),
        tuple(sorted(item for item in apart.items() if inputs and item[0] in holding)),
    )
