"""Looking at jobs without running them. It takes no run's lock, and writes nothing."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from mr_cli import config
from mr_cli.disk import Disk
from mr_cli.engine import plan
from mr_cli.engine.link import Link, Setup
from mr_cli.engine.pending import pending_changes
from mr_cli.engine.run import places_and_files
from mr_cli.engine.session import Session
from mr_cli.errors import DamagedError, MrunError, UsageError
from mr_cli.executors.base import Executor
from mr_cli.executors.pool import Pool
from mr_cli.outputs.destination import destination_at
from mr_cli.outputs.publish import Publication
from mr_cli.report import FIRST_RUN
from mr_cli.store.results import Table
from mr_cli.store.store import Store
from mr_cli.text import counted, listed, redacted, shown


class NeverRunError(MrunError):
    """A job has no results yet."""

    job = ""


class Inspector(Session):
    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        super().__init__(flags, setup)
        self._open = ExitStack()
        self._opened: set[Link] = set()
        self.reasons = cache(self._reasons)

    def close(self) -> None:
        super().close()
        self._open.close()

    def executor(self, link: Link) -> Executor:
        return Pool(link.options.workers, lambda text: None)

    def open(self, link: Link) -> Store:
        """The job's store as of now, until `close`."""
        if link not in self._opened:
            try:
                self._open.enter_context(link.store.reading())
            except DamagedError as error:
                raise MrunError(f"{error}. The next run rebuilds it.") from None
            self._opened.add(link)
            link.check_owner()
        return link.store

    def table(self, link: Link) -> Table:
        if not self.open(link).state.output:
            named = f" --name {link.name}" if link.name != link.stem else ""
            command = f"mrun {shown(link.path)}{named}"
            error = NeverRunError(f"{link.name} has no results yet. Run `{command}`.")
            error.job = link.name
            raise error
        return link.table()

    side_table = table

    def _reasons(self, link: Link) -> list[str]:
        """Why a run would map or reduce anything, as the run itself would say it."""
        store = self.open(link)
        try:
            self.load(link)
            behind = [earlier.name for earlier in self.chain(link)[:-1] if self.reasons(earlier)]
        except NeverRunError as error:  # The job cannot even load without that side input.
            behind = [error.job]
        if behind:
            return [f"{listed(behind)} must run first"] if store.map_side else [FIRST_RUN]
        verdict = plan.judge(link, full=False)
        if verdict.remap:
            return [str(verdict.reason)]
        return [*filter(None, [verdict.reason]), *pending_changes(link, verdict)]

    def spoilt(self, link: Link) -> list[str]:
        """Why a run would write results though nothing else has changed."""
        store = self.open(link)
        if not store.state.output:
            return []
        try:
            store.check_segments()
        except DamagedError as error:
            return [f"{error}, so the store is rebuilt"]
        place, files = places_and_files(link, store.state)[0]
        before = store.get("published", {}).get(redacted(place), {})
        destination = destination_at(place, link.name, link.setup.disk)
        wrong = Publication(destination, link.name, files, before).survey()
        return (
            [f"{counted(len(wrong), 'result file')} to restore: {listed(wrong, 2)}"]
            if wrong
            else []
        )


def locate(word: str, flags: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The file and flags of a job that is given by its path, or by the name of its results."""
    try:
        return config.find_job(word, flags), dict(flags)
    except UsageError:
        root = config.resolve(None, flags).root
        name = config.job_stem(word)
        with Store(f"{root}/fs/reduce/{name}/.store", None, Disk()).reading() as store:
            if not store.get("owner"):
                raise
            path = os.path.normpath(f"{root}/{store.get('owner')}")
        return path, {**flags, "root": root, "name": name}


def repeatable(link: Link) -> bool:
    """Whether the job's file and name say all about how it was run."""
    partial = link.name != link.stem and link.name.endswith((".selected", f".{link.stem}"))
    return os.path.isfile(link.path) and not partial
