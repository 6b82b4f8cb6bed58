"""Writing result files as drafts, which the coordinator then puts in place."""

from mr_cli.base.disk import Disk
from mr_cli.job.loader import Job
from mr_cli.outputs.drafts import PageDrafts, write_drafts
from mr_cli.protocol.steps import DraftStep
from mr_cli.store.segments import SegmentWriter


def draft(step: DraftStep, job: Job, writer: SegmentWriter, drafts: PageDrafts) -> None:
    write_drafts(Disk(), writer.segments, drafts)
