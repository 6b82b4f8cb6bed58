"""The failures that mrun reports. Each holds only text, so it crosses processes intact."""

from collections.abc import Iterator
from contextlib import contextmanager

from mr_cli.base.text import os_error_text

FIRST_JOB = "`mrun new NAME PATH` writes one for your files, and `mrun init` copies an example."


class MrunError(Exception):
    """The job, its data or the disk failed."""

    exit_status = 1


class UsageError(MrunError):
    """Wrong usage, or an invalid job."""

    exit_status = 2


class BusyError(MrunError):
    """Another run holds the job."""

    exit_status = 75


class UnreadableError(MrunError):
    """An input cannot be read as a whole, so no part of it may be skipped."""


class DamagedError(MrunError):
    """A store does not hold what its catalog says. The engine rebuilds it."""

    def __init__(self, message: str, segments: str | None = None) -> None:
        super().__init__(message)
        self.segments = segments  # The place of the damaged segments, which may be another job's.


class ChangedError(MrunError):
    """An input or a side file changed under the run. The engine plans again."""


class NeedsCuttingError(ChangedError):
    """A small input is compressed or an archive, though its name does not say so."""


class DriftError(MrunError):
    """A table job's column has types that do not go together. It holds the name and the types."""

    def at(self, where: str) -> MrunError:
        name, new, old = self.args
        if old == repr(name):
            return MrunError(
                f"map_table gave the column {old} as {new} for {where}. The names differ"
                " only in letter case or punctuation. Rename one in map_table."
            )
        return MrunError(
            f"map_table gave the column {name!r} as {new} for {where}, but as {old} before."
            " State its type in COLUMNS, or cast it in map_table."
        )


@contextmanager
def as_mrun_error() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The disk is not at fault: whoever read our output has gone.
        raise
    except OSError as error:
        raise MrunError(os_error_text(error)) from error


def suggestion(word: str, choices: list[str], cutoff: float = 0.6) -> str:
    """A sentence that names the nearest choice, or nothing."""
    from difflib import get_close_matches

    by_case = {choice.lower(): choice for choice in choices}
    near = get_close_matches(word.lower(), by_case, n=1, cutoff=cutoff)
    return f" Did you mean {by_case[near[0]]}?" if near else ""
