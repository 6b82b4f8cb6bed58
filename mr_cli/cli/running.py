"""`mrun run --all`: every job once, in one round."""

from contextlib import closing
from typing import Any

from mr_cli.base import config
from mr_cli.base.errors import MrunError
from mr_cli.base.text import counted, listed
from mr_cli.cli.console import Console
from mr_cli.engine.discovery import all_jobs
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup


def run_all(flags: dict[str, Any]) -> None:
    options = config.resolve(None, flags)
    paths, console = all_jobs(options.root), Console(options)
    with closing(console), closing(Session(flags, Setup(console))) as session:
        targets = session.targets(paths)
        with session.round():
            session.check_shared_parameters(targets)
            errors = session.bring_up_all(targets)
    causes: dict[str, str] = {}
    for stage, error in errors.items():
        cause = causes.setdefault(str(error), stage.name)
        console.echo(f"{stage.name}: error: {error if cause == stage.name else f'as in {cause}'}")
    if errors:
        names = listed([stage.name for stage in errors])
        failure = MrunError(f"{len(errors)} of {counted(len(paths), 'job')} failed: {names}")
        statuses = {error.exit_status for error in errors.values()}
        failure.exit_status = statuses.pop() if len(statuses) == 1 else 1
        raise failure
