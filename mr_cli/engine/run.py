"""One run of one job, from its scan to its report. A first run is an update from nothing."""

import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

from mr_cli.base.errors import ChangedError, DamagedError, MrunError, UsageError, as_mrun_error
from mr_cli.base.text import counted, listed
from mr_cli.dependencies.compare import differences
from mr_cli.dependencies.look import look_again, matches
from mr_cli.dependencies.tracker import Tracker
from mr_cli.engine import skips
from mr_cli.engine.guards import check_members
from mr_cli.engine.pending import pending
from mr_cli.engine.phases import Phases
from mr_cli.engine.planner import Planner
from mr_cli.engine.publishing import output_place, prepare, publications
from mr_cli.engine.report import Report
from mr_cli.engine.reuse import Reuse
from mr_cli.engine.rules import check_rules
from mr_cli.engine.scan import Inputs, scan
from mr_cli.engine.skips import skips_of
from mr_cli.engine.stage import LoadedJob
from mr_cli.engine.tree import retyped
from mr_cli.engine.verdict import UNFINISHED, Verdict, judge
from mr_cli.outputs import output_named
from mr_cli.outputs.publish import Published
from mr_cli.store import history
from mr_cli.store.pages import digest_of
from mr_cli.store.records import Batch, State, total_counters
from mr_cli.store.results import Delta


class Demands(NamedTuple):
    full: bool  # Map everything again.
    retry_skipped: bool
    repeated: bool  # A watch has run the job before.
    last_attempt: bool  # A side file that keeps changing is now a warning, and not an error.


class Run:
    """Requires the job's store to be locked."""

    def __init__(self, job: LoadedJob, report: Report, demands: Demands, mapped: set[str]) -> None:
        """`mapped` gains each mapped file. Like `report`, it lasts through all attempts."""
        self._mapped_files = mapped
        self._job, self._stage, self._store = job, job.stage, job.stage.store
        self._listener = job.stage.setup.listener
        self._report = report
        self._demands = demands
        self._tracker: Tracker | None = None
        self._workers_ended = False  # New ones would load the job, and write its output again.

    def execute(self) -> None:
        with self._store.writing():
            try:
                with as_mrun_error():
                    self._execute()
            except MrunError as error:
                self._job.executor.cancel()
                self._count_memos()
                if not isinstance(error, ChangedError | DamagedError | UsageError):
                    with suppress(MrunError, OSError):  # The disk that failed may fail this too.
                        self._store.tidy(failed=True)
                        self._store.record_run(dict(self._report.failed(error)))
                raise
            except KeyboardInterrupt:
                self._job.executor.cancel()  # It lets paid calls end, unless interrupted again.
                raise

    def _execute(self) -> None:
        job, store, report = self._job, self._store, self._report
        self._stage.check_owner()
        verdict = self._judge()
        reuse = Reuse(store, verdict.generation, self._demands.retry_skipped)
        self._tracker = tracker = self._track(verdict)
        phases = Phases(job, report.phases, tracker)
        phases.mapped_files = self._mapped_files
        earlier = phases.mapped

        with phases.timed("scan"):
            inputs = scan(job, expect=verdict.rereduce)
        report["inputs"] = inputs.number
        planner = self._planner(inputs, reuse)
        if not (settled := phases.plan(planner)):
            report["inputs"] = planner.plan.inputs
            check_members(job, report.inputs)

        if verdict.reason != UNFINISHED or not report.reason:  # Else this run is trying again.
            self._tell(verdict.reason)
        if verdict.remap:
            full = self._demands.full
            store.begin_generation(verdict.generation, verdict.map_side, self._stage.title, full)
        if job.spec.decoding:
            self._listener.note(f"{self._stage.name}: {job.spec.decoding}", 1)
        before = store.committed()
        try:
            after = phases.map(planner, settled, reuse)
        finally:
            report["mapped"] += phases.mapped - earlier
        report["inputs"], planned, known = planner.plan
        removals = False
        if not verdict.rereduce:
            reasons, removals = reuse.explained(after, phases.mapped_files)
            self._tell("; ".join(reasons))

        if not verdict.refold and retyped(before, after):
            reason = "the types of the columns changed, so every key is reduced"
            verdict = verdict._replace(reason=reason, refold=True)
            self._tell(reason)
        checked = check_rules(job, phases, planned, after, known, new_code=verdict.rereduce)
        reduced = phases.reduce(verdict, before, after)
        report["reduced"] = sum(outcome.keys for outcome in reduced)
        state, changed = phases.sort(store.state, reduced, afresh=verdict.rereduce)
        # Otherwise the pages that it changed were not those that were last reported.
        comparable = not verdict.rereduce and store.state.reported == store.state.results
        self._check_steady(
            tracker, verdict.generation, worked=bool(phases.mapped or report.reduced)
        )

        state = state._replace(
            batches=[batch.id for batch in after],
            generation=verdict.generation,
            splits=known,
            folders=inputs.folders,
            reduce_side=verdict.reduce_side,
            output=job.spec.settings.output,
            key_columns=job.spec.settings.key_columns,
            modules=job.modules(),
            checked=checked,
            parts=job.spec.settings.parts,
        )
        with phases.timed("publish"):
            published = self._commit_and_publish(state, verdict, removals)
        if warning := skips.warning(self._stage.name, skips_of(before), skips_of(after), known):
            self._listener.warn(warning)
        by_values = not job.spec.settings.frames
        if verdict.rereduce and report.reduced and by_values and not self._stage.results().rows:
            self._listener.note(
                f"{self._stage.name}: {counted(report.reduced, 'key')} gave only None, which is no"
                " result. Does reduce lack a `return`?"
            )
        self._conclude(state, after, published, changed if comparable else None)

    def _judge(self) -> Verdict:
        job, full, repeated = self._job, self._demands.full, self._demands.repeated
        for pattern in job.spec.settings.depends:
            if not matches(pattern, job.ref.root):
                self._listener.warn(
                    f"{self._stage.title}: DEPENDS has {pattern}, which matches no file."
                    " Its globs start at the project's root."
                )
        verdict = judge(job, full, ticking=not repeated)
        # In a watch, the time of day counts only when there is an update to make anyway.
        if repeated and verdict.reads_clock and (verdict.rereduce or pending(job)):
            job.executor.close()  # A worker may have cached the time.
            return judge(job, full)
        if repeated and verdict.rereduce:
            # A side file may have changed just after the warm workers were found to be current.
            if differences(job.cached, look_again(job.cached, job.ref.root)):
                job.executor.close()
        return verdict

    def _planner(self, inputs: Inputs, reuse: Reuse) -> Planner:
        job, store, known = self._job, self._store, reuse.cuts()
        serving = store.committed() if known and not reuse.retry_skipped else []
        # Which kept work serves a batch depends on the whole plan, so only without any can mapping
        # begin sooner. Calls that may be paid for wait too, until all inputs prove readable.
        waits = store.kept(reuse.generation) or job.spec.settings.concurrency or job.spec.memos
        mapped = b"".join(batch.keys for batch in serving)
        return Planner(
            job, inputs, known, mapped=mapped, early=not (waits or self._stage.setup.sample)
        )

    def _track(self, verdict: Verdict) -> Tracker:
        job, state = self._job, self._store.state
        earlier = (self._store.generations.get(state.generation), state.reduce_side)
        observed = [side.observed if side else {} for side in earlier]
        tracker = Tracker(
            job.ref.root, (verdict.map_side, verdict.reduce_side), job.cached, observed
        )
        tracker.note(job.spec.observed._replace(memos=dict.fromkeys(job.spec.memos, (0, 0))), True)
        return tracker

    def _count_memos(self) -> None:
        """Add this attempt's hits and calls to the report."""
        tracker, self._tracker, totals = self._tracker, None, self._report.memos
        for name, (hits, calls) in tracker.memos.items() if tracker else ():
            from mr_cli.memos.usage import size

            old = totals.get(name, {"hits": 0, "calls": 0})
            use = {"hits": old["hits"] + hits, "calls": old["calls"] + calls}
            totals[name] = {**use, "bytes": size(self._stage.memos, name)}

    def _tell(self, reason: str | None) -> None:
        if reason:
            self._report["reason"] = reason
            self._listener.reason(self._stage.name, reason)

    def _check_steady(self, tracker: Tracker, generation: str, worked: bool) -> None:
        """If a side file has changed since the job read it, two versions may have been used."""
        if tracker.reads_own_output() and not self._stage.setup.watching:
            self._job.executor.close()  # The job may finish writing only as its process ends.
            self._workers_ended = True
        tracker.settle()
        if worked and (moved := listed(tracker.changed())):
            self._store.record_progress(generation, [], tracker.unsaved())
            if not self._demands.last_attempt:
                raise ChangedError(moved)
            self._listener.warn(
                f"{moved} keeps changing, so the next run starts over. If it cannot change a"
                ' result, leave it out with a "!" in DEPENDS.'
            )

    def _commit_and_publish(
        self, state: State, verdict: Verdict, removals: bool
    ) -> dict[str, Published]:
        stage, store = self._stage, self._store
        store.check_intact()
        if state.parts:  # Whatever the output, the parts must make up tables.
            from mr_cli.outputs.parts import part_tables

            part_tables(stage.results(state))
        places = {} if stage.setup.scratch else publications(stage, state)
        with ExitStack() as stack:
            for publication in places.values():
                stack.enter_context(publication)
            try:
                warm = bool(self._report.reduced) and not self._workers_ended
                prepare(self._job, places.values(), warm)
            except BaseException:
                self._job.executor.cancel()  # No worker may write while the drafts are removed.
                raise
            store.commit(state, verdict.map_side, stage.title, quick_too=removals)
            return {place: publication.finish() for place, publication in places.items()}

    def _conclude(
        self,
        state: State,
        batches: list[Batch],
        published: dict[str, Published],
        changed: int | None,
    ) -> None:
        stage, store, report = self._stage, self._store, self._report
        self._count_memos()
        results = stage.results()
        reported = None if state.reported is None else results._replace(pages=state.reported)
        delta = Delta(
            results, reported, state.history, output_named(state.output, state.parts).keeps_groups
        )
        report.update(
            ok=True,
            results=results.rows,
            changed=delta.size() if changed is None else changed,
            skipped=len(skips_of(batches)),
            counters=total_counters(batches, state.partitions),
            digest=digest_of(state.results),
            output=None if stage.setup.scratch else output_place(stage, state),
            seconds=round(time.time() - report.started, 4),
        )
        self._listener.finished(report, delta)

        # Only now do the changes count as reported. If the run dies first, the next one tells them.
        records: dict[str, object] = {}
        followed = stage.options.since is not None and not stage.lineage.later
        if (told := history.reported(state, followed)) != state:
            records["state"] = told
        if published != store.get("published"):
            records["published"] = published
        if records or not stage.setup.watching:
            store.record_run(dict(report), **records)
        # The results are out, so a disk that is too full to compact on is no failure.
        with suppress(OSError, MrunError):
            store.tidy()
