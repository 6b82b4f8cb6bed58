"""Running jobs, and reading their results, from Python."""

import os
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from mr_cli import config
from mr_cli.errors import UsageError
from mr_cli.job import context
from mr_cli.report import Listener, Report

Path = str | os.PathLike[str]


def run(job: Path, *inputs: Path, **options: Any) -> Report:
    """Bring a job's results up to date, and return its report.

    The keywords are the command's options, such as `workers=4` and `set={"top": 5}`.
    Raises `MrunError` if the run fails.
    """
    from mr_cli.engine.link import Setup
    from mr_cli.engine.session import Session

    selection = [os.fspath(word) for word in (*inputs, *options.pop("inputs", ()))]
    with closing(Session(options, Setup(Listener(), selection))) as session:
        return session.run(config.find_job(os.fspath(job), options))


def results(job: Path, **options: Any) -> Mapping[Any, Any]:
    """A job's results, with their Python types, as a lazy and read-only mapping.

    At the top level of a job this is a side input: `job` is relative to that job's file, and is
    brought up to date first. Anywhere else it gives the results of the last run.
    """
    if context.current is not None:
        if options:
            raise UsageError("a side input takes its options from the run")
        return context.current.side_input(os.fspath(job))
    from mr_cli.typed_results import LatestResults

    return LatestResults(os.fspath(job), options)


def simulate(job: Path, inputs: Mapping[str, Any], **options: Any) -> dict[Any, Any]:
    """A job's results on the given inputs, for unit tests. The project is left as it is.

    An input is text or bytes. For JSON it may be any value, and for formats of many records a
    list of them.
    """
    from tempfile import TemporaryDirectory

    from mr_cli.engine.link import Setup
    from mr_cli.engine.session import Session
    from mr_cli.inputs.samples import write_samples
    from mr_cli.typed_results import TypedResults

    path = config.find_job(os.fspath(job), options)
    with TemporaryDirectory(prefix="mrun-") as scratch:
        local = {"workers": 1, "cluster": "", "allow_empty": True, "input": f"{scratch}/inputs"}
        with closing(Session(local | options, Setup(Listener(), scratch=scratch))) as session:
            link = session.target(path)
            # Side inputs run as soon as the job loads, before its FORMAT is known.
            write_samples(link.options.input, inputs, [])
            with session.round():
                session.load(link)
                jobs = [other.spec.settings for other in session.chain(link) if not other.after]
            write_samples(link.options.input, inputs, jobs)
            session.run(path)
            return dict(TypedResults(link.table()).items())
