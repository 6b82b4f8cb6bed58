"""What a stage publishes, and where."""

from collections import deque
from collections.abc import Collection
from itertools import zip_longest

from mr_cli.base.text import is_url, redacted
from mr_cli.engine.dispatch import Work, dispatch
from mr_cli.engine.stage import LoadedJob, Stage
from mr_cli.outputs import output_named
from mr_cli.outputs.base import CommittedResults, FileSet
from mr_cli.outputs.destination import Destination
from mr_cli.outputs.drafts import write_drafts
from mr_cli.outputs.publish import Publication
from mr_cli.protocol.steps import DraftStep
from mr_cli.store.records import State

_FEW_DRAFTS = 500  # Fewer are written in less time than it takes to send them to workers.


def publications(stage: Stage, state: State) -> dict[str, Publication]:
    """One publication for the results and one for the group files, by their places."""
    files = FileSet({})
    if state.groups:
        from mr_cli.outputs.key_files import key_files

        files = key_files(stage.results()._replace(pages=state.groups), ".jsonl")
    return {
        redacted(stage.options.output): results_publication(stage, state),
        stage.layout.groups: _publication(stage, stage.layout.groups, files),
    }


def results_publication(stage: Stage, state: State) -> Publication:
    results = stage.results(state)
    source = CommittedResults(results, state.key_columns, state.reported)
    files = output_named(state.output or "none", state.parts).files(source)
    return _publication(stage, stage.options.output, files)


def prepare(job: LoadedJob, pending: Collection[Publication], warm: bool) -> None:
    """Write and sync all drafts. If they are many, and workers run (`warm`), those write them."""
    stage, segments = job.stage, job.stage.store.segments
    # The kernel creates one file at a time in a folder, so the pages of the two folders alternate,
    # and workers seldom wait for each other.
    turns = zip_longest(*[publication.begin() for publication in pending])
    pages = [drafts for turn in turns for drafts in turn if drafts]
    few = sum(len(drafts.paths) for drafts in pages) < _FEW_DRAFTS
    if few or stage.options.cluster or not warm:
        for drafts in pages:
            write_drafts(stage.setup.disk, segments, drafts)
    else:
        stage.setup.listener.phase(stage.name, "publish", len(pages))
        for _, units, done in dispatch(job, segments, Work(DraftStep, deque(pages))):
            if done.error:
                raise done.error
            stage.setup.listener.advance(len(units))
    for publication in pending:
        publication.sync()


def output_place(stage: Stage, state: State) -> str | None:
    ending = output_named(state.output, state.parts).ending_for(stage.results(state))
    return ending and redacted(f"{stage.options.output.rstrip('/')}/{stage.name}{ending}")


def _publication(stage: Stage, place: str, files: FileSet) -> Publication:
    kind = Destination
    if is_url(place):
        from mr_cli.outputs.remote_destination import RemoteDestination

        kind = RemoteDestination
    before = stage.store.get("published", {}).get(redacted(place), {})
    return Publication(kind(place, stage.name, stage.setup.disk), stage.results(), files, before)
