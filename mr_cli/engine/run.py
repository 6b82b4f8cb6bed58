"""One run of one job. A first run is an update from an empty catalog."""

import time
from contextlib import ExitStack, suppress

from mr_cli.engine import plan
from mr_cli.engine.link import Link
from mr_cli.engine.pending import pending_changes
from mr_cli.engine.phases import Phases, too_many_skips
from mr_cli.engine.sources import Source, source_of
from mr_cli.errors import MrunError
from mr_cli.job.dependencies import matches
from mr_cli.outputs.destination import destination_at
from mr_cli.outputs.files import Files, KeyFiles, result_files
from mr_cli.outputs.publish import Publication, Published
from mr_cli.report import Report
from mr_cli.store.pages import digest_of
from mr_cli.store.records import Batch, Node, State, total_counters
from mr_cli.store.results import Delta
from mr_cli.text import counted, redacted

_LISTED_SKIPS = 10


class Run:
    """Requires the link to be loaded, and its store to be locked and open for writing."""

    def __init__(self, link: Link, report: Report, last_attempt: bool) -> None:
        self._link = link
        self._store = link.store
        self._listener = link.setup.listener
        self._report = report
        self._last_attempt = last_attempt

    def execute(self) -> None:
        link, store, report = self._link, self._store, self._report
        link.check_owner()
        verdict = plan.judge(link, link.options.full, ticking=not link.clock_settled)
        if link.clock_settled and verdict.reads_clock:
            if verdict.rereduce or pending_changes(link, verdict):
                verdict = plan.judge(link, link.options.full)
                link.executor.close()  # A worker may have cached the time.
        for pattern in link.spec.settings.depends:
            if not matches(pattern, link.options.root):
                self._listener.warn(
                    f"{link.title}: DEPENDS has {pattern}, which matches no file."
                    " Its globs start at the project's root."
                )
        if verdict.rereduce:
            link.executor.prepare()
        phases = Phases(link, verdict, report.phases)
        started = time.monotonic()
        source = source_of(link, bool(verdict.remap), phases.run)
        report.phases["scan"] = round(time.monotonic() - started - report.phases.get("split", 0), 4)
        report["inputs"] = source.inputs
        if verdict.rereduce:
            self._start_over(verdict)
        before = store.committed()
        try:
            phases.map(source.batches)
        finally:
            report["mapped"] += len(phases.files) + phases.results
        after = [store.get(batch.id) for batch in source.batches]
        self._check_records(after)
        if not verdict.rereduce:
            self._explain(source, before, phases)
        state = phases.reduce(store.state, _nodes(before), _nodes(after))
        report["reduced"] = phases.reduced
        phases.check_steady(strict=not self._last_attempt)
        state = state._replace(
            batches=[batch.id for batch in after],
            cuts=source.cuts,
            folders=source.folders,
            reduce_side=verdict.reduce_side,
            output=link.spec.settings.output,
            key_columns=link.spec.settings.key_columns,
            modules=link.modules(),
        )
        self._conclude(state, after, self._commit_and_publish(state, verdict))
        link.clock_settled = link.setup.watching

    def _start_over(self, verdict: plan.Verdict) -> None:
        """Forget what the verdict condemns. The results stay until new ones replace them."""
        store, link = self._store, self._link
        self._tell(verdict.reason)
        if verdict.remap:
            state = store.state._replace(batches=[], cuts={}, partitions=[], reduce_side=None)
            map_side = verdict.map_side._replace(observed=dict(verdict.map_side.observed))
            records = {"state": state, "map side": map_side, "owner": link.title}
            store.record({**dict.fromkeys(store.batches), **records})

    def _explain(self, source: Source, before: list[Batch], phases: Phases) -> None:
        changes = plan.input_changes(
            source.batches,
            before,
            phases.index,
            lambda old, _: old.name[0] in phases.files,
        )
        self._tell("; ".join(changes))

    def _tell(self, reason: str | None) -> None:
        if reason:
            self._report["reason"] = reason
            self._listener.reason(self._link.name, reason)

    def _check_records(self, batches: list[Batch]) -> None:
        if not any(batch.records for batch in batches):
            if skips := [skip for batch in batches for skip in batch.skips]:
                raise too_many_skips("every record is bad", skips)

    def _commit_and_publish(self, state: State, verdict: plan.Verdict) -> dict[str, Published]:
        link, store = self._link, self._store
        started = time.monotonic()
        before = store.get("published", {})
        with ExitStack() as stack:
            publications = {}
            store.check_intact()
            for place, files in places_and_files(link, state):
                if not link.setup.scratch:
                    destination = destination_at(place, link.name, link.setup.disk)
                    name = redacted(place)
                    publication = Publication(destination, link.name, files, before.get(name, {}))
                    publications[name] = stack.enter_context(publication)
                    publication.prepare()
            records = {"map side": verdict.map_side, "owner": link.title}
            if (
                state != store.state
                or store.map_side != verdict.map_side
                or store.get("owner") != link.title
            ):
                store.commit(state, **records)
            published = {name: publication.finish() for name, publication in publications.items()}
        self._report.phases["publish"] = round(time.monotonic() - started, 4)
        return published

    def _conclude(
        self, state: State, batches: list[Batch], published: dict[str, Published]
    ) -> None:
        link, store, report = self._link, self._store, self._report
        skips = [skip for batch in batches for skip in batch.skips]
        table = link.table()
        delta = Delta(
            table, None if state.reported is None else table._replace(pages=state.reported)
        )
        report.update(
            ok=True,
            results=delta.table.rows,
            changed=delta.size(),
            skipped=len(skips),
            counters=total_counters(batches, state.partitions),
            digest=digest_of(state.results),
            output=None if link.setup.scratch else output_place(link, state),
            seconds=round(time.time() - report.started, 4),
        )
        if skips and report.mapped:
            lines = [f"  {where}: {reason}" for where, reason in skips[-_LISTED_SKIPS:]]
            more = " (`mrun status` lists all)" if len(skips) > _LISTED_SKIPS else ""
            headline = f"{link.name} skipped {counted(len(skips), 'bad record')}{more}:"
            self._listener.warn("\n".join([headline, *lines]))
        self._listener.finished(report, delta)
        # Only now are the changes reported: a run that dies before this tells them next time.
        records: dict[str, object] = {}
        if state.reported != state.results:
            records["state"] = state._replace(reported=state.results)
        if published != store.get("published"):
            records["published"] = published
        if records or not link.setup.watching:
            store.record_run(dict(report), **records)
        # The results are out. A disk too full to compact on fails nothing.
        with suppress(OSError, MrunError):
            store.tidy()


def places_and_files(link: Link, state: State) -> list[tuple[str, Files]]:
    segments = link.store.segments
    return [
        (link.options.output, result_files(link.name, segments, state)),
        (link.groups_place, KeyFiles(link.name, segments, state.groups)),
    ]


def output_place(link: Link, state: State) -> str | None:
    if state.output == "none":
        return None
    ending = "/" if state.output == "files" else f".{state.output}"
    return redacted(f"{link.options.output.rstrip('/')}/{link.name}{ending}")


def _nodes(batches: list[Batch]) -> list[Node]:
    return [node for batch in batches for node in batch.nodes]
