"""A task and its answer.

A phase applies one *step* to a queue of *units*. A task takes several units, and gives back those
that it did not reach in time, so tasks size themselves to whatever the job costs.
"""

from typing import Any, NamedTuple

from mr_cli.base.errors import MrunError
from mr_cli.protocol.job import Observations
from mr_cli.protocol.steps import Step
from mr_cli.store.segments import Segments


class Task(NamedTuple):
    phase: str  # Unique to one phase of one run.
    segments: Segments
    modules: dict[str, str]  # Earlier jobs, whose classes may turn up in values.
    step: Step
    units: list[Any]
    seconds: float  # After this long, it begins no further unit.
    may_go_on: bool = False  # Whether its executor can take answers from it before its last.


class Done(NamedTuple):
    outcomes: list[Any]  # For the first units of the task.
    error: MrunError | None
    observations: Observations
    busy: bool = False  # Whether more workers would have helped its calls in flight.
    # If the task goes on: the number of the unit that these outcomes begin with. They tell what
    # has been done so far, so that a kill does not lose it.
    ongoing_from: int | None = None
