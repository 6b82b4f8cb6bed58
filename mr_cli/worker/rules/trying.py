"""Calling a job on a sample, and wording what that shows."""

import ast
import os
from collections.abc import Callable
from textwrap import indent
from types import GeneratorType
from typing import Any, TypeVar

from mr_cli.base.errors import UsageError
from mr_cli.base.text import brief, masked
from mr_cli.job.loader import Job
from mr_cli.store.keys import Key
from mr_cli.store.values import freeze, thaw

T = TypeVar("T")

_LONGEST = 120  # Characters of an answer in a message.


class NoAnswerError(Exception):
    """The job raised on a sample, or needs an answer that a memo does not have."""

    @property
    def is_free(self) -> bool:
        """Whether another sample could be tried without paying for a memo's answer."""
        return isinstance(self.__cause__, Exception)


def tried(job: Job, function: Callable[..., T], *arguments: Any) -> T:
    """Make a call that leaves no count."""
    try:
        with job.calling({}):
            return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise NoAnswerError(f"{type(error).__name__}: {error}") from error


def applied(job: Job, function: Callable[[Key, Any], Any], key: Key, values: list[Any]) -> Any:
    """What `combine` or `reduce` makes of copies of the values, which it may change."""

    def call() -> Any:
        result = function(key, [thaw(freeze(value)) for value in values])
        return thaw(freeze(list(result) if type(result) is GeneratorType else result))

    return tried(job, call)


def text_of(answer: Any) -> str:
    return brief(answer, _LONGEST)


def refusal(job: Job, fault: str, answers: dict[str, str], *advice: str) -> UsageError:
    """`answers` are by how each came about. In `advice`, prose and code take turns."""
    title, width = os.path.relpath(job.ref.path, job.ref.root), max(map(len, answers)) + 1
    lines = [f"  {how + ':':{width}} {answer}" for how, answer in answers.items()]
    lines += [indent(part, "    ") if at % 2 else part for at, part in enumerate(advice)]
    return UsageError(masked("\n".join([f"{title}: {fault}", *lines])))


def renamed(job: Job, old: str, new: str) -> str | None:
    """The source of one of the job's definitions, under another name."""
    for statement in reversed(job.sources.module(job.ref.path).tree.body):
        match statement:
            case ast.FunctionDef(name=name) if name == old:
                return ast.unparse(statement).replace(f"def {old}(", f"def {new}(", 1)
            case ast.Assign([ast.Name(name)], value) if name == old:
                return f"{new} = {ast.unparse(value)}"
    return None
