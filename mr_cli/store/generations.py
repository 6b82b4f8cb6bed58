"""The catalog's records of *generations*. Each is one fingerprint of the job's map side.

A batch holds only under the generation that mapped it. Going back to an earlier version of the
job, or of anything that it reads, finds that generation again, with whatever is kept of its work.
"""

import os
from bisect import bisect_left
from collections.abc import Collection, Mapping
from typing import Any

from mr_cli.store.records import Fingerprint

_PREFIX = "generation "


def new_name() -> str:
    return _PREFIX + os.urandom(8).hex()


def addition_name(generation: str, records: Mapping[Any, Any]) -> str:
    """For a record of what was observed since the fingerprint was last written whole.

    Additions are numbered, since a later one overrides an earlier one.
    """
    taken = bisect_left(
        range(len(records)), True, key=lambda n: f"{generation}+{n:09}" not in records
    )
    return f"{generation}+{taken:09}"


def read(records: Mapping[Any, Any]) -> dict[str, Fingerprint]:
    names = _names(records)
    found = {name: records[name] for name in names if "+" not in name}
    for generation in {name.partition("+")[0] for name in names if "+" in name}:
        observed = dict(found[generation].observed)
        for name in sorted(name for name in names if name.startswith(f"{generation}+")):
            observed |= records[name]
        found[generation] = found[generation]._replace(observed=observed)
    return found


def changes(
    records: Mapping[Any, Any], current: str, fingerprint: Fingerprint, kept: Collection[str]
) -> dict[Any, object]:
    """The records that write one generation whole, and delete all but the `kept` others."""
    gone = (n for n in _names(records) if n.startswith(current) or n.partition("+")[0] not in kept)
    return {**dict.fromkeys(gone), current: fingerprint._replace(observed={**fingerprint.observed})}


def can_recur(fingerprint: Fingerprint) -> bool:
    return not any(kind in ("date", "clock") for kind, _ in fingerprint.observed)


def _names(records: Mapping[Any, Any]) -> list[str]:
    return [name for name in records if type(name) is str and name.startswith(_PREFIX)]
