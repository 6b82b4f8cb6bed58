"""Listing a job's inputs."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from mr_cli.engine.guards import check_folders, check_no_feedback, written_places
from mr_cli.engine.stage import LoadedJob, Sample, Stage
from mr_cli.inputs import folder_at
from mr_cli.inputs.folder import Folder
from mr_cli.inputs.patterns import Matcher
from mr_cli.stamps import Stamp
from mr_cli.store.records import InputFolders

_SAMPLE_LOOKS_AT = 2000


class Inputs(NamedTuple):
    number: int  # Of files, or of the results of the jobs in AFTER.
    stamps: dict[str, Stamp]
    folders: InputFolders


def scan(job: LoadedJob) -> Inputs:
    """Requires the job's store to be open."""
    check_no_feedback(job)
    if job.after:
        return Inputs(sum(other.stage.results().rows for other in job.after), {}, InputFolders())
    setup, folder = job.stage.setup, folder_at(job.stage.options.input)
    if setup.selection:
        found = {name: stamp for more in selected(job).values() for name, stamp in more.items()}
    else:
        found = _matching(job.stage, folder, job.spec.settings.input)
    if setup.sample:
        found = {name: found[name] for name in _sampled(found, setup.sample)}
    return Inputs(len(found), found, check_folders(job, folder, found))


def selected(job: LoadedJob) -> dict[str, dict[str, Stamp]]:
    """What each word of the selection means to this job."""
    from mr_cli.inputs.selection import select

    stage, own = job.stage, Matcher.of(job.spec.settings.input)
    folder, alone = folder_at(stage.options.input), not stage.lineage.later
    return {
        word: select(word, folder.place, own, lambda globs: _matching(stage, folder, globs), alone)
        for word in stage.setup.selection
    }


def _matching(stage: Stage, folder: Folder, globs: Sequence[str]) -> dict[str, Stamp]:
    found = folder.scan(Matcher.of(globs), written_places(stage), stage.setup.listener.warn)
    return dict(islice(found, _SAMPLE_LOOKS_AT if stage.setup.sample else None))


def _sampled(names: Iterable[str], sample: Sample) -> list[str]:
    """The first inputs. A small folder is not cut in two, since its files may belong together."""
    ordered = sorted(names)
    first, rest = ordered[: sample.inputs], ordered[sample.inputs :]
    folder = first[-1].rpartition("/")[0] if first else ""
    siblings = [name for name in rest if folder and name.rpartition("/")[0] == folder]
    return first + siblings if len(siblings) < sample.inputs else first
