"""The commands. Each imports its work when it runs, since a run with no change pays for imports."""

import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NoReturn

import click

from mr_cli.base import config
from mr_cli.base.errors import MrunError, UsageError, suggestion
from mr_cli.base.text import os_error_text, printable
from mr_cli.base.version import __version__
from mr_cli.cli import options


class _Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.status = 128 + number


class _Mrun(click.Group):
    """`run` is the default command, and every failure becomes a message and an exit status."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        valued = {n for option in options.RUNNING if option.metavar for n in option.opts}
        words = (at for at, arg in enumerate(args) if not arg.startswith("-"))
        first = next((at for at in words if at == 0 or args[at - 1] not in valued), None)
        if first is not None and args[first] in self.commands:
            args = [args[first], *args[:first], *args[first + 1 :]]
        elif first is not None or "--all" in args:
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[Any]:
        commands = super().shell_complete(ctx, incomplete)
        return commands or _complete_job(ctx, None, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _raise_signalled)
        if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Not under `nohup`.
            signal.signal(signal.SIGHUP, _raise_signalled)
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except MrunError as error:
            _exit(error.exit_status, f"error: {error}")
        except _Signalled as stop:
            _exit(stop.status, "interrupted" if stop.status == 130 else "")
        except BrokenPipeError:  # The reader has what it wanted, as with `| head`.
            from mr_cli.cli.console import silence

            silence(sys.stdout)
        except OSError as error:
            _exit(1, f"error: {os_error_text(error)}")


class _Show(click.Command):
    """A KEY may be a negative number, which is not an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        keys = [arg for arg in args if re.match(r"-\.?\d", arg)]
        if keys and "--" not in args:
            args = [*(arg for arg in args if arg not in keys), "--", *keys]
        return super().parse_args(ctx, args)


def _raise_signalled(number: int, frame: object) -> None:
    raise _Signalled(number)


def _exit(status: int, message: str) -> NoReturn:
    if message:
        with suppress(BrokenPipeError):
            os.write(sys.stderr.fileno(), f"{printable(message)}\n".encode())
    sys.exit(status)


def _complete_job(ctx: click.Context, param: click.Parameter | None, start: str) -> list[Any]:
    """The names of the project's jobs, or failing those, whatever files the shell finds."""
    from glob import glob

    from click.shell_completion import CompletionItem

    files = glob("*.py", root_dir=f"{config.find_root('.') or '.'}/jobs")
    names = sorted(config.job_stem(file) for file in files if file.startswith(start))
    return list(map(CompletionItem, names)) or [CompletionItem(start, type="file")]


def _shared(*shared: click.Option) -> Callable[[click.Command], click.Command]:
    """Add options after the command's own, which `--help` should list first."""

    def add(command: click.Command) -> click.Command:
        command.params += shared
        return command

    return add


def _job(name: str = "job", **settings: Any) -> Callable[[Any], Any]:
    return click.argument(name, shell_complete=_complete_job, **settings)


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value or value == ""}


def _check_jobs_or_all(jobs: bool, every: bool, flags: dict[str, Any]) -> None:
    if jobs == bool(every):
        raise click.UsageError("Give a JOB or --all" + (", not both." if every else "."))
    if every and ((given := config.resolve(None, flags)).name or given.changes):
        raise UsageError(f"--{'name' if given.name else 'changes'} is for one job, not for --all")


@click.group(cls=_Mrun, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="mrun %(version)s")
def mrun() -> None:
    """MapReduce over a folder of files. Later runs redo only what changed.

    `mrun JOB` is short for `mrun run JOB`. To begin with your own files:

    \b
      mrun new sales path/to/folder
      mrun sales
      mrun show sales

    Or, for an example with a sample: mrun init
    """


@mrun.command(params=[options.ALL, *options.RUNNING])
@_job(required=False)
@click.argument("inputs", nargs=-1, type=click.Path(readable=False), metavar="[INPUT]...")
@click.option("--watch", "keep_on", is_flag=True, help="Then keep the results current.")
def run(job: str | None, inputs: tuple[str, ...], every: bool, keep_on: bool, **flags: Any) -> None:
    """Bring a job's results up to date.

    With INPUT names, paths or globs, run on just those, as JOB.selected.

    \b
    Example: mrun jobs/wordcount.py -j 4
    """
    from mr_cli.cli.console import Console
    from mr_cli.engine.session import Session
    from mr_cli.engine.stage import Setup

    flags = _given(flags)
    _check_jobs_or_all(job is not None, every, flags)
    if job is None:
        if keep_on:
            from mr_cli.cli.watching import keep_current

            return keep_current([], (), flags)
        from mr_cli.cli.running import run_all

        return run_all(flags)
    try:
        path = config.find_job(job, flags)
    except UsageError:
        if job == "help":  # It is no command, so that a job may have this name.
            mrun([*inputs[:1], "--help"])  # This exits.
        if hint := suggestion(job, list(mrun.commands), cutoff=0.7):
            raise UsageError(f"there is no command or job {job}.{hint}") from None
        raise
    if keep_on:
        from mr_cli.cli.watching import keep_current

        return keep_current([path], inputs, flags)
    console = Console(config.resolve(path, flags))
    with closing(console), closing(Session(flags, Setup(console, inputs))) as session:
        console.targets.add(session.target(path).name)
        session.run(path)


@mrun.command(params=[options.ALL, *options.RUNNING])
@_job("jobs", nargs=-1, metavar="[JOB]...")
def watch(jobs: tuple[str, ...], every: bool, **flags: Any) -> None:
    """Run jobs, then keep their results current.

    \b
    Example: mrun watch jobs/access_log.py --interval 500
    """
    from mr_cli.cli.watching import keep_current

    flags = _given(flags)
    _check_jobs_or_all(bool(jobs), every, flags)
    keep_current([config.find_job(job, flags) for job in jobs], (), flags)


@_shared(options.JSON, *options.PROJECT)
@mrun.command(cls=_Show)
@_job()
@click.argument("key", required=False)
@click.option("--top", type=click.IntRange(1), metavar="N", help="The N largest, with bars.")
@click.option("--by", metavar="FIELD", help="The field of dict values that --top compares.")
@click.option("--mapped", is_flag=True, help="The key's values, with their inputs.")
@click.option("--raw", is_flag=True, help="The input records behind the key.")
def show(
    job: str,
    key: str | None,
    top: int | None,
    by: str | None,
    mapped: bool,
    raw: bool,
    **flags: Any,
) -> None:
    """Show results: a table in a terminal, JSON Lines in a pipe.

    Type a tuple KEY as 200,2015-05-17 or as '[200, "2015-05-17"]'.

    \b
    Example: mrun show pokemon --top 5 --by weight
    """
    from mr_cli.cli.show import ShowOptions, show

    show(job, ShowOptions(key, top, by, mapped, raw), _given(flags))


@mrun.command(params=[*options.PROJECT, options.JSON])
@_job(required=False)
@click.option("--check", is_flag=True, help="Exit 1 if a job's last run failed.")
@click.option("--max-age", metavar="AGE", help="Or if its last success is older, as in 26h.")
def status(job: str | None, check: bool, max_age: str | None, **flags: Any) -> None:
    """Tell what a run would redo and why, and how runs went.

    \b
    Example: mrun status wordcount
    """
    from mr_cli.cli.status import status

    status(job, check, max_age, _given(flags))


@_shared(*options.PROJECT, options.MAX_CALLS)
@mrun.command("try")
@_job()
@click.argument("inputs", nargs=-1, type=click.Path(readable=False), metavar="[INPUT]...")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger where the job fails.")
def try_(job: str, inputs: tuple[str, ...], debug: bool, **flags: Any) -> None:
    """Run a small sample in this process, and write nothing.

    \b
    Example: mrun try jobs/bestsellers.py --pdb
    """
    from mr_cli.base.worker_environment import ENVIRONMENT

    # This process calls the job, so it needs a worker's hash seed and BLAS threads.
    if any(os.environ.get(name) != value for name, value in ENVIRONMENT.items()):
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | ENVIRONMENT)
    from mr_cli.dependencies.kernel import parent

    parent.fork()  # What a memo reads here stays with its answer, so the kernel must tell of it.
    from mr_cli.cli.trial import try_job

    flags = _given(flags)
    try_job(config.find_job(job, flags), inputs, debug, flags)


@mrun.command(params=[*options.PROJECT, options.MAX_CALLS, options.JSON])
@_job()
def verify(job: str, **flags: Any) -> None:
    """Compute from nothing, and compare with the results.

    \b
    Example: mrun verify jobs/wordcount.py
    """
    from mr_cli.cli.verify import verify

    verify(job, _given(flags))


@mrun.command(params=[options.ROOT, options.STATE, options.QUIET])
@click.argument("folder")
def feed(folder: str, **flags: Any) -> None:
    """Apply changes on standard input to fs_map/FOLDER/.

    \b
    Example: mrun watch jobs/a.py --changes | mrun feed totals --root ../b
    """
    from mr_cli.feed import feed

    feed(config.resolve(None, _given(flags)), folder, sys.stdin.buffer)


@mrun.command(params=[options.ROOT, options.STATE, options.QUIET])
@click.argument("folder")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(readable=False), metavar="FILE..."
)
@click.option("-v", "--verbose", count=True, help="Name each file that has new lines.")
def collect(folder: str, files: tuple[str, ...], **flags: Any) -> None:
    """Copy the new lines of rotating logs to fs_map/FOLDER/.

    \b
    Example: mrun collect logs /var/log/nginx/access.log
    """
    from mr_cli.cli.collecting import collect_logs

    collect_logs(config.resolve(None, _given(flags)), folder, files)


@mrun.command(params=[options.ROOT, options.QUIET])
@click.argument("name")
@click.argument("path", required=False, type=click.Path(readable=False))
def new(name: str, path: str | None, **flags: Any) -> None:
    """Write jobs/NAME.py for your own files, overwriting nothing.

    PATH is a folder, a file or a quoted glob. The default is fs_map/.

    \b
    Example: mrun new sales ~/exports
    """
    from mr_cli.cli.new import new

    new(name, path, _given(flags))


@mrun.command(params=[options.QUIET])
@click.argument("folder", default=".", type=click.Path(file_okay=False))
@click.option("--example", default="pokemon", metavar="NAME", help="The job to begin with.")
def init(folder: str, example: str, quiet: bool | None) -> None:
    """Make a project that runs at once, overwriting nothing.

    \b
    Example: mrun init words --example wordcount
    """
    from mr_cli.cli.init import init

    init(folder, example, bool(quiet))


@mrun.command(params=[*options.PROJECT, options.WAIT])
@_job()
@click.option("--memo", is_flag=True, help="Also remove the answers of its memos.")
@click.option(
    "--old-answers", is_flag=True, help="Remove only answers of earlier code and versions."
)
def clean(job: str, memo: bool, old_answers: bool, **flags: Any) -> None:
    """Remove what mrun wrote for a job.

    \b
    Example: mrun clean jobs/wordcount.py
    """
    from mr_cli.cli.clean import clean, clean_old_answers

    if memo and old_answers:
        raise click.UsageError("Give --memo or --old-answers, not both.")
    if old_answers:
        return clean_old_answers(job, _given(flags))
    clean(job, _given(flags), memo)
