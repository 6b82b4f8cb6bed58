"""Running jobs, and reading their results, from Python."""

import os
import reprlib
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from types import ModuleType
from typing import TYPE_CHECKING, Any

from mr_cli.base import config
from mr_cli.base.errors import UsageError
from mr_cli.engine.report import Listener, Report
from mr_cli.job import context

if TYPE_CHECKING:
    from mr_cli.outputs.results import TableResults

Path = str | os.PathLike[str]
Job = Path | ModuleType


def run(job: Job, *inputs: Path, **options: Any) -> Report:
    """Bring a job's results up to date, and return its report.

    The keywords are the command's options, such as `workers=4` and `set={"top": 5}`.
    Raises `MrunError` if the run fails.
    """
    from mr_cli.engine.session import Session
    from mr_cli.engine.stage import Setup

    more = options.pop("inputs", ())
    many = isinstance(more, Iterable) and not isinstance(more, str | bytes)
    advice = "an input is a path or a glob. Give several as `*paths`, and options by keyword"
    selection = [_text(word, advice) for word in (*inputs, *(more if many else [more]))]
    with closing(Session(options, Setup(Listener(), selection))) as session:
        return session.run(config.find_job(_word(job), options))


def results(job: Job, **options: Any) -> "TableResults":
    """A job's results, with their Python types, as a lazy and read-only mapping.

    At the top level of a job this is a side input: `job` is relative to that job's file, and is
    brought up to date first. Anywhere else it gives the results of the last run.
    """
    if context.current is not None:
        if options:
            raise UsageError("a side input takes its options from the run")
        return context.current.side_input(_word(job))
    from mr_cli.api.typed_results import LatestResults

    word, caller = _word(job), sys._getframe(1).f_globals
    # A job that is imported like any module still names its side inputs from its own folder.
    if "__file__" in caller and word.endswith(".py") and not os.path.isfile(word):
        beside = os.path.join(os.path.dirname(caller["__file__"]), word)
        word = beside if os.path.isfile(beside) else word
    return LatestResults(word, options)


def simulate(job: Job, inputs: Mapping[str, Any], **options: Any) -> dict[Any, Any]:
    """A job's results on the given inputs, for unit tests. The project is left as it is.

    An input is text or bytes. For JSON it may be any value, and for formats of many records a
    list of them.
    """
    from tempfile import TemporaryDirectory

    from mr_cli.api.typed_results import TypedResults
    from mr_cli.engine.session import Session
    from mr_cli.engine.stage import Setup
    from mr_cli.inputs.samples import write_samples

    if not isinstance(inputs, Mapping):
        raise UsageError(f"got {reprlib.repr(inputs)}, but inputs is a dict from names to contents")
    path = config.find_job(_word(job), options)
    with TemporaryDirectory(prefix="mrun-") as scratch:
        # These beat the project's configuration, which may name a bucket or a cluster.
        places = {"input": f"{scratch}/inputs", "output": f"{scratch}/results", "cluster": ""}
        flags = {"workers": 1, **options, **places, "allow_empty": True}
        setup = Setup(Listener(), scratch=scratch, scratch_memos=True)
        with closing(Session(flags, setup)) as session:
            stage = session.target(path)
            # Side inputs run as soon as the job loads, before its FORMAT is known.
            write_samples(stage.options.input, inputs, [])
            with session.round():
                chain = session.load(stage).chain()
            readers = [other.spec.settings for other in chain if not other.after]
            write_samples(stage.options.input, inputs, [(s.input, s.format) for s in readers])
            session.run(path)
            # Reading a value may import its job, which must find the simulated side inputs.
            refs = [session.jobs[other.stage].ref for other in chain]
            sides = {word: results for ref in refs for word, results in ref.side_inputs.items()}
            ref = refs[-1]._replace(side_inputs=sides, earlier=())
            outer, context.current = context.current, context.Context(ref)
            try:
                return dict(TypedResults(stage.results()).items())
            finally:
                context.current = outer


def _word(job: Job) -> str:
    path = getattr(job, "__file__", job) if isinstance(job, ModuleType) else job
    return _text(path, "a job is a name, a path or an imported module")


def _text(path: object, advice: str) -> str:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"got {reprlib.repr(path)}, but {advice}")
    return os.fsdecode(path)
