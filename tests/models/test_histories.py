"""Random histories of edits, after each of which a run must equal a first run."""

import os
from collections import Counter

import pytest
from histories.jobs import STRATEGIES
from histories.rules import History
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

# `make soak` sets this to a number of histories for each test. They are then long and unseeded.
SOAK = int(os.environ.get("TEST_HISTORIES") or 0)


def explore(strategy, inline, examples, steps):
    reached = Counter()
    profile = settings(
        max_examples=SOAK or examples,
        stateful_step_count=4 * steps if SOAK else steps,
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # Shrinking a history takes many minutes.
    )

    def history():
        return History(strategy, inline, reached)

    run_state_machine_as_test(history if SOAK else seed(strategy)(history), settings=profile)
    return reached


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_any_history_ends_as_a_first_run(strategy):
    examples = 3 if strategy.startswith("table") else 5  # Tiny frames are slower than tiny lists.
    reached = explore(strategy, inline=True, examples=examples, steps=10)
    assert reached["abort"] and reached["split"]
    assert bool(reached["hit"]) == (strategy == "memo")


def test_the_same_holds_on_worker_processes():
    explore("tree, floats", inline=False, examples=2, steps=3)
