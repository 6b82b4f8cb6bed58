"""Running one job again when its store turns out damaged, or something changes under the run."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from mr_cli.engine.link import Link
from mr_cli.engine.run import Run
from mr_cli.errors import ChangedError, DamagedError, MrunError, UsageError
from mr_cli.executors.base import ATTEMPTS
from mr_cli.report import Report
from mr_cli.text import os_error_text

_SETTLE_SECONDS = 0.02


def run_to_end(link: Link, report: Report, prepare_again: Callable[[], None]) -> None:
    """Requires the link to be loaded, and its store to be locked."""
    listener = link.setup.listener
    for attempt in count(1):
        try:
            return _attempt(link, report, last=attempt >= ATTEMPTS)
        except MrunError as error:
            link.store.check_intact()  # A deleted store explains any other error.
            if isinstance(error, ChangedError):
                if attempt > ATTEMPTS:
                    raise MrunError(f"{error} keeps changing while it is read") from None
                listener.note(f"{link.name}: {error} changed during the run; going on", 1)
                time.sleep(_SETTLE_SECONDS * attempt)
                prepare_again()
            elif _own_damage(link, error) and attempt < ATTEMPTS:
                link.damage = str(error)
            else:
                raise


@contextmanager
def as_mrun_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Not the disk: whoever read our output has gone.
        raise
    except OSError as error:
        raise MrunError(os_error_text(error)) from error


def note_failure(report: Report, error: MrunError) -> None:
    report.update(ok=False, error=str(error), seconds=round(time.time() - report.started, 4))


def _attempt(link: Link, report: Report, last: bool) -> None:
    with as_mrun_error():
        if link.damage:
            link.setup.listener.warn(f"{link.damage}. Rebuilding {link.name} from its inputs.")
            link.store.discard()
            link.damage = None
        with link.store.writing():
            try:
                with as_mrun_error():
                    Run(link, report, last).execute()
            except MrunError as error:
                link.executor.cancel()
                if not isinstance(error, ChangedError | DamagedError | UsageError):
                    _record_failure(link, report, error)
                raise
            finally:
                if report.reason:  # It has started over, so later runs of a watch need not.
                    link.options = link.options._replace(full=False)


def _own_damage(link: Link, error: MrunError) -> bool:
    return isinstance(error, DamagedError) and error.segments in (None, link.store.segments.place)


def _record_failure(link: Link, report: Report, error: MrunError) -> None:
    """For `status`. The disk that failed the run may fail this too."""
    note_failure(report, error)
    with suppress(MrunError, OSError):
        link.store.tidy(failed=True)
        link.store.record_run(dict(report))
