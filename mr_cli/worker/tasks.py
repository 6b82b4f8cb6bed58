"""Carrying out a task. Each step's code is imported when it is first needed."""

import time
from collections.abc import Iterable
from importlib import import_module

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.protocol import steps
from mr_cli.protocol.tasks import Done, Task
from mr_cli.store.segments import Pack, Segments, SegmentWriter, Verbatim, decompressed

_BUSY_SECONDS, _BUSY_SHARE = 0.3, 0.7
# For each step, the function that turns a unit into its outcome.
_FUNCTIONS = {
    steps.StampStep: ("stamping", "stamps"),
    steps.CutStep: ("cutting", "cut"),
    steps.MapStep: ("map.task", "map_batches"),
    steps.ReduceStep: ("reduce.partition", "reduce_partition"),
    steps.SortStep: ("reduce.sorter", "sort"),
    steps.DraftStep: ("drafting", "draft"),
    steps.ValuesStep: ("origins", "values"),
    steps.RecordsStep: ("origins", "records"),
}


class _Writer(SegmentWriter):
    """Refuses to store a secret."""

    def __init__(self, segments: Segments, job: Job) -> None:
        super().__init__(segments)
        self._secrets = job.observer.recorder.secrets

    def add(self, blobs: Iterable[bytes | Verbatim], compress: bool = True) -> Pack:
        return super().add(map(_without_secrets, blobs) if self._secrets else blobs, compress)


def _without_secrets(blob: bytes | Verbatim) -> bytes | Verbatim:
    from mr_cli.base.masking import found_in

    if name := found_in(decompressed(blob.stored) if isinstance(blob, Verbatim) else blob):
        raise MrunError(
            f"a key, a value or a counter holds the secret {name}, which mrun does not"
            " store. Leave it out, as from the text of an error."
        )
    return blob


def run_task(task: Task, job: Job) -> Done:
    job.add_jobs(task.modules)
    writer = _Writer(task.segments, job)
    module, name = _FUNCTIONS[type(task.step)]
    function = getattr(import_module(f"mr_cli.worker.{module}"), name)
    job.begin_task(task.phase)
    began, processed = time.monotonic(), time.process_time()
    outcomes, error = [], None
    if isinstance(task.step, steps.MapStep):  # It may have several units under way at once.
        outcomes, error = function(task.step, job, writer, task.units)
    else:
        try:
            for unit in task.units:
                outcomes.append(function(task.step, job, writer, unit))
                if time.monotonic() > began + task.seconds:
                    break
        except MrunError as failure:
            error = failure
    if job.memos and job.memos.refusal:  # The job may have caught it, and emitted something else.
        outcomes, error = [], job.memos.refusal
    writer.flush()
    seconds = time.monotonic() - began
    busy = seconds > _BUSY_SECONDS and time.process_time() - processed > _BUSY_SHARE * seconds
    return Done(
        outcomes, error, job.end_task(task.phase, steps.on_map_side(task.step), error), busy
    )
