"""Judging what a job's code, and all that it depends on, leave of the work that was kept."""

from typing import NamedTuple

from mr_cli.dependencies.look import complete_all, describe, digest, look_again, outdated
from mr_cli.engine.stage import LoadedJob
from mr_cli.report import FIRST_RUN
from mr_cli.store.records import Fingerprint, Seen
from mr_cli.text import listed


class Verdict(NamedTuple):
    map_side: Fingerprint  # The two fingerprints to go on with.
    reduce_side: Fingerprint
    reason: str | None = None
    remap: bool = False  # Every input must be mapped again.
    refold: bool = False  # What `combine` made of the nodes must be made again.

    @property
    def rereduce(self) -> bool:
        return self.reason is not None

    @property
    def reads_clock(self) -> bool:
        return any(k == "clock" for k, _ in (*self.map_side.observed, *self.reduce_side.observed))


def judge(job: LoadedJob, full: bool, ticking: bool = True) -> Verdict:
    """Without `ticking`, a job that reads the time of day is outdated only by a new date."""
    stage, spec, root = job.stage, job.spec, job.ref.root
    before, reduced = stage.store.map_side, stage.store.state.reduce_side
    loaded = complete_all(spec.map_side, root, before.loaded if before else {})
    loaded["mrun", "shape"] = Seen(None, digest(stage.setup.shape))
    if spec.settings.format == "path":  # Such a job sees where its inputs lie.
        loaded["mrun", "input folder"] = Seen(None, digest(stage.options.input))
    afresh = Fingerprint(spec.reduce_side, {})

    reason = FIRST_RUN if before is None else "--full was given, so every input is mapped"
    if before and not full:
        observed = look_again(before.observed, root)
        causes = outdated(before, loaded, observed, ticking)
        reason = _reason(causes, "every input is mapped") if causes else ""
    if reason:
        globs = {("glob", pattern): Seen(None, b"") for pattern in spec.settings.depends}
        return Verdict(Fingerprint(loaded, look_again(globs, root)), afresh, reason, True, True)

    kept = Fingerprint(loaded, observed)
    if reduced is None:
        return Verdict(kept, afresh, "an earlier run did not finish, so every key is reduced")
    observed = look_again(reduced.observed, root)
    causes = outdated(reduced, spec.reduce_side, observed, ticking)
    if not causes:
        return Verdict(kept, Fingerprint(spec.reduce_side, observed))
    # `combine` runs in the reduce phase too, so what was read there may be in its totals.
    refold = spec.settings.combines and bool(reduced.observed)
    return Verdict(kept, afresh, _reason(causes, "every key is reduced"), refold=refold)


def _reason(causes: list[tuple[str, str]], outcome: str) -> str:
    reason = f"{listed(describe(causes))} changed, so {outcome}"
    kinds = {kind for kind, _ in causes}
    if kinds & {"date", "clock"} and "mapped" in outcome:
        return f"{reason}. To stay incremental, emit the record's time and compare it in reduce"
    if "clock" in kinds:
        return f"{reason}. To stay incremental, read just the date, or pass the time with --set"
    return reason
