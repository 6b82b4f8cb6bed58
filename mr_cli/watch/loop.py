"""When the rounds of `mrun watch` run, and when their errors are told."""

import time
from contextlib import closing

from mr_cli.watch.events import Events
from mr_cli.watch.rounds import Rounds, WatchListener

_RESCAN_SECONDS = 10  # The least time between rounds that no event called for.
_RETRY_SECONDS = 1  # The first pause after a failure.
_LONGEST_PAUSE_SECONDS = 600
_IDLE_SHARE = 1 / 200  # Rounds that no event called for take at most this share of the time.
_QUIET_SECONDS = 0.002  # A file is often created, written and closed in one go.
_GATHER_SECONDS = 0.02  # The longest wait for a burst of events to end.
_ERROR_DELAY_SECONDS = 0.2  # An error is held back if another event comes within this time,
_ERROR_PATIENCE_SECONDS = 2  # but for no longer than this in all.


def watch(rounds: Rounds, view: WatchListener, output: int | None) -> None:
    """Run rounds until a signal, or until the reader of the pipe `output` has gone."""
    with closing(Events(view.warn, output)) as events:
        woken, idle_cost, failing_since, held_since = True, 0.0, None, None
        while True:
            started = time.monotonic()
            reports = rounds.run(rescan=not woken)
            failures = [report for report in reports if not report.ok]
            if not any(report.ok and (report.mapped or report.reduced) for report in reports):
                idle_cost = time.monotonic() - started
            woken = not rounds.options.poll and events.follow(rounds.interests())

            # A file that is still being copied fails only for a moment.
            held_since = held_since or started
            young = time.monotonic() < held_since + _ERROR_PATIENCE_SECONDS
            if failures and young and (woken or events.wait(_ERROR_DELAY_SECONDS)):
                woken = True
            else:
                view.settled(failures)
                held_since = None

            failing_since = (failing_since or started) if failures else None
            woken = woken or events.wait(rounds.options.poll or _pause(idle_cost, failing_since))
            if woken:
                _gather(events, rounds.options.interval / 1000)


def _pause(cost: float, failing_since: float | None) -> float:
    """The seconds until the next rescan. A failure is retried soon at first, then less often."""
    pause = min(max(_RESCAN_SECONDS, cost / _IDLE_SHARE), _LONGEST_PAUSE_SECONDS)
    if failing_since is None:
        return pause
    return min(pause, _RETRY_SECONDS + time.monotonic() - failing_since)


def _gather(events: Events, interval: float) -> None:
    """Wait for a burst of events to end, but not so long that a steady stream stops all rounds."""
    deadline = time.monotonic() + _GATHER_SECONDS
    time.sleep(interval)
    while events.wait(_QUIET_SECONDS) and time.monotonic() < deadline:
        pass
