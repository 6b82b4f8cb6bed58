"""Finding the changes among a job's inputs without mapping any."""

from xxhash import xxh3_128_digest

from mr_cli.engine import plan
from mr_cli.engine.link import Link
from mr_cli.engine.phases import Phases
from mr_cli.engine.sources import source_of
from mr_cli.inputs.folder import folder_at
from mr_cli.stamps import Stamp, file_digest
from mr_cli.store.leaves import Entry
from mr_cli.text import is_url


def pending_changes(link: Link, verdict: plan.Verdict) -> list[str]:
    phases = Phases(link, verdict, {})
    source = source_of(link, False, phases.run, spool=False)
    folder = folder_at(link.options.input)

    def edited(old: Entry, stamp: Stamp) -> bool:
        name = old.name[0]
        if old.stamp[0] != stamp[0]:
            return True
        if is_url(folder.place):
            return bool(xxh3_128_digest(folder.read(name, stamp[0])) != old.digest)
        return file_digest(f"{folder.place}/{name}") != old.digest

    return plan.input_changes(source.batches, link.store.committed(), phases.index, edited)
