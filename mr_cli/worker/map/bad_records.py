"""Deciding whether a bad record is skipped or ends the run, and wording either."""

from mr_cli.base.errors import MrunError
from mr_cli.base.text import masked
from mr_cli.formats import advised
from mr_cli.formats.blame import is_fatal
from mr_cli.job.loader import Job
from mr_cli.store.leaves import LeafSkip
from mr_cli.worker.map.readers import SplitReader

_LONGEST_REASON = 300


class BadRecords:
    """Those of one split. The coordinator holds the sum of all splits' against the limit too."""

    def __init__(self, job: Job, reader: SplitReader) -> None:
        self.skips: list[LeafSkip] = []
        self._job, self._reader, self._allowed = job, reader, job.settings.max_bad_records

    def unreadable(self, line: int | None, reason: str) -> None:
        """Skip a record of the loaded split, unless that is one too many."""
        reader = self._reader
        if len(self.skips) >= self._allowed:
            where, advice = reader.where(line), "raise" if self._allowed else "set"
            reason = advised(reason, reader.title())
            raise MrunError(
                f"{where}: {reason.rstrip('.')}. To skip such records, {advice} MAX_BAD_RECORDS."
            )
        self.skips.append(LeafSkip(reader.offset(line), reason[:_LONGEST_REASON], False))

    def is_the_records(self, error: BaseException) -> bool:
        """Whether a record can be to blame for it, as opposed to the machine or mrun."""
        return not is_fatal(error) or self._job.refused(error)

    def may_skip(self, error: BaseException) -> bool:
        return len(self.skips) < self._allowed and self.is_the_records(error)

    def skip(self, error: BaseException, offset: int | None) -> str | None:
        """Skip a record that `map` raised for, and give the reason. None if the run must end."""
        if not self.may_skip(error):
            if self._allowed and self.is_the_records(error):
                error.add_note(f"This makes more than MAX_BAD_RECORDS = {self._allowed}.")
            elif (offset or 0) > 1 and self.is_the_records(error):  # Earlier ones were mapped.
                error.add_note("To skip such records, set MAX_BAD_RECORDS.")
            return None
        kind = "" if self._job.refused(error) else f"{type(error).__name__}: "
        reason = masked(f"{kind}{self._clarified(error)}")[:_LONGEST_REASON]
        self.skips.append(LeafSkip(offset, reason, True))
        return reason

    def failure(self, error: BaseException, where: str) -> BaseException:
        return self._job.failure(self._clarified(error), "map", where)

    def in_order(self) -> list[LeafSkip] | None:
        return sorted(self.skips, key=lambda skip: skip.offset or 0) or None

    def _clarified(self, error: BaseException) -> BaseException:
        unpacking = type(error) in (TypeError, ValueError) and "unpack" in str(error)
        if unpacking and not self._job.raised(error):
            return TypeError("it gave something that is not a (key, value) pair")
        return error
