"""What a job should give, and the most work that it may take to get there."""

import re
from collections import Counter, defaultdict
from copy import copy
from types import GeneratorType

import pytest


class Model:
    """One job on one version of its inputs, computed in the plainest way."""

    def __init__(self, source, inputs):
        """`inputs` lists each one's name, content and records, in order."""
        job = {}
        exec(source, job)
        self.combines = "combine" in job
        self.inputs = {repr(name): content for name, content, _ in inputs}
        self.records = Counter(repr(name) for name, _, records in inputs for _ in records)
        self.skipped = 0
        self.pairs = {}  # By input and position.
        self.groups = defaultdict(list)
        for name, _, records in inputs:
            for at, record in enumerate(records):
                try:
                    pairs = [(key, copy(value)) for key, value in job["map"](name, record)]
                except ValueError:
                    self.skipped += 1
                    continue
                self.pairs[repr(name), at] = pairs
                for key, value in pairs:
                    self.groups[key].append(copy(value))
        results = {}
        for key, values in self.groups.items():
            values = [job["combine"](key, values)] if self.combines else values
            result = job["reduce"](key, values) if "reduce" in job else values[0]
            results.update(result if isinstance(result, GeneratorType) else [(key, result)])
        self.results = {key: value for key, value in results.items() if value is not None}

    def confirm(self, results):
        """Check the engine's results, and keep them, since it groups `combine` otherwise."""
        assert sorted(map(repr, results)) == sorted(map(repr, self.results))
        for key, value in self.results.items():
            assert type(results[key]) is type(value)
            if isinstance(value, str):  # Angle brackets show how `combine` was grouped.
                assert re.sub("[<>]", "", results[key]) == re.sub("[<>]", "", value)
            elif isinstance(value, dict):
                assert results[key] == value | {"x": pytest.approx(value["x"])}
            else:
                assert results[key] == (pytest.approx(value) if isinstance(value, float) else value)
        self.results = results

    def inputs_to_map(self, old):
        return _changed(self.inputs, old.inputs)

    def keys_to_reduce(self, old):
        """The keys that an update from the old model may pass to `reduce`."""
        if self.combines:  # Each of these jobs gives one result for each total.
            return _changed(self.results, old.results)
        places = self.pairs.keys() | old.pairs.keys()
        sides = ((self.pairs.get(place, []), old.pairs.get(place, [])) for place in places)
        changed = {key for new, was in sides if repr(new) != repr(was) for key, _ in new + was}
        return changed & self.groups.keys()


def _changed(new, old):
    """Tells 1 from 1.0, as a job can. Any set counts, since an equal one may be in a new order."""
    before = set(map(repr, old.items()))
    return {
        key
        for key, value in new.items()
        if isinstance(value, set) or repr((key, value)) not in before
    }
