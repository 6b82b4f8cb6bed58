"""From a job's files, or from the results of the jobs before it, to planned batches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from mr_cli import formats
from mr_cli.engine import plan
from mr_cli.engine.cutting import CutStep, Pieces, Uncut
from mr_cli.engine.guards import check_folders, check_no_feedback, written_places
from mr_cli.engine.link import Link, Sample
from mr_cli.engine.tasks import Step
from mr_cli.inputs.folder import Folder, folder_at
from mr_cli.inputs.patterns import Matcher
from mr_cli.stamps import Stamp
from mr_cli.store.records import InputFolders

# Runs a step over units as a phase, and yields each unit with its outcome.
RunPhase = Callable[[str, Step, deque[Any], int], Iterator[tuple[Any, Any]]]

_SAMPLE_LOOKS_AT = 2000


class Source(NamedTuple):
    inputs: int
    batches: list[plan.Planned]
    cuts: dict[str, tuple[Stamp, list[formats.Piece]]]
    folders: InputFolders


def source_of(link: Link, afresh: bool, run_phase: RunPhase, spool: bool = True) -> Source:
    """With `afresh`, nothing is taken from the last commit. Requires a loaded store."""
    check_no_feedback(link, link)
    after = link.spec.settings.after
    if after:
        tables = [earlier.table()._replace(job=earlier.stem) for earlier in link.after]
        batches = plan.result_batches(tables, named=not isinstance(after, str))
        return Source(sum(table.rows for table in tables), batches, {}, InputFolders())
    folder = folder_at(link.options.input)
    inputs = _inputs(link, folder)
    folders = check_folders(link, folder, inputs)
    cuts = _cut(link, inputs, {} if afresh else link.store.state.cuts, run_phase, spool)
    sample = link.setup.sample
    most_records = sample.records if sample else None
    batches = plan.file_batches(link.options.input, inputs, cuts, link.setup.shape, most_records)
    kept = {name: (inputs[name], [piece for piece, _ in cuts[name]]) for name in cuts}
    return Source(len(inputs), batches, kept, folders)


def _inputs(link: Link, folder: Folder) -> dict[str, Stamp]:
    setup = link.setup
    if setup.selection:
        found = {name: stamp for more in selected(link).values() for name, stamp in more.items()}
    else:
        most = _SAMPLE_LOOKS_AT if setup.sample else None
        found = _scan(link, folder, link.spec.settings.input, most)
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

    own, folder = Matcher.of(link.spec.settings.input), folder_at(link.options.input)
    most = _SAMPLE_LOOKS_AT if link.setup.sample else None
    return {
        word: select(word, folder.place, own, lambda p: _scan(link, folder, p, most), link.alone)
        for word in link.setup.selection
    }


def _scan(
    link: Link, folder: Folder, patterns: Sequence[str], most: int | None
) -> dict[str, Stamp]:
    found = folder.scan(Matcher.of(patterns), written_places(link), link.setup.listener.warn)
    return dict(islice(found, most))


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
