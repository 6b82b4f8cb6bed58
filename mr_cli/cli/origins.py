"""`mrun show --mapped` and `--raw`: where a key came from, as JSON Lines."""

from collections.abc import Iterable, Iterator
from itertools import chain
from tempfile import TemporaryDirectory

from mr_cli.base.errors import ChangedError, MrunError
from mr_cli.cli.typed_keys import candidates, result_of, unknown_key
from mr_cli.engine import plan
from mr_cli.engine.dispatch import in_order
from mr_cli.engine.inspector import Inspector
from mr_cli.engine.members import file_of
from mr_cli.engine.phases import Phases
from mr_cli.engine.scan import Inputs
from mr_cli.engine.stage import LoadedJob, Stage
from mr_cli.inputs import folder_at
from mr_cli.outputs.json_text import dumps
from mr_cli.outputs.lines import key_text
from mr_cli.protocol.steps import RecordsStep, Sourced, ValuesStep
from mr_cli.store.records import InputFolders, SplitName
from mr_cli.store.results import unabridged
from mr_cli.store.segments import Segments


def origins(inspector: Inspector, stage: Stage, word: str, raw: bool) -> Iterator[bytes]:
    """The values or records behind a key, even one that has no result."""
    job, results = inspector.load(stage), stage.results()
    result = result_of(results, word)
    step = ValuesStep(results, [result[0]] if result else candidates(word))
    found = chain.from_iterable(in_order(job, results.segments, step, stage.store.committed()))
    first = next(found, None)
    if first is None:
        raise unknown_key(results, word)
    values: Iterable[Sourced] = chain([first], found)
    if job.after and not job.spec.settings.tables:
        return _from_results(inspector, job, values, raw)
    if raw and job.after:
        return _rows(inspector, job, RecordsStep(step), {value.split for value in values})
    if raw:
        records = _map_again(job, RecordsStep(step), values)
        return (_line(r.split[0], line=str(r.line or "null"), record=r.text) for r in records)
    if job.spec.settings.tables:
        values = list(values)
        if not all(value.text for value in values):
            values = _map_again(job, RecordsStep(step, raw=False), values)
    return (_line(value.split[0], value=value.text) for value in values)


def _from_results(
    inspector: Inspector, job: LoadedJob, values: Iterable[Sourced], raw: bool
) -> Iterator[bytes]:
    earlier = {other.stage.stem: inspector.results(other.stage) for other in job.after}
    if raw:  # A result that emitted several values is shown once.
        values = {value.split: value for value in values}.values()
    for (name, token), _, text in values:
        stem = name.partition("/")[0]  # The name of a table may follow.
        line = earlier[stem].line(token) if stem in earlier else None
        if line is None:
            raise MrunError(f"the results of {name} have changed. Run {job.stage.name} again.")
        if raw:
            yield _line(name, record=unabridged(line).decode().rstrip())
        else:
            yield _line(name, key=key_text(line), value=text)


def _rows(
    inspector: Inspector, job: LoadedJob, step: RecordsStep, firsts: set[SplitName]
) -> Iterator[bytes]:
    """The rows behind a key of a table job, whose splits are whole pages of earlier results."""
    for other in job.after:
        inspector.results(other.stage)
    pages = [batch.splits for batch in plan.batches(job, {}, {}) if batch.first in firsts]
    if len(pages) < len(firsts):
        raise MrunError(f"the results that it reads have changed. Run {job.stage.name} again.")
    for row in chain.from_iterable(in_order(job, job.stage.store.segments, step, pages)):
        yield _line(row.split[0], record=row.text)


def _map_again(job: LoadedJob, step: RecordsStep, values: Iterable[Sourced]) -> Iterator[Sourced]:
    """Apply the step to the inputs that the values came from."""
    names = {value.split[0] for value in values}
    folder, phases = folder_at(job.stage.options.input), Phases(job)
    try:
        # Unpacked splits wait in a temporary folder, since only a run may write to the store.
        with TemporaryDirectory(prefix="mrun-") as spool:
            phases.segments = Segments(spool, job.stage.setup.disk)
            known = job.stage.store.state.splits
            stamps = {name: folder.stamp(name) for name in {file_of(n, known) for n in names}}
            job.stage.inspects_inputs = not known.keys().isdisjoint(stamps)
            inputs = Inputs(len(stamps), stamps, [], InputFolders())
            units = [batch.splits for batch in phases.planned(inputs, {}, spool=True).batches]
            yield from chain.from_iterable(in_order(job, phases.segments, step, units))
    except ChangedError as error:
        raise MrunError(f"{error} has changed or is gone. Run {job.stage.name} again.") from None


def _line(input: str, **fields: str) -> bytes:
    """A line of output. The `fields` are JSON already."""
    rest = ",".join(f'"{name}":{text}' for name, text in fields.items())
    return b'{"input":%b,%b}\n' % (dumps(input, True), rest.encode())
