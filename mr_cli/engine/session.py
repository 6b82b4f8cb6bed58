"""Chains of jobs: loading them, and bringing each up to date once, the earlier ones first."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from mr_cli import config
from mr_cli.config import Options
from mr_cli.engine.link import Link, Setup
from mr_cli.engine.run import Run
from mr_cli.engine.sources import selected
from mr_cli.errors import ChangedError, DamagedError, MrunError, UsageError, suggestion
from mr_cli.executors.base import ATTEMPTS, Executor
from mr_cli.executors.pool import Pool
from mr_cli.job.spec import JobRef, JobSpec
from mr_cli.report import Report
from mr_cli.store.results import Table
from mr_cli.text import os_error_text, shown


class Session:
    """Keeps workers warm from one round to the next. In a round, each job runs at most once."""

    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        self.flags = flags
        self.setup = setup
        self.links: dict[tuple[str, str], Link] = {}
        self._prefixes: dict[Link, tuple[str | None, str | None]] = {}
        self._done: dict[Link, Report | MrunError] = {}
        self._pins = ExitStack()
        self._began = time.time()

    def close(self) -> None:
        for link in self.links.values():
            link.executor.close()

    def executor(self, link: Link) -> Executor:
        options, echo = link.options, self.setup.listener.echo
        if not options.cluster:
            return Pool(options.workers, echo)
        from mr_cli.executors.cluster import Cluster

        return Cluster(options, link.store.segments.place, echo)

    def target(self, path: str) -> Link:
        """The link of a job that the user names."""
        options = config.resolve(path, self.flags)
        stem = config.job_stem(path)
        name = options.name or (f"{stem}.selected" if self.setup.selection else stem)
        prefixes = (None if name == stem else name, options.name if name != stem else None)
        return self._link(path, name, options, self.setup, prefixes)

    def run(self, path: str) -> Report:
        with self.round():
            return self.bring_up(self.target(path))

    @contextmanager
    def round(self) -> Iterator[None]:
        self._done.clear()
        self._began = time.time()
        with self._pins:
            yield

    def bring_up(self, link: Link) -> Report:
        """Run the job's chain. Every failure is told to the listener as a report of the job."""
        started = time.time()
        try:
            with _as_mrun_error():
                for attempt in range(1, ATTEMPTS + 1):
                    try:
                        self.load(link)
                        if not self.setup.watching:  # Which checks all its jobs together.
                            self.check_parameters([link])
                        self._check_selection(link)
                        return self._update(link, wait=link.options.wait or self.setup.watching)
                    except DamagedError as error:
                        if attempt == ATTEMPTS or not self._condemn(error):
                            raise
            raise AssertionError("the last attempt returns or raises")
        except MrunError as error:
            if link not in self._done:
                self._failed(link, Report.begin(link.name, started), error)
            raise

    def load(self, link: Link, above: tuple[Link, ...] = ()) -> None:
        """Load the job and those before it, unless their workers are still current."""
        if any(link.path == other.path for other in above):
            cycle = [other.title for other in (*above, link)]
            raise UsageError(f"the jobs wait for each other: {' -> '.join(cycle)}")
        above = (*above, link)
        tables = {}
        if link.workers_current():
            tables = {job: self._side_input(link, job, above) for job in link.side_inputs}
            link.loaded = all(
                tables[j][1].pages == t.pages for j, (_, t) in link.side_inputs.items()
            )
        while not link.loaded:
            options = link.options
            given = {job: table for job, (_, table) in tables.items()}
            ref = JobRef(link.path, options.root, options.set, options.verbose, given, {})
            answer = link.executor.load(ref)
            if isinstance(answer, JobSpec):
                link.spec, link.side_inputs, link.met = answer, tables, dict(answer.touched)
                link.loaded = True
            else:
                tables[answer.job] = self._side_input(link, answer.job, above)
        after = link.spec.settings.after or ()
        link.after = [
            self._earlier(link, j, False) for j in ([after] if isinstance(after, str) else after)
        ]
        if len({earlier.stem for earlier in link.after}) < len(link.after):
            raise UsageError(f"{link.title}: two jobs of AFTER have one name")
        for earlier in link.after:
            link.alone = earlier.alone = False
            self.load(earlier, above)

    def side_table(self, link: Link) -> Table:
        """The results of a job that another reads at its top level."""
        self._update(link, wait=True)
        return link.table()

    def chain(self, link: Link) -> list[Link]:
        """The job and all that it reads, the earlier ones first. Requires it to be loaded."""
        earlier = [*link.after, *(other for other, _ in link.side_inputs.values())]
        return list(dict.fromkeys([*(inner for e in earlier for inner in self.chain(e)), link]))

    def check_parameters(self, targets: list[Link]) -> None:
        links = [link for target in targets for link in self.chain(target)]
        read = [name for link in links for name in link.spec.parameters]
        for name in config.given_parameters(self.flags):
            if name not in read:
                raise UsageError(f"no job reads the parameter {name}.{suggestion(name, read)}")

    def _check_selection(self, target: Link) -> None:
        readers = [link for link in self.chain(target) if link.setup.selection and not link.after]
        found = [selected(link) for link in readers]
        for word in self.setup.selection:
            if not any(matches[word] for matches in found):
                raise UsageError(f"{word} matches no input in {shown(target.options.input)}")

    def _link(
        self,
        path: str,
        name: str,
        options: Options,
        setup: Setup,
        prefixes: tuple[str | None, str | None],
    ) -> Link:
        if (path, name) not in self.links:
            self.links[path, name] = link = Link(path, name, options, setup)
            link.executor = self.executor(link)
            self._prefixes[link] = prefixes
        return self.links[path, name]

    def _earlier(self, link: Link, job: str, side: bool) -> Link:
        """A name for the last job renames its chain. A selection reaches no side input."""
        path = config.absolute(os.path.join(os.path.dirname(link.path), job))
        if not os.path.isfile(path) and not os.path.isfile(path := f"{path}.py"):
            raise UsageError(f"{link.title} reads the results of {job}, but there is no such job")
        prefixes = self._prefixes[link]
        prefix = prefixes[side]
        options = config.resolve(path, self.flags, link.options.root)
        stem = config.job_stem(path)
        name = f"{prefix}.{stem}" if prefix else options.name or stem
        setup = link.setup._replace(selection=(), sample=None) if side else link.setup
        return self._link(path, name, options, setup, (prefix, prefixes[1]))

    def _side_input(self, link: Link, job: str, above: tuple[Link, ...]) -> tuple[Link, Table]:
        earlier = self._earlier(link, job, True)
        self.load(earlier, above)
        return earlier, self.side_table(earlier)

    def _update(self, link: Link, wait: bool) -> Report:
        if link not in self._done:
            store = link.store
            waiting = self.setup.listener.note if wait else None
            if any(other.store.folder == store.folder for other in self.chain(link)[:-1]):
                raise UsageError(f"two jobs of one chain have the name {link.name}")
            # Later jobs are locked before earlier ones, so no two runs wait for each other.
            with _as_mrun_error(), store.locked(link.name, waiting):
                self.load(link)
                for earlier in link.after:
                    self._update(earlier, wait=True)
                self._done[link] = self._run(link)
                self._pins.enter_context(store.pinned())
            if not self.setup.watching:
                link.executor.close()
        outcome = self._done[link]
        if isinstance(outcome, MrunError):
            raise outcome
        return outcome

    def _run(self, link: Link) -> Report:
        """Go again when the store turns out damaged, or when something changes under the run."""
        store = link.store
        report = Report.begin(link.name, self._began)
        attempt = 0
        while True:
            attempt += 1
            try:
                if link.damage:
                    self.setup.listener.warn(
                        f"{link.damage}. Rebuilding {link.name} from its inputs."
                    )
                    store.discard()
                    link.damage = None
                with _as_mrun_error(), store.writing(), _recording_failure(link, report):
                    Run(link, report, attempt >= ATTEMPTS).execute()
                self._began = time.time()
                return report
            except MrunError as error:
                link.executor.cancel()
                failure = self._final(link, error, attempt)
                if failure is error and isinstance(error, DamagedError):
                    raise
                if failure:
                    self._failed(link, report, failure)
                    raise failure from error.__cause__

    def _final(self, link: Link, error: MrunError, attempt: int) -> MrunError | None:
        """The failure to end the run with, or None after making ready for another attempt."""
        try:
            link.store.check_intact()
        except MrunError as deleted:
            return deleted
        if isinstance(error, ChangedError):
            if attempt > ATTEMPTS:
                return MrunError(f"{error} keeps changing while it is read")
            self.setup.listener.note(f"{link.name}: {error} changed during the run; going on", 1)
            time.sleep(0.02 * attempt)
            self.load(link)
            return None
        own = isinstance(error, DamagedError) and error.segments in (
            None,
            link.store.segments.place,
        )
        if own and attempt < ATTEMPTS:
            link.damage = str(error)
            return None
        return error

    def _condemn(self, error: DamagedError) -> bool:
        """Have the earlier job whose segments are damaged rebuilt."""
        for link in self.links.values():
            if link.store.segments.place == error.segments:
                link.damage = str(error)
                self._done.pop(link, None)
                return True
        return False

    def _failed(self, link: Link, report: Report, error: MrunError) -> None:
        self._done[link] = error
        report.update(ok=False, error=str(error), seconds=round(time.time() - report.started, 4))
        self.setup.listener.finished(report, None)


@contextmanager
def _as_mrun_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MrunError(os_error_text(error)) from error


@contextmanager
def _recording_failure(link: Link, report: Report) -> Iterator[None]:
    """For `status`. The disk that failed the run may fail this too."""
    try:
        yield
    except (ChangedError, DamagedError, UsageError, BrokenPipeError):
        raise
    except (MrunError, OSError) as error:
        link.executor.cancel()
        with suppress(MrunError, OSError):
            link.store.tidy(failed=True)
            seconds = round(time.time() - report.started, 4)
            link.store.record_run({**report, "ok": False, "error": str(error), "seconds": seconds})
        raise
