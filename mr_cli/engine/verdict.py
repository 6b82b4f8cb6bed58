"""Judging what a job's code, and all that it depends on, leave of the work that was kept."""

from typing import NamedTuple

from mr_cli.base.text import listed
from mr_cli.dependencies.compare import as_loading_found, describe, outdated
from mr_cli.dependencies.look import digest, look_again
from mr_cli.engine.report import FIRST_RUN
from mr_cli.engine.stage import LoadedJob
from mr_cli.store import generations
from mr_cli.store.records import Dependencies, Fingerprint, Seen
from mr_cli.store.store import Store

UNFINISHED = "an earlier run did not finish, so every key is reduced"


class Verdict(NamedTuple):
    generation: str
    map_side: Fingerprint  # The two fingerprints to go on with.
    reduce_side: Fingerprint
    reason: str | None = None
    remap: bool = False  # The generation is a new one, so every input must be mapped.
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
    state, known = stage.store.state, stage.store.generations
    committed = known.get(state.generation)
    loaded = dict(spec.map_side)
    loaded["mrun", "shape"] = Seen(None, digest(job.shape))
    if spec.settings.format == "path":  # Such a job sees where its inputs lie.
        loaded["mrun", "input folder"] = Seen(None, digest(stage.options.input))
    afresh = Fingerprint(spec.reduce_side, {})

    causes: list[tuple[str, str]] = []
    looked: Dependencies = {}  # So that a changed file is read once, however many have seen it.
    for name in [] if full else _likeliest_first(stage.store, list(known)):
        before = known[name]
        observed = before.observed
        if not causes or not outdated(before, loaded, observed, ticking):
            observed = look_again({k: looked.get(k, seen) for k, seen in observed.items()}, root)
            looked |= observed
        observed = as_loading_found(before.observed, observed, spec.observed)
        if found := outdated(before, loaded, observed, ticking):
            causes = causes or found
        elif name == state.generation:
            return _judge_reduce_side(job, name, Fingerprint(loaded, observed), ticking)
        else:
            reason = UNFINISHED
            if causes and committed:
                reason = f"{listed(describe(causes))} changed, and earlier work is reused"
            return Verdict(name, Fingerprint(loaded, observed), afresh, reason, refold=True)

    reason = "--full was given, so every input is mapped" if known else FIRST_RUN
    if not known and state.reported is not None:
        reason = "the store has a new format, so every input is mapped"
    reason = _reason(causes, "every input is mapped") if causes else reason
    globs = look_again({("glob", glob): Seen(None, b"") for glob in spec.settings.depends}, root)
    return Verdict(generations.new_name(), Fingerprint(loaded, globs), afresh, reason, True, True)


def _likeliest_first(store: Store, names: list[str]) -> list[str]:
    """The committed generation, and then those that would save the most work."""
    seconds = dict.fromkeys(names, 0.0)
    for batch in store.batches.values() if len(names) > 1 else ():
        seconds[batch.generation] += batch.seconds
    return sorted(names, key=lambda name: (name != store.state.generation, -seconds[name]))


def _judge_reduce_side(job: LoadedJob, name: str, kept: Fingerprint, ticking: bool) -> Verdict:
    spec, before = job.spec, job.stage.store.state.reduce_side
    assert before
    observed = look_again(before.observed, job.ref.root)
    if not (causes := outdated(before, spec.reduce_side, observed, ticking)):
        return Verdict(name, kept, Fingerprint(spec.reduce_side, observed))
    # `combine` runs in the reduce phase too, so what was read there may be in its totals.
    refold = spec.settings.combines and bool(before.observed)
    reason = _reason(causes, "every key is reduced")
    return Verdict(name, kept, Fingerprint(spec.reduce_side, {}), reason, refold=refold)


def _reason(causes: list[tuple[str, str]], outcome: str) -> str:
    reason = f"{listed(describe(causes))} changed, so {outcome}"
    kinds = {kind for kind, _ in causes}
    if kinds & {"date", "clock"} and "mapped" in outcome:
        return f"{reason}. To stay incremental, emit the record's time and compare it in reduce"
    if "clock" in kinds:
        return f"{reason}. To stay incremental, read just the date, or pass the time with --set"
    return reason
