"""Listing a job's inputs."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from mr_cli import formats
from mr_cli.base.errors import MrunError
from mr_cli.base.stamps import Stamp
from mr_cli.base.text import is_url
from mr_cli.engine.dispatch import in_order
from mr_cli.engine.guards import check_folders, check_no_feedback, written_places
from mr_cli.engine.stage import LoadedJob, Sample
from mr_cli.inputs import folder_at
from mr_cli.inputs.folder import Folder, Listed
from mr_cli.inputs.patterns import Matcher
from mr_cli.protocol.steps import StampStep
from mr_cli.store.records import InputFolders
from mr_cli.store.results import Snapshot

_SAMPLE_LOOKS_AT = 2000  # Files, so that `try` starts at once in a huge folder.
_SHARED_FILES = 30_000  # Fewer are stamped here sooner than workers could start.
_AT_REST_NS = 300 * 10**9  # After this long unmodified, a file is no longer being written.
_MOST_GROWING = 256  # A folder that has just been copied must not be opened file by file.


class Inputs(NamedTuple):
    number: int  # Of files, or of the results of the jobs in AFTER.
    stamps: dict[str, Stamp]
    folders: InputFolders


def scan(job: LoadedJob, expect: bool = False) -> Inputs:
    """Requires the job's store to be open. With `expect`, all that it finds will be mapped."""
    check_no_feedback(job)
    if job.after:
        return Inputs(
            sum(_results(other.stage.results()) for other in job.after), {}, InputFolders()
        )
    setup, folder = job.stage.setup, folder_at(job.stage.options.input)
    if setup.selection:
        found = {name: stamp for more in selected(job).values() for name, stamp in more.items()}
    else:
        found = _matching(job, folder, Matcher.of_input(job.spec.settings.input), expect)
    if setup.sample:
        found = {name: found[name] for name in _sampled(found, setup.sample)}
    if job.spec.settings.format == "jsonl" and not is_url(folder.place):
        # A watch looks again and again, and will take the line as soon as it is there.
        _mark_growing(folder, found, lambda text: setup.listener.note(text, int(setup.watching)))
    return Inputs(len(found), found, check_folders(job, folder, found))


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
    stage, found = job.stage, dict[str, Stamp]()
    shared = None if stage.setup.sample or stage.options.cluster else partial(_shared, job, folder)
    size = 0
    for some in folder.scan(matcher, written_places(stage), stage.setup.listener.warn, shared):
        found |= some
        if stage.setup.sample and len(found) >= _SAMPLE_LOOKS_AT:
            break
        if expect:  # Workers start while the scan goes on.
            size += sum(stamp[0] for stamp in some.values())
            job.executor.expect(len(found), size)
    for table in sorted(folder.delta_tables) if job.spec.settings.format == "parquet" else ():
        if any(name.startswith(table) for name in found):
            raise MrunError(
                f"{folder.title(table)} is a Delta table: its _delta_log says which of its files "
                "still count, and the others hold deleted rows. Export it as plain Parquet, as "
                "with the deltalake package, or leave it out of INPUT."
            )
    return found


def _shared(
    job: LoadedJob, folder: Folder, listing: Iterator[Listed]
) -> Iterator[dict[str, Stamp]]:
    """Workers take the stamps, if they are so many that starting them pays."""
    every, files = [], 0
    for listed in listing:
        if not files:  # What they show may start the workers, which then have a head start.
            yield folder.stamps(listed)
        else:
            every.append(listed)
        files += len(listed.names)
    if files < _SHARED_FILES:
        yield from map(folder.stamps, every)
    else:
        job.executor.expect(files, 0)
        yield from in_order(job, job.stage.store.segments, StampStep(folder.place), every)


def _mark_growing(folder: Folder, found: dict[str, Stamp], note: Callable[[str], None]) -> None:
    """Find the JSON Lines files that were written lately, and end in half a line."""
    now = time.time_ns()
    least, most = now - _AT_REST_NS, now + _AT_REST_NS
    recent = [(stamp[1], name) for name, stamp in found.items() if least < stamp[1] < most]
    for _, name in sorted(recent)[-_MOST_GROWING:]:
        size = found[name][0]
        with folder.open(name) as file:
            if formats.finished_size(file, size) < size:
                found[name] = formats.growing(found[name])
                note(f"{name} is still being written, so its unfinished last line waits")


def _sampled(names: Iterable[str], sample: Sample) -> list[str]:
    """The first inputs. A small folder is not cut in two, since its files may belong together."""
    ordered = sorted(names)
    first, rest = ordered[: sample.inputs], ordered[sample.inputs :]
    folder = first[-1].rpartition("/")[0] if first else ""
    siblings = [name for name in rest if folder and name.rpartition("/")[0] == folder]
    return first + siblings if len(siblings) < sample.inputs else first
