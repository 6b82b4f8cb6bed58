"""Chains of jobs: finding and naming the jobs that one reads, and loading them."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from mr_cli import config
from mr_cli.engine.link import Link, Prefixes, Setup
from mr_cli.engine.sources import selected
from mr_cli.errors import UsageError, suggestion
from mr_cli.executors.base import Executor
from mr_cli.executors.pool import Pool
from mr_cli.job.spec import JobRef, JobSpec
from mr_cli.store.results import Table
from mr_cli.text import shown

_CLASS = re.compile(rb"(?m)^\s*class |namedtuple\(")


class Chains(ABC):
    """Holds one link for each job and name, however many jobs read it."""

    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        self.flags = flags
        self.setup = setup
        self.links: dict[tuple[str, str], Link] = {}
        self._used: set[Link] = set()

    def close(self) -> None:
        for link in self.links.values():
            link.executor.close()

    def executor(self, link: Link) -> Executor:
        options, echo = link.options, self.setup.listener.echo
        if not options.cluster:
            return Pool(options.workers, echo)
        from mr_cli.executors.cluster import Cluster

        return Cluster(options, link.store.segments.place, echo)

    @abstractmethod
    def side_table(self, link: Link) -> Table:
        """The results of a job that another reads at its top level."""

    def target(self, path: str) -> Link:
        """The link of a job that the user names."""
        options, stem = config.resolve(path, self.flags), config.job_stem(path)
        given = None if options.name == stem else options.name
        if self.setup.selection:
            name = options.name or f"{stem}.selected"
            # A job may be read both ways: on the selection, and whole as a side input.
            prefixes = Prefixes(name, given and f"{given}.all")
        else:
            name, prefixes = given or stem, Prefixes(given, given)
        return self._held(Link(path, name, options, self.setup, prefixes))

    def load(self, link: Link, above: tuple[Link, ...] = ()) -> None:
        """Load the job and those before it, unless their workers are still current."""
        if any(link.path == other.path for other in above):
            cycle = [other.title for other in (*above, link)]
            raise UsageError(f"the jobs wait for each other: {' -> '.join(cycle)}")
        self._used.add(link)
        above = (*above, link)
        self._load_workers(link, above, [])
        after = link.spec.settings.after or ()
        jobs = [after] if isinstance(after, str) else after
        link.after = [self._earlier(link, job, side=False) for job in jobs]
        if len({earlier.stem for earlier in link.after}) < len(link.after):
            raise UsageError(f"{link.title}: two jobs of AFTER have one name")
        for earlier in link.after:
            link.alone = earlier.alone = False
            self.load(earlier, above)
        self._borrow_classes(link, above)

    def chain(self, link: Link) -> list[Link]:
        """The job and all that it reads, the earlier ones first. Requires it to be loaded."""
        earlier = (inner for other in link.earlier() for inner in self.chain(other))
        return list(dict.fromkeys([*earlier, link]))

    def drop_unused(self) -> None:
        """End the workers of the jobs that nothing has loaded since the last call."""
        for key, link in list(self.links.items()):
            if link not in self._used:
                self.links.pop(key).executor.close()
        self._used.clear()

    def check_parameters(self, targets: list[Link]) -> None:
        links = [link for target in targets for link in self.chain(target)]
        read = [name for link in links for name in link.spec.parameters]
        for name in config.given_parameters(self.flags):
            if name not in read:
                raise UsageError(f"no job reads the parameter {name}.{suggestion(name, read)}")

    def check_selection(self, target: Link) -> None:
        readers = [link for link in self.chain(target) if link.setup.selection and not link.after]
        found = [selected(link) for link in readers]
        for word in self.setup.selection:
            if not any(matches[word] for matches in found):
                raise UsageError(f"{word} matches no input in {shown(target.options.input)}")

    def _lenders(self, links: list[Link]) -> list[Link]:
        """The jobs of these chains whose classes may depend on a parameter or a side input."""
        every = dict.fromkeys(inner for link in links for inner in self.chain(link))
        varying = (link for link in every if link.spec.parameters or link.side_inputs)
        return [link for link in varying if _CLASS.search(link.spec.sources[link.path])]

    def _borrow_classes(self, link: Link, above: tuple[Link, ...]) -> None:
        """Which jobs come before it is known only once it has loaded, so it may load twice."""
        lenders = self._lenders(link.earlier())
        if link.ref.earlier != _refs(lenders):
            link.loaded = False
            self._load_workers(link, above, lenders)
        for lender in lenders:
            for (kind, name), seen in (lender.spec.map_side | lender.spec.reduce_side).items():
                if kind in ("parameter", "results"):
                    link.spec.map_side[kind, f"{name} (in {lender.stem})"] = seen

    def _load_workers(self, link: Link, above: tuple[Link, ...], lenders: list[Link]) -> None:
        """A job tells its side inputs one at a time, by failing to load without them."""
        sides = {}
        if link.workers_current():
            sides = {job: self._side_input(link, job, above) for job in link.side_inputs}
            # Pages say where they lie, so workers also give way when compaction has moved them.
            link.loaded = _pages(sides) == _pages(link.side_inputs)
        while not link.loaded:
            options = link.options
            tables = {job: table for job, (_, table) in sides.items()}
            earlier = _refs(lenders or self._lenders([side for side, _ in sides.values()]))
            link.ref = JobRef(
                link.path, options.root, options.set, options.verbose, tables, {}, earlier
            )._replace(input=options.input, output=options.output)
            answer = link.executor.load(link.ref)
            if isinstance(answer, JobSpec):
                link.spec, link.side_inputs, link.met = answer, sides, dict(answer.touched)
                link.loaded = True
            else:
                sides[answer.job] = self._side_input(link, answer.job, above)

    def _side_input(self, link: Link, job: str, above: tuple[Link, ...]) -> tuple[Link, Table]:
        earlier = self._earlier(link, job, side=True)
        self.load(earlier, above)
        return earlier, self.side_table(earlier)

    def _earlier(self, link: Link, job: str, side: bool) -> Link:
        path = config.absolute(os.path.join(os.path.dirname(link.path), job))
        if not os.path.isfile(path) and not os.path.isfile(path := f"{path}.py"):
            raise UsageError(f"{link.title} reads the results of {job}, but there is no such job")
        setup, prefixes = link.setup, link.prefixes
        if side:  # A job looks keys up in it, so it must be whole.
            setup = setup._replace(selection=(), sample=None)
            prefixes = Prefixes(prefixes.side, prefixes.side)
        later = (*link.later, link.stem, link.name)
        options = config.resolve(path, self.flags, link.options.root, later)
        name = config.job_stem(path)
        if prefixes.after:
            name = f"{prefixes.after}.{name}"
        elif options.name and options.name != link.options.name:  # From its own [job.NAME].
            name = options.name
        earlier = Link(path, name, options, setup, prefixes)
        earlier.later = later
        return self._held(earlier)

    def _held(self, new: Link) -> Link:
        key = new.path, new.name
        if key not in self.links:
            new.executor = self.executor(new)
            self.links[key] = new
        return self.links[key]


def _refs(links: list[Link]) -> tuple[tuple[str, JobRef], ...]:
    return tuple((module, link.ref) for link in links for module in link.spec.modules)


def _pages(sides: Mapping[str, tuple[Link, Table]]) -> list[object]:
    return [(link, table.pages) for link, table in sides.values()]
