"""Listing a job's inputs."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from typing import NamedTuple

from mr_cli import formats
from mr_cli.base.errors import MrunError
from mr_cli.base.stamps import Stamp
from mr_cli.base.text import is_url
from mr_cli.engine.guards import check_folders, check_no_feedback, written_places
from mr_cli.engine.stage import LoadedJob, Sample
from mr_cli.inputs import folder_at
from mr_cli.inputs.folder import Folder, Listed
from mr_cli.inputs.patterns import Matcher
from mr_cli.protocol.batches import sections
from mr_cli.protocol.steps import Section
from mr_cli.store.keys import lasting_hashes
from mr_cli.store.records import InputFolders
from mr_cli.store.results import Snapshot

_SAMPLE_LOOKS_AT = 2000  # Files, so that `try` starts at once in a huge folder.
_SURVEYED_FILES = 30_000  # Fewer are stamped here sooner than workers could start.


class Inputs(NamedTuple):
    number: int  # Of files, or of the results of the jobs in AFTER.
    stamps: dict[str, Stamp]  # Of the files, unless they are so many that workers stamp them.
    sections: list[Section]  # In that case, their names.
    folders: InputFolders


def scan(job: LoadedJob, expect: bool = False) -> Inputs:
    """Requires the job's store to be open. With `expect`, all that it finds will be mapped."""
    check_no_feedback(job)
    if job.after:
        results = sum(_results(other.stage.results()) for other in job.after)
        return Inputs(results, {}, [], InputFolders())
    options, setup = job.stage.options, job.stage.setup
    folder, matcher = folder_at(options.input), Matcher.of_input(job.spec.settings.input)
    if setup.selection:
        found = {name: stamp for more in selected(job).values() for name, stamp in more.items()}
    elif setup.sample or options.cluster or is_url(folder.place):
        found = _matching(job, folder, matcher, expect)
    else:
        listing, many = _listing(job, folder, matcher, expect)
        if many:
            names, units = _sections(job, listing)
            _check_no_delta_table(job, folder, names)
            return Inputs(len(names), {}, units, check_folders(job, folder, names))
        found = _collected(job, folder, map(folder.stamps, listing), expect)
    if setup.sample:
        found = {name: found[name] for name in _sampled(found, setup.sample)}
    if not is_url(folder.place):
        mark_growing(job, found)
    return Inputs(len(found), found, [], check_folders(job, folder, found))


def _results(results: Snapshot) -> int:
    """With `reduce_table`, each part that has rows counts."""
    if results.parts:
        return sum(bool(entry.rows) for page in results.pages for entry in page.summary)
    return results.rows


def selected(job: LoadedJob) -> dict[str, dict[str, Stamp]]:
    """What each word of the selection means to this job."""
    from mr_cli.inputs.selection import select

    stage, own = job.stage, Matcher.of_input(job.spec.settings.input)
    folder, alone = folder_at(stage.options.input), not stage.lineage.later
    return {
        word: select(
            word, folder.place, own, lambda globs: _matching(job, folder, Matcher.of(globs)), alone
        )
        for word in stage.setup.selection
    }


def _matching(
    job: LoadedJob, folder: Folder, matcher: Matcher, expect: bool = False
) -> dict[str, Stamp]:
    stage = job.stage
    stamps = folder.scan(matcher, written_places(stage), stage.setup.listener.warn)
    return _collected(job, folder, stamps, expect)


def _collected(
    job: LoadedJob, folder: Folder, stamps: Iterable[dict[str, Stamp]], expect: bool
) -> dict[str, Stamp]:
    found, size = dict[str, Stamp](), 0
    for some in stamps:
        found |= some
        if job.stage.setup.sample and len(found) >= _SAMPLE_LOOKS_AT:
            break
        if expect:  # Workers start while the scan goes on.
            size += sum([stamp[0] for stamp in some.values()])
            job.executor.expect(len(found), size)
    _check_no_delta_table(job, folder, found)
    return found


def _check_no_delta_table(job: LoadedJob, folder: Folder, names: Collection[str]) -> None:
    for table in sorted(folder.delta_tables) if job.spec.settings.format == "parquet" else ():
        if any(name.startswith(table) for name in names):
            raise MrunError(
                f"{folder.title(table)} is a Delta table: its _delta_log says which of its files "
                "still count, and the others hold deleted rows. Export it as plain Parquet, as "
                "with the deltalake package, or leave it out of INPUT."
            )


def _listing(
    job: LoadedJob, folder: Folder, matcher: Matcher, expect: bool
) -> tuple[list[Listed], bool]:
    """Also tells whether the files are so many that workers should survey them."""
    listing, files = [], 0
    for listed in folder.listing(matcher, written_places(job.stage), job.stage.setup.listener.warn):
        listing.append(listed)
        files += len(listed.names)
        if expect or files >= _SURVEYED_FILES:  # Workers start while the listing goes on.
            job.executor.expect(files, 0)
    return listing, files >= _SURVEYED_FILES


def _sections(job: LoadedJob, listing: list[Listed]) -> tuple[list[str], list[Section]]:
    """All names in order, and their sections."""
    names, tails = list[str](), dict[str, Stamp]()
    for prefix, some, tail in listing:
        names += map(prefix.__add__, some)
        tails[prefix if len(some) > 1 else prefix + some[0]] = tail
    names.sort()
    places, stage, units = sorted(tails), job.stage, []
    suspects = sorted(stage.store.state.splits)
    for number, span in enumerate(sections(lasting_hashes(names), job.shape)):
        first, last = names[span.start], names[span.stop - 1]
        above = [first[:stop] for stop in range(len(first)) if first[:stop] in tails]
        own = {place: tails[place] for place in above + _between(places, first, last)}
        suspected = stage.inspects_inputs or bool(_between(suspects, first, last))
        units.append(Section(number, "\0".join(names[span]), own, suspected))
    return names, units


def _between(ordered: list[str], first: str, last: str) -> list[str]:
    return ordered[bisect_left(ordered, first) : bisect_right(ordered, last)]


def mark_growing(job: LoadedJob, found: dict[str, Stamp]) -> None:
    """Find the local JSON Lines files that were written lately, and end in half a line."""
    setup, folder = job.stage.setup, folder_at(job.stage.options.input)
    for name in formats.maybe_growing(found, job.spec.settings.format):
        with folder.open(name) as file:
            if formats.finished_size(file, size := found[name][0]) < size:
                found[name] = formats.growing(found[name])
                # A watch looks again and again, and will take the line as soon as it is there.
                text = f"{name} is still being written, so its unfinished last line waits"
                setup.listener.note(text, int(setup.watching))


def _sampled(names: Iterable[str], sample: Sample) -> list[str]:
    """The first inputs. A small folder is not cut in two, since its files may belong together."""
    ordered = sorted(names)
    first, rest = ordered[: sample.inputs], ordered[sample.inputs :]
    folder = first[-1].rpartition("/")[0] if first else ""
    siblings = [name for name in rest if folder and name.rpartition("/")[0] == folder]
    return first + siblings if len(siblings) < sample.inputs else first
