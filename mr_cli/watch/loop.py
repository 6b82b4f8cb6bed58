"""The loop of `mrun watch`."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from mr_cli import config
from mr_cli.engine.link import Link, Setup
from mr_cli.engine.session import Session
from mr_cli.errors import MrunError
from mr_cli.inputs.patterns import fixed_folder
from mr_cli.job.dependencies import look
from mr_cli.report import Listener
from mr_cli.text import is_url
from mr_cli.watch.events import Events, Interests

_RESCAN_SECONDS = 10
_RETRY_SECONDS = 2
_IDLE_SHARE = 1 / 200  # Of the time, at most, goes to rescans.
_QUIET_SECONDS = 0.002  # A file is often created, written and closed in one go.
_GATHER_SECONDS = 0.02
_ERROR_DELAY_SECONDS = 0.2
_ERROR_PATIENCE_SECONDS = 2


class Watch:
    def __init__(
        self,
        paths: list[str],
        selection: Sequence[str],
        flags: dict[str, Any],
        listener: Listener,
        failed: Callable[[dict[str, str]], None],
    ) -> None:
        """`failed` hears the error of each job that has one, once they have proved lasting."""
        self._paths, self._flags, self._failed = paths, flags, failed
        self._setup = Setup(listener, selection, watching=True)
        self._options = config.resolve(paths[0], flags)
        self._roots = {config.resolve(path, flags).root for path in paths}
        self._session = Session(flags, self._setup)
        self._configuration = self._configuration_now()
        self._parameters_checked = False
        self._day = time.localtime()[:3]

    def forever(self, output: int | None) -> None:
        try:
            with closing(Events(self._setup.listener.warn, output)) as events:
                self._loop(events)
        finally:
            self._session.close()

    def _loop(self, events: Events) -> None:
        told, rescan, cost = 0.0, False, 0.0
        while True:
            started = time.monotonic()
            errors, worked = self._round(rescan)
            cost = cost if worked else time.monotonic() - started
            woken = not self._options.poll and events.follow(self._interests())
            if errors and not woken and time.monotonic() < told + _ERROR_PATIENCE_SECONDS:
                # A file that is still being copied fails only for a moment.
                woken = events.wait(_ERROR_DELAY_SECONDS)
            if not (errors and woken and time.monotonic() < told + _ERROR_PATIENCE_SECONDS):
                self._failed(errors)
                told = time.monotonic()
            pause = max(_RESCAN_SECONDS, cost / _IDLE_SHARE)
            if errors:
                pause = max(_RETRY_SECONDS, cost / _IDLE_SHARE / 2)
            rescan = not (woken or events.wait(self._options.poll or pause))
            if not rescan:
                self._gather(events)
            if not errors:
                told = time.monotonic()

    def _gather(self, events: Events) -> None:
        """For a bounded time, so that a steady stream of changes cannot starve the rounds."""
        deadline = time.monotonic() + _GATHER_SECONDS
        time.sleep(self._options.interval / 1000)
        while events.wait(_QUIET_SECONDS) and time.monotonic() < deadline:
            pass

    def _round(self, rescan: bool) -> tuple[dict[str, str], bool]:
        """The error of each job that failed, and whether any had work to do."""
        try:
            self._refresh(rescan)
            targets = list(map(self._session.target, self._paths))
        except MrunError as error:
            return {config.job_stem(path): str(error) for path in self._paths}, False
        session = self._session
        errors, worked = {}, False
        with session.round():
            if not self._parameters_checked:
                self._check_parameters(targets)
            for link in targets:
                try:
                    report = session.bring_up(link)
                    worked |= bool(report.mapped or report.reduced)
                except MrunError as error:
                    errors[link.name] = str(error)
        self._flags["full"] = False
        for link in session.links.values():
            link.options = link.options._replace(full=False)
        return errors, worked

    def _check_parameters(self, targets: list[Link]) -> None:
        try:
            for link in targets:
                self._session.load(link)
        except MrunError:
            return  # The round meets it again, and reports it.
        self._session.check_parameters(targets)
        self._parameters_checked = True

    def _refresh(self, rescan: bool) -> None:
        configuration = self._configuration_now()
        if configuration != self._configuration:
            self._options = config.resolve(self._paths[0], self._flags)
            self._session.close()
            self._session = Session(self._flags, self._setup)
            self._configuration = configuration
        # A constant such as `date.today()` changes without any file changing.
        if rescan or self._day != time.localtime()[:3]:
            self._day = time.localtime()[:3]
            for link in self._session.links.values():
                if link.loaded and link.spec.timely:
                    link.loaded = False

    def _configuration_now(self) -> list[bytes]:
        return [look("file", config.CONFIG_FILE, root).digest for root in sorted(self._roots)]

    def _interests(self) -> Interests:
        paths = {*self._paths, *(f"{root}/{config.CONFIG_FILE}" for root in self._roots)}
        trees: dict[str, set[str]] = {}
        folders, ignored = set(), set()
        for link in self._session.links.values():
            root, place = link.options.root, link.options.input
            paths |= {link.path, f"{root}/fs"}
            ignored |= {f"{root}/fs", link.options.output, link.store.segments.place}
            for kind, name in link.met:
                path = os.path.normpath(os.path.join(root, name))
                if kind in ("file", "path", "code"):
                    paths |= {path, os.path.realpath(path)}
                elif kind == "listing":
                    folders.add(path)
            if not link.loaded:  # Any module beside it may be the one to mend.
                trees.setdefault(os.path.dirname(link.path), set()).add("**/*.py")
            if not hasattr(link, "spec"):
                continue
            for pattern in link.spec.settings.depends:
                top = fixed_folder(pattern)
                rest = pattern.removeprefix(f"{top}/")
                trees.setdefault(os.path.normpath(f"{root}/{top}"), set()).update(
                    [rest, f"{rest}/"]
                )
            if not link.spec.settings.after and not is_url(place):
                globs = ["**/*"] if link.setup.selection else link.spec.settings.input
                trees.setdefault(place, set()).update(globs)
        return Interests(trees, paths, folders, tuple(ignored))
