"""What a stage publishes, and where."""

from mr_cli.engine.stage import Stage
from mr_cli.outputs import output_named
from mr_cli.outputs.base import Files
from mr_cli.outputs.destination import Destination
from mr_cli.outputs.publish import Publication
from mr_cli.store.records import State
from mr_cli.text import is_url, redacted


def publications(stage: Stage, state: State) -> dict[str, Publication]:
    """Of the results and of the group files, by the name that the catalog has for each place."""
    groups = output_named("files" if state.groups else "none")
    files = groups.files(stage.results()._replace(pages=state.groups), None)
    return {
        redacted(stage.options.output): results_publication(stage, state),
        stage.layout.groups: _publication(stage, stage.layout.groups, files),
    }


def results_publication(stage: Stage, state: State) -> Publication:
    results = stage.results()._replace(pages=state.results)
    files = output_named(state.output or "none").files(results, state.key_columns)
    return _publication(stage, stage.options.output, files)


def output_place(stage: Stage, state: State) -> str | None:
    ending = output_named(state.output).ending
    return ending and redacted(f"{stage.options.output.rstrip('/')}/{stage.name}{ending}")


def _publication(stage: Stage, place: str, files: Files) -> Publication:
    kind = Destination
    if is_url(place):
        from mr_cli.outputs.remote_destination import RemoteDestination

        kind = RemoteDestination
    before = stage.store.get("published", {}).get(redacted(place), {})
    return Publication(kind(place, stage.name, stage.setup.disk), stage.name, files, before)
