"""When the rounds of `mrun watch` run, and when their errors are told."""

import time
from contextlib import closing

from mr_cli.watch.events import Events
from mr_cli.watch.rounds import Rounds, View

_RESCAN_SECONDS = 10
_RETRY_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 600
_IDLE_SHARE = 1 / 200  # Of the time, at most, goes to rounds that nothing called for.
_QUIET_SECONDS = 0.002  # A file is often created, written and closed in one go.
_GATHER_SECONDS = 0.02
_ERROR_DELAY_SECONDS = 0.2
_ERROR_PATIENCE_SECONDS = 2


def watch(rounds: Rounds, view: View, output: int | None) -> None:
    """Until a signal, or until the reader of the pipe `output` has gone."""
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
    """Until the next rescan. A failure is tried again soon at first, then ever less often."""
    pause = min(max(_RESCAN_SECONDS, cost / _IDLE_SHARE), _LONGEST_PAUSE_SECONDS)
    if failing_since is None:
        return pause
    return min(pause, _RETRY_SECONDS + time.monotonic() - failing_since)


def _gather(events: Events, interval: float) -> None:
    """For a bounded time, so that a steady stream of changes cannot starve the rounds."""
    deadline = time.monotonic() + _GATHER_SECONDS
    time.sleep(interval)
    while events.wait(_QUIET_SECONDS) and time.monotonic() < deadline:
        pass
