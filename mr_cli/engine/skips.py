"""Checking and telling the records that a run has skipped."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mr_cli.base.errors import MrunError
from mr_cli.base.text import counted
from mr_cli.formats import advised
from mr_cli.protocol.job import Settings
from mr_cli.store.records import Batch, KnownSplits, Skip

_LISTED = 10

Splits = Mapping[str, KnownSplits]


class Located(NamedTuple):
    where: str
    reason: str


def skips_of(batches: Iterable[Batch]) -> list[Skip]:
    return [skip for batch in batches for skip in batch.merged.skips]


def located(skips: Iterable[Skip], splits: Splits) -> list[Located]:
    """A skip's line is kept relative to its split, which may have moved within its file."""
    found = []
    for skip in skips:
        (name, number), where = skip.split, skip.title
        if skip.offset is not None:
            where += (
                f":{skip.offset + (splits[name].splits[number].first_line if number >= 0 else 1)}"
            )
        found.append(Located(where, advised(skip.reason, skip.title)))
    return found


def check_number(settings: Settings, skips: list[Skip], splits: Splits) -> None:
    if len(skips) > settings.max_bad_records:
        headline = f"more than MAX_BAD_RECORDS = {settings.max_bad_records} records are bad"
        raise MrunError(_listing(headline, skips, splits) + _advice(skips))


def check_share(settings: Settings, batches: list[Batch], splits: Splits) -> None:
    """Requires all of the job's batches."""
    skips, good = skips_of(batches), sum(batch.merged.records for batch in batches)
    if skips and not good:
        raise MrunError(_listing("every record is bad", skips, splits) + _advice(skips))
    share, total = settings.max_bad_percent, good + len(skips)
    if share is not None and round(100 * len(skips) / max(total, 1), 12) > share:
        headline = (
            f'{len(skips):,} of {total:,} records are bad, over MAX_BAD_RECORDS = "{share:g}%"'
        )
        raise MrunError(_listing(headline, skips, splits) + _advice(skips))


def warning(job: str, before: list[Skip], after: list[Skip], splits: Splits) -> str | None:
    """Only of the skips that are new. One is known by its split's content, or by its input."""
    same = Counter((skip.key, skip.offset) for skip in before)
    alike = Counter((skip.title, skip.reason) for skip in before)
    unmatched = []
    for skip in after:
        if same[skip.key, skip.offset]:
            same[skip.key, skip.offset] -= 1
            alike[skip.title, skip.reason] -= 1
        else:
            unmatched.append(skip)
    new = []
    for skip in unmatched:
        alike[skip.title, skip.reason] -= 1
        new += [skip] * (alike[skip.title, skip.reason] < 0)
    if not new:
        return None
    headline = f"{job} skipped {counted(len(new), 'bad record')}"
    if len(new) < len(after):
        headline += f" besides {len(after) - len(new):,} from earlier runs"
    more = " (`mrun status` lists all)" if len(new) > _LISTED else ""
    return _listing(headline + more, new[-_LISTED:], splits)


def _listing(headline: str, skips: list[Skip], splits: Splits) -> str:
    lines = [f"  {where}: {reason}" for where, reason in located(skips[:_LISTED], splits)]
    if len(skips) > _LISTED:
        lines.append(f"  and {counted(len(skips) - _LISTED, 'more record')}")
    return "\n".join([f"{headline}:", *lines])


def _advice(skips: list[Skip]) -> str:
    raised = any(skip.raised for skip in skips)
    return "\nIf their cause has passed, --retry-skipped calls map on them again." if raised else ""
