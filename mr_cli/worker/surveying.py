"""Stamping and planning a section of a large folder, which would keep the coordinator busy."""

from itertools import groupby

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
    names, tails = section.names.split("\0"), section.tails
    for place, files in groupby(names, lambda n: n if n in tails else n[: n.rfind("/") + 1]):
        start = place.rfind("/") + 1
        stamps |= folder.stamps(Listed(place[:start], [n[start:] for n in files], tails[place]))
    if (
        section.has_suspects
        or formats.needing_cuts(stamps, format, planning.shape.split_bytes)
        or formats.maybe_growing(stamps, format)
    ):
        return stamps
    return file_batches(planning, stamps, {})
