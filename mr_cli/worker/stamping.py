"""Taking the stamps of a large folder's files, which would keep the coordinator busy for long."""

from mr_cli.base.stamps import Stamp
from mr_cli.inputs import folder_at
from mr_cli.inputs.folder import Listed
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import StampStep
from mr_cli.store.segments import SegmentWriter


def stamps(step: StampStep, job: Job, writer: SegmentWriter, listed: Listed) -> dict[str, Stamp]:
    return folder_at(step.place).stamps(listed)
