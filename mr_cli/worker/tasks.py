"""Carrying out a task. Each step's code is imported when it is first needed."""

import time
from importlib import import_module

from mr_cli.errors import MrunError, PartlyDoneError
from mr_cli.job.loader import Job
from mr_cli.protocol import steps
from mr_cli.protocol.tasks import Done, Task
from mr_cli.store.segments import SegmentWriter

# For each step, the function that turns a unit into its outcome.
_FUNCTIONS = {
    steps.CutStep: ("cutting", "cut"),
    steps.MapStep: ("map.batch", "map_batch"),
    steps.ReduceStep: ("reduce.partition", "reduce_partition"),
    steps.SortStep: ("reduce.sorter", "sort"),
    steps.ValuesStep: ("origins", "values"),
    steps.RecordsStep: ("origins", "records"),
}


def run_task(task: Task, job: Job) -> Done:
    job.add_jobs(task.modules)
    writer = SegmentWriter(task.segments)
    module, name = _FUNCTIONS[type(task.step)]
    function = getattr(import_module(f"mr_cli.worker.{module}"), name)
    job.observer.begin_task()
    deadline = time.monotonic() + task.seconds
    outcomes, error = [], None
    try:
        for unit in task.units:
            outcomes.append(function(task.step, job, writer, unit))
            if time.monotonic() > deadline:
                break
    except PartlyDoneError as partly:
        outcomes.append(partly.outcome)
        error = partly.error
    except MrunError as failure:
        error = failure
    writer.flush()
    return Done(outcomes, error, job.observer.news(task.phase, steps.on_map_side(task.step)))
