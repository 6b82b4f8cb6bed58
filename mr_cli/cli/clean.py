"""`mrun clean`: removing a job's results and store, and nothing of the user's."""

import os
import shutil
from contextlib import suppress
from glob import escape, glob
from typing import Any

from mr_cli import config
from mr_cli.cli.console import Console
from mr_cli.engine.inspector import locate
from mr_cli.engine.link import Link, Setup
from mr_cli.errors import DamagedError, MrunError
from mr_cli.outputs.destination import destination_at
from mr_cli.outputs.files import KeyFiles
from mr_cli.outputs.publish import Publication
from mr_cli.text import is_url, redacted, shown


def clean(job: str, flags: dict[str, Any]) -> None:
    path, flags = locate(job, flags)
    options = config.resolve(path, flags)
    console = Console(options)
    name = options.name or config.job_stem(path)
    jobs = {name: path, f"{name}.selected": path, **_private_copies(options.root, name)}
    for one, file in jobs.items():
        link = Link(file, one, options, Setup(console))
        # Even with its store deleted, a manifest tells which results are the job's.
        manifest = destination_at(options.output, one, link.store.disk).stamps([f".{one}.files"])
        if manifest or os.path.isdir(link.store.folder):
            _clean(link)
            console.note(f"{one}: removed its results and its store")
        elif one == name:
            console.note(f"{one}: nothing to remove")


def _private_copies(root: str, name: str) -> dict[str, str]:
    """The earlier jobs that ran under a name of this job's, with their files."""
    copies = {}
    for copy in glob(f"{escape(name)}.*", root_dir=f"{root}/fs/reduce"):
        with suppress(MrunError):
            path, _ = locate(copy, {"root": root})
            stem = config.job_stem(path)
            if copy in (f"{name}{part}.{stem}" for part in ("", ".all", ".selected")):
                copies[copy] = path
    return copies


def _clean(link: Link) -> None:
    store, options = link.store, link.options
    with store.locked(link.name, link.setup.listener.note if options.wait else None):
        with suppress(DamagedError), store.reading():
            link.check_owner()
        places = (options.output, link.groups_place)
        for other in store.get("published", {}).keys() - set(map(redacted, places)):
            link.setup.listener.warn(
                f"what the last run wrote to {shown(other)} stays. See --output."
            )
        nothing = KeyFiles(link.name, store.segments, [])
        for place in places:
            before = store.get("published", {}).get(redacted(place), {})
            destination = destination_at(place, link.name, store.disk)
            with Publication(destination, link.name, nothing, before) as publication:
                publication.prepare()
                publication.finish()
        store.discard()
        shutil.rmtree(store.folder)
    for folder in (store.segments.place, f"{link.groups_place}/{link.name}"):
        if not is_url(folder):
            with suppress(OSError):  # It holds a user's files.
                os.rmdir(folder)
