"""`mrun clean`: removing a job's results and store, and nothing of the user's."""

import os
import shutil
from contextlib import closing, suppress
from typing import Any

from mr_cli.base import config
from mr_cli.base.errors import DamagedError, MrunError
from mr_cli.base.text import counted, is_url, shown
from mr_cli.cli.console import Console
from mr_cli.engine.inspector import Inspector, locate
from mr_cli.engine.publishing import publications, results_publication
from mr_cli.engine.stage import Setup, Stage
from mr_cli.store.records import State


def clean(job: str, flags: dict[str, Any], memo: bool = False) -> None:
    path, flags = locate(job, flags)
    options = config.resolve(path, flags)
    console = Console(options)
    name = options.name or config.job_stem(path)
    jobs = {name: path, f"{name}.selected": path, **_private_copies(options, name)}
    memos = _memos_of(path, flags, console) if memo else []
    for one, file in jobs.items():
        stage = Stage(file, one, options, Setup(console))
        # Even with its store deleted, a manifest tells which results are the job's.
        if results_publication(stage, State.empty()).exists() or os.path.isdir(
            stage.store.paths.folder
        ):
            _clean(stage)
            console.note(f"{one}: removed its results and its store")
        elif one == name:
            console.note(f"{one}: nothing to remove")
    for function in memos:
        from mr_cli.memos.local import local_answers

        if local_answers(options.layout.memos).discard(function):
            console.note(f"{name}: removed the answers of {function}")


def clean_old_answers(job: str, flags: dict[str, Any]) -> None:
    path, flags = locate(job, flags)
    console = Console(config.resolve(path, flags))
    with closing(Inspector(flags, Setup(console))) as inspector:
        inspector.cleaned = stage = inspector.target(path)
        memos = inspector.load(stage).spec.memos
    removed = {name: state.old for name, state in memos.items() if state}
    for name in filter(removed.get, removed):
        console.note(f"{stage.name}: removed {counted(removed[name], 'old answer')} of {name}")
    if not any(removed.values()):
        console.note(f"{stage.name}: no old answers to remove")


def _memos_of(path: str, flags: dict[str, Any], console: Console) -> list[str]:
    """Those that the job's last runs used, and those that it defines or imports now."""
    from mr_cli.memos.local import check_format

    with closing(Inspector(flags, Setup(console))) as inspector:
        stage, names = inspector.target(path), set[str]()
        check_format(stage.memos)
        with suppress(DamagedError), stage.store.reading():
            names.update(n for run in stage.store.get("runs", []) for n in run.get("memos", ()))
        try:
            names.update(inspector.load(stage).spec.memos)
        except MrunError:
            if not names:
                raise
    return sorted(names)


def _private_copies(options: config.Options, name: str) -> dict[str, str]:
    """The earlier jobs that ran under a name of this job's, with their files."""
    copies = {}
    for copy in (job for job in options.layout.jobs() if job.startswith(f"{name}.")):
        with suppress(MrunError):
            path, _ = locate(copy, {"root": options.root, "state": options.state})
            stem = config.job_stem(path)
            if copy in (f"{name}{part}.{stem}" for part in ("", ".all", ".selected")):
                copies[copy] = path
    return copies


def _clean(stage: Stage) -> None:
    store, options = stage.store, stage.options
    with store.locked(stage.setup.listener.note if options.wait else None):
        with suppress(DamagedError), store.reading():
            stage.check_owner()
        removals = publications(stage, State.empty())
        for other in store.get("published", {}).keys() - removals.keys():
            stage.setup.listener.warn(
                f"what the last run wrote to {shown(other)} stays. See --output."
            )
        for publication in removals.values():
            with publication:
                publication.prepare()
                publication.finish()
        store.discard()
        shutil.rmtree(store.paths.folder)
    for folder in (store.segments.place, os.path.dirname(store.paths.folder)):
        if not is_url(folder):
            with suppress(OSError):  # It holds a user's files.
                os.rmdir(folder)
