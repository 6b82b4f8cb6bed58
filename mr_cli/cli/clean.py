"""`mrun clean`: removing a job's results and store, and nothing of the user's."""

import os
import shutil
from contextlib import closing, suppress
from typing import Any

from mr_cli import config
from mr_cli.cli.console import Console
from mr_cli.engine.inspector import locate
from mr_cli.engine.link import Link, Setup
from mr_cli.errors import DamagedError
from mr_cli.outputs.destination import destination_at
from mr_cli.outputs.files import KeyFiles
from mr_cli.outputs.publish import Publication
from mr_cli.text import is_url, redacted


def clean(job: str, flags: dict[str, Any]) -> None:
    path, flags = locate(job, flags)
    options = config.resolve(path, flags)
    console = Console(options)
    name = options.name or config.job_stem(path)
    _clean(Link(path, name, options, Setup(console)))
    selected = Link(path, f"{name}.selected", options, Setup(console))
    if selected.store.exists():
        _clean(selected)
    console.note(f"{name}: removed its results and its store")


def _clean(link: Link) -> None:
    store, options = link.store, link.options
    with store.locked(link.name, link.setup.listener.note if options.wait else None):
        with suppress(DamagedError), store.reading():
            link.check_owner()
        nothing = KeyFiles(link.name, store.segments, [])
        for place in (options.output, link.groups_place):
            before = store.get("published", {}).get(redacted(place), {})
            destination = destination_at(place, link.name, store.disk)
            with closing(Publication(destination, link.name, nothing, before)) as publication:
                publication.prepare()
                publication.finish()
        store.discard()
        shutil.rmtree(store.folder)
    for folder in (store.segments.place, f"{link.groups_place}/{link.name}"):
        if not is_url(folder):
            with suppress(OSError):  # It holds a user's files.
                os.rmdir(folder)
