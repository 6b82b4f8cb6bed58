"""Stamping and planning a section of a large folder, which would keep the coordinator busy."""

from itertools import groupby
from operator import itemgetter

from mr_cli import formats
from mr_cli.base.stamps import Stamp
from mr_cli.inputs import folder_at
from mr_cli.inputs.folder import Listed
from mr_cli.job.loader import Job
from mr_cli.protocol.batches import Planned, file_batches
from mr_cli.protocol.steps import Section, SurveyStep
from mr_cli.store.segments import SegmentWriter


def survey(
    step: SurveyStep, job: Job, writer: SegmentWriter, section: Section
) -> list[Planned] | dict[str, Stamp]:
    planning, format = step.planning, job.settings.format
    folder, stamps = folder_at(planning.place), dict[str, Stamp]()
    for (prefix, tail), files in groupby(zip(section.names, section.folders), itemgetter(1)):
        stamps |= folder.stamps(Listed(prefix, [name[len(prefix) :] for name, _ in files], tail))
    if (
        section.has_suspects
        or formats.needing_cuts(stamps, format, planning.shape.split_bytes)
        or formats.maybe_growing(stamps, format)
    ):
        return stamps
    return file_batches(planning, stamps, {})
