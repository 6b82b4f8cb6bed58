"""From a job's files, or from the results of the jobs before it, to planned batches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mr_cli import formats
from mr_cli.engine import plan
from mr_cli.engine.cutting import CutStep, Pieces, Uncut
from mr_cli.engine.link import Link, Sample
from mr_cli.engine.tasks import Step
from mr_cli.errors import MrunError, UsageError
from mr_cli.inputs.folder import folder_at
from mr_cli.inputs.patterns import Matcher, fixed_folder
from mr_cli.stamps import Stamp
from mr_cli.text import listed, shown

# Runs a step over units as a phase, and yields each unit with its outcome.
RunPhase = Callable[[str, Step, deque[Any], int], Iterator[tuple[Any, Any]]]

_SAMPLE_LOOKS_AT = 2000


class Source(NamedTuple):
    inputs: int
    batches: list[plan.Planned]
    cuts: dict[str, tuple[Stamp, list[formats.Piece]]]
    folders: list[str]


def source_of(link: Link, afresh: bool, run_phase: RunPhase, spool: bool = True) -> Source:
    """With `afresh`, nothing is taken from the last commit. Requires a loaded store."""
    after = link.spec.settings.after
    if after:
        tables = [earlier.table()._replace(job=earlier.stem) for earlier in link.after]
        batches = plan.result_batches(tables, named=not isinstance(after, str))
        return Source(sum(table.rows for table in tables), batches, {}, [])
    inputs = scan(link)
    folders = _check_folders(link, inputs)
    cuts = _cut(link, inputs, {} if afresh else link.store.state.cuts, run_phase, spool)
    sample = link.setup.sample
    most_records = sample.records if sample else None
    batches = plan.file_batches(link.options.input, inputs, cuts, link.setup.shape, most_records)
    kept = {name: (inputs[name], [piece for piece, _ in cuts[name]]) for name in cuts}
    return Source(len(inputs), batches, kept, folders)


def scan(link: Link) -> dict[str, Stamp]:
    setup = link.setup
    if setup.selection:
        found = {name: stamp for more in selected(link).values() for name, stamp in more.items()}
    else:
        found = _scan(link, link.spec.settings.input, _SAMPLE_LOOKS_AT if setup.sample else None)
    return {name: found[name] for name in _sampled(found, setup.sample)} if setup.sample else found


def _sampled(names: Iterable[str], sample: Sample) -> list[str]:
    """The first inputs. A small folder is not cut in two, since its files may belong together."""
    ordered = sorted(names)
    first, rest = ordered[: sample.inputs], ordered[sample.inputs :]
    folder = first[-1].rpartition("/")[0] if first else ""
    siblings = [name for name in rest if folder and name.rpartition("/")[0] == folder]
    return first + siblings if len(siblings) < sample.inputs else first


def selected(link: Link) -> dict[str, dict[str, Stamp]]:
    """What each word of the selection means to this job."""
    from mr_cli.inputs.selection import select

    own = Matcher.of(link.spec.settings.input)
    most = _SAMPLE_LOOKS_AT if link.setup.sample else None
    return {
        word: select(word, link.options.input, own, lambda p: _scan(link, p, most), link.alone)
        for word in link.setup.selection
    }


def _scan(link: Link, patterns: Sequence[str], most: int | None) -> dict[str, Stamp]:
    options = link.options
    written = [f"{options.root}/fs", link.groups_place, options.output, link.store.segments.place]
    for place in (options.output, f"{options.output}/{link.name}"):
        if options.input.rstrip("/") == place.rstrip("/"):
            raise UsageError(f"{shown(place)} cannot hold both the inputs and the results")
    warn = link.setup.listener.warn
    return dict(islice(folder_at(options.input).scan(Matcher.of(patterns), written, warn), most))


def _check_folders(link: Link, inputs: dict[str, Stamp]) -> list[str]:
    """An unmounted disk must not wipe results. Return the folders of INPUT that are there."""
    folder, patterns = folder_at(link.options.input), link.spec.settings.input
    named = sorted(set(map(fixed_folder, patterns)) - {""})
    present = list(filter(folder.has_folder, named))
    if link.options.allow_empty or link.setup.selection:
        return present
    advice = "Use --allow-empty if that is right."
    for name in named:
        if name not in present and (not inputs or name in link.store.state.folders):
            raise MrunError(f"the input folder {folder.title(name)} is missing. {advice}")
    if not inputs:
        where = shown(link.options.input)
        raise MrunError(f"no input in {where} matches {listed(patterns)}. {advice}")
    return present


def _cut(
    link: Link, inputs: dict[str, Stamp], old: dict[str, Any], run_phase: RunPhase, spool: bool
) -> dict[str, Pieces]:
    kind, size = link.spec.settings.format, link.setup.shape.split_bytes
    cuts: dict[str, Pieces] = {}
    uncut = []
    for name, stamp in inputs.items() if kind in formats.MANY_RECORDS else ():
        if formats.needs_cutting(name, stamp[0], kind, size):
            old_stamp, pieces = old.get(name, (None, []))
            if old_stamp == stamp:
                cuts[name] = [(piece, None) for piece in pieces]
            else:
                uncut.append(Uncut(name, stamp, pieces))
    if uncut:
        uncut.sort(key=lambda unit: -unit.stamp[0])
        step = CutStep(link.options.input, size, 1 if link.setup.sample else None, spool)
        for unit, pieces in run_phase("split", step, deque(uncut), len(uncut)):
            cuts[unit.name] = pieces
            link.setup.listener.advance(1)
        folder_at(link.options.input).confirm((unit.name, unit.stamp) for unit in uncut)
    return cuts
