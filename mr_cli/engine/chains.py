"""Chains of jobs: finding and naming the jobs that one reads, and loading them on workers."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.base import config
from mr_cli.base.errors import UsageError, suggestion
from mr_cli.base.places import lies_in
from mr_cli.base.text import shown
from mr_cli.dependencies.compare import differences
from mr_cli.dependencies.look import WRITTEN, content_seen, look_again
from mr_cli.engine.scan import selected
from mr_cli.engine.stage import Lineage, LoadedJob, Setup, Stage
from mr_cli.executors.base import Executor
from mr_cli.executors.pool import Pool
from mr_cli.protocol.job import JobRef, JobSpec
from mr_cli.store.records import Dependencies
from mr_cli.store.results import Snapshot

_CLASS = re.compile(rb"(?m)^\s*class |namedtuple\(")


class Chains(ABC):
    """Holds one stage for each job and name, however many jobs read it."""

    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        self.flags = flags
        self.setup = setup
        self.stages: dict[tuple[str, str], Stage] = {}
        self.jobs: dict[Stage, LoadedJob] = {}  # Each as it was last loaded.
        self.warm: set[Stage] = set()  # Those whose workers may still hold that job.
        self._executors: dict[Stage, Executor] = {}
        self._used: set[Stage] = set()

    def close(self) -> None:
        self.end_workers()

    def end_workers(self) -> None:
        """They start again if they are needed."""
        for executor in self._executors.values():
            executor.close()

    def executor(self, stage: Stage) -> Executor:
        options, echo = stage.options, self.setup.listener.echo
        if not options.cluster:
            return Pool(options.workers, echo)
        from mr_cli.executors.cluster.client import Cluster

        return Cluster(options, stage.store.segments.place, echo)

    @abstractmethod
    def side_results(self, job: LoadedJob) -> Snapshot:
        """The results of a job that another reads at its top level."""

    def adjusted(self, stage: Stage, ref: JobRef) -> JobRef:
        """With what this command asks of a job's memos."""
        return ref

    def target(self, path: str) -> Stage:
        """The stage of a job that the user names."""
        return self.held(self._named(path))

    def targets(self, paths: list[str]) -> list[Stage]:
        """Of several jobs. Hold each only at its turn: one before it may lend it options."""
        targets = list(map(self._named, paths))
        if len({stage.store.paths for stage in targets}) < len(targets):
            raise UsageError("two of the jobs have one name. Run each under its own --name.")
        if len(targets) > 1 and targets[0].options.changes:
            raise UsageError("a change stream holds one job's results. Run each job by itself.")
        return targets

    def _named(self, path: str) -> Stage:
        options, stem = config.resolve(path, self.flags), config.job_stem(path)
        given = None if options.name == stem else options.name
        if self.setup.selection:
            name = options.name or f"{stem}.selected"
            # A job may be read both ways: on the selection, and whole as a side input.
            lineage = Lineage(name, given and f"{given}.all")
        else:
            name, lineage = given or stem, Lineage(given, given)
        return Stage(path, name, options, self.setup, lineage)

    def load(self, stage: Stage, above: tuple[Stage, ...] = ()) -> LoadedJob:
        """Load the job and those before it. Workers are kept if nothing they read has changed."""
        if any(stage.path == other.path for other in above):
            cycle = [other.title for other in (*above, stage)]
            raise UsageError(f"the jobs wait for each other: {' -> '.join(cycle)}")
        self._used.add(stage)
        above = (*above, stage)
        job = self._load_workers(stage, above, [])
        names = job.spec.settings.after or ()
        stages = [
            self._earlier(stage, n, False) for n in ([names] if type(names) is str else names)
        ]
        if len({earlier.stem for earlier in stages}) < len(stages):
            raise UsageError(f"{stage.title}: two jobs of AFTER have one name")
        after = tuple(self.load(earlier, above) for earlier in stages)

        # Values may have classes of earlier jobs, which the workers must then load as those did.
        # Which jobs come before is known only now, so the workers may have to load again.
        lenders = _lenders([*after, *job.side_inputs.values()])
        if job.ref.earlier != _refs(lenders):
            self.warm.discard(stage)
            job = self._load_workers(stage, above, lenders)
        for lender in lenders:
            for (kind, name), seen in (lender.spec.map_side | lender.spec.reduce_side).items():
                if kind in ("parameter", "results"):
                    job.spec.map_side[kind, f"{name} (in {lender.stage.stem})"] = seen
        return job._replace(after=after)

    def drop_unused(self) -> None:
        """End the workers of the stages that nothing has loaded since the last call."""
        for key, stage in list(self.stages.items()):
            if stage not in self._used:
                self._executors.pop(self.stages.pop(key)).close()
                self.jobs.pop(stage, None)
                self.warm.discard(stage)
        self._used.clear()

    def check_parameters(self, targets: list[LoadedJob]) -> None:
        read = [
            name for target in targets for job in target.chain() for name in job.spec.parameters
        ]
        for name in config.given_parameters(self.flags):
            if name not in read:
                raise UsageError(f"no job reads the parameter {name}.{suggestion(name, read)}")

    def check_selection(self, target: LoadedJob) -> None:
        found = [selected(j) for j in target.chain() if j.stage.setup.selection and not j.after]
        for word in self.setup.selection:
            if not any(matches[word] for matches in found):
                place, advice = target.stage.options.input, ""
                if os.path.isdir(word) and not lies_in(word, place):
                    advice = f". To read that folder instead, use --input {shlex.quote(word)}"
                with suppress(UsageError):
                    config.find_job(word, self.flags)
                    advice = ". A run takes one job, and then inputs. Run each job, or use --all."
                raise UsageError(f"{word} matches no input in {shown(place)}{advice}")

    def _load_workers(
        self, stage: Stage, above: tuple[Stage, ...], lenders: list[LoadedJob]
    ) -> LoadedJob:
        """A job tells its side inputs one at a time, by failing to load without each."""
        options, executor = stage.options, self._executors[stage]
        sides: dict[str, LoadedJob] = {}
        results: dict[str, Snapshot] = {}

        def add_side_input(name: str) -> None:
            sides[name] = self.load(self._earlier(stage, name, True), above)
            results[name] = self.side_results(sides[name])

        if stage in self.warm and _unchanged(job := self.jobs[stage]):
            for name in job.side_inputs:
                add_side_input(name)
            # Pages say where they lie, so workers are also replaced when compaction has moved them.
            if all(results[name].pages == old.pages for name, old in job.ref.side_inputs.items()):
                return job._replace(side_inputs=sides)
        self.warm.discard(stage)
        while True:
            ref = JobRef(stage.path, options.root, options.set, options.verbose, dict(results), {})
            ref = ref._replace(
                earlier=_refs(lenders or _lenders(list(sides.values()))),
                input=options.input,
                memos=stage.memos.folder,
                no_kernel=options.no_kernel,
            )
            answer = executor.load(ref := self.adjusted(stage, ref))
            if isinstance(answer, JobSpec):
                break
            add_side_input(answer.job)
        self.jobs[stage] = LoadedJob(stage, executor, ref, answer, _cached(answer, ref.root), sides)
        self.warm.add(stage)
        return self.jobs[stage]

    def _earlier(self, stage: Stage, job: str, side_input: bool) -> Stage:
        path = config.absolute(os.path.join(os.path.dirname(stage.path), job))
        if not os.path.isfile(path) and not os.path.isfile(path := f"{path}.py"):
            raise UsageError(f"{stage.title} reads the results of {job}, but there is no such job")
        setup = stage.setup
        lineage = stage.lineage._replace(later=(*stage.lineage.later, stage.stem, stage.name))
        if side_input:  # A job looks keys up in it, so it must be whole.
            setup = setup._replace(selection=(), sample=None)
            lineage = lineage._replace(after_prefix=lineage.side_prefix)
        options = config.resolve(path, self.flags, stage.options.root, lineage.later)
        name = config.job_stem(path)
        if lineage.after_prefix:
            name = f"{lineage.after_prefix}.{name}"
        elif options.name and options.name != stage.options.name:  # From its own [job.NAME].
            name = options.name
        return self.held(Stage(path, name, options, setup, lineage))

    def held(self, new: Stage) -> Stage:
        """The stage with this file and name, which is `new` unless there is one already."""
        key = new.path, new.name
        if key not in self.stages:
            self._executors[new] = self.executor(new)
            self.stages[key] = new
        return self.stages[key]


def _cached(spec: JobSpec, root: str) -> Dependencies:
    """What a worker that has just loaded the job may hold in its memory."""
    read, written = spec.observed.read, {name for _, name in spec.observed.written}
    folders = {("listing", os.path.dirname(name) or ".") for name in written}
    found = {key: WRITTEN if key[1] in written or key in folders else read[key] for key in read}
    sides = spec.map_side | spec.reduce_side
    found |= {key: seen for key, seen in sides.items() if key[0] in ("package", "build")}
    for path, source in spec.sources.items():
        name = os.path.relpath(path, root)
        found["file", name] = content_seen(name, xxh3_128_digest(source))
    return found


def _unchanged(job: LoadedJob) -> bool:
    now = look_again(job.cached, job.ref.root)
    changed = differences(job.cached, now)
    job.cached.update(now)  # With the new stamps, a file that was only touched is hashed once.
    return not changed


def _lenders(jobs: list[LoadedJob]) -> list[LoadedJob]:
    """The jobs of these chains whose classes may depend on a parameter or a side input."""
    every = {inner.stage: inner for job in jobs for inner in job.chain()}
    varying = (job for job in every.values() if job.spec.parameters or job.side_inputs)
    return [job for job in varying if _CLASS.search(job.spec.sources[job.stage.path])]


def _refs(jobs: list[LoadedJob]) -> tuple[tuple[str, JobRef], ...]:
    return tuple((module, job.ref) for job in jobs for module in job.spec.modules)
