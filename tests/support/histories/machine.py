"""The state of a history, the ways to run its jobs, and all that must hold after a run."""

import os
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from harness import Project
from hypothesis import note
from hypothesis.stateful import RuleBasedStateMachine

from histories import adapter
from histories.inputs import Input
from histories.jobs import CHAIN, STRATEGIES
from histories.model import Model

# Each event that can abort a run, with about how many of them a small update has.
ABORTS = {"map": 8, "reduce": 6, "progress": 8, "disk": 3}


class Machine(RuleBasedStateMachine):
    def __init__(self, strategy, inline, reached):
        """`reached` counts the rare situations that histories have got into."""
        super().__init__()
        self.strategy, self.inline, self.reached = strategy, inline, reached
        self.folder = Path(tempfile.mkdtemp(dir=os.environ.get("PYTEST_DEBUG_TEMPROOT")))
        self.project = Project(self.folder / "project")
        self.inputs = {}
        self.code = None
        self.models = {}  # By job, as of its last successful run.
        self.partitions = {}
        self.answers = set()  # Those that the memo has given, under any of its versions.
        self.mirrors = defaultdict(set)  # The result lines that a reader of `--changes` holds.
        self.may_remap, self.may_rereduce = set(), set()  # The jobs whose next run has no bound.

    def teardown(self):
        shutil.rmtree(self.folder)

    def put(self, name, content):
        note(f"# {name} = {content}")
        self.inputs[name] = content
        self.project.input(name, content.text(self.code.format))

    def remove(self, name):
        note(f"# {name} is removed")
        (self.project.root / "fs_map" / name).unlink()
        return self.inputs.pop(name)

    def write_code(self, code):
        note(f"# {code}")
        old, self.code = self.code, code
        for job, source in code.sources().items():
            self.project.job(source, job)
        if old and (old.map_salt, old.bad_records) != (code.map_salt, code.bad_records):
            self.may_remap.add("job")
        if old and old.memo_salt != code.memo_salt:
            self.may_remap.add("job")
        if old and old._replace(comment=code.comment) != code:
            self.may_rereduce.add("job")
        if old and old.table_output != code.table_output:
            self.may_rereduce.add("later")

    def update(self, random):
        """Run some job of the chain to its end."""
        return self._run(self._some_options(random))

    def abort(self, random):
        """Begin a run that fails or is interrupted, and perhaps run it again at once."""
        event = random.choice(["map", *ABORTS])
        options = self._some_options(random)
        before = self.project.published()
        first = self._run(options, adapter.Abort(event, random.randrange(ABORTS[event])))
        if not first.aborted:
            return
        self.reached["abort"] += 1
        unfinished = CHAIN.keys() - first.finished.keys()
        if event == "disk":  # It has committed, so the model no longer knows what the store holds.
            self.may_remap |= unfinished
        else:
            assert _of(unfinished, self.project.published()) == _of(unfinished, before)
        if random.random() < 0.5:
            self._check_resumed(first, self._run(options))

    def _some_options(self, random):
        # A budget of a few times the inputs' size is too small for the partitions, so they split.
        size = 1 + sum(len(content.text(self.code.format)) for content in self.inputs.values())
        tight = self.models and random.random() < 0.25
        return {
            "memory": f"{size * random.choice([3, 6, 12])}B" if tight else "1GB",
            "job": random.choice(list(CHAIN)),
            "workers": random.randint(1, 9) if self.inline else 2,
            "hasty": random.random() < 0.3,
            "slow": random.random() < 0.3,
        }

    def _run(self, options, abort=None):
        if self.code.bad_records and (model := self._model("job", {})).skipped and not model.pairs:
            self.put("good", Input([(0, 0, 0)]))  # A run fails if every record is bad.
        note(f"# run {options} {abort}")
        options = dict(options)
        path = f"jobs/{options.pop('job')}.py"
        outcome = adapter.run(self.project.root / path, inline=self.inline, abort=abort, **options)
        for job, finished in outcome.finished.items():
            model = self._model(job, outcome.finished)
            model.confirm(finished.results)
            self._check_report(job, finished, model)
            self._check_work(job, finished, model, outcome.calls)
            self.models[job], self.partitions[job] = model, finished.partitions
        if outcome.finished:
            self._check_like_first_run(outcome.finished)
        return outcome

    def _model(self, job, finished):
        if after := CHAIN[job]:
            in_parts = {"job"} if "parts" in self.strategy else ()  # Then each row is a record.
            inputs = [
                (
                    (earlier, key) if len(after) > 1 else key,
                    value,
                    value if earlier in in_parts else [value],
                )
                for earlier in after
                for key, value in finished[earlier].results.items()
            ]
        else:
            kind = self.code.format
            inputs = [
                (name, content, content.records(kind))
                for name, content in sorted(self.inputs.items())
            ]
        return Model(self.code.sources(for_model=True)[job], inputs)

    def _check_report(self, job, finished, model):
        report = finished.report
        assert report.skipped == model.skipped
        assert report.changed == len(finished.changes)
        if job == "job":
            assert report.counters.get("records", 0) == len(model.pairs)
        for use in report.memos.values():  # Each argument has an answer of its own.
            answers = {value for pairs in model.pairs.values() for _, value in pairs}
            assert use["calls"] <= len(answers - self.answers)
            self.answers |= answers
            self.reached["hit"] += use["hits"]
        mirror = self.mirrors[job]
        for old, new in finished.changes:
            assert old is None or old in mirror
            mirror.discard(old)
            mirror.update(filter(None, [new]))

    def _check_work(self, job, finished, model, calls):
        """An update maps only changed inputs, and reduces only changed keys."""
        old = self.models.get(job)
        if old and job not in self.may_remap:
            changed = model.inputs_to_map(old)
            assert {name for caller, name, _ in calls if caller == job} <= changed
            assert finished.report.mapped <= len(changed)
            if job == "job" and "name" not in STRATEGIES[self.strategy]:  # It is blind to names.
                known = {n for n, content in model.inputs.items() if content in old.inputs.values()}
                assert known.isdisjoint(name for caller, name, _ in calls if caller == job)
            if job not in self.may_rereduce:
                assert finished.report.reduced <= len(model.keys_to_reduce(old))
                self.reached["split"] += finished.partitions > self.partitions[job] > 0
        self.may_remap.discard(job)
        self.may_rereduce.discard(job)

    def _check_resumed(self, first, second):
        """No record is mapped twice, except in the input at which the first run stopped."""
        calls = Counter(call[:2] for call in first.calls + second.calls)
        if first.calls:
            del calls[first.calls[-1][:2]]
        if self.strategy.startswith("table") and self.code.bad_records:
            return  # To find a bad row, `map_table` is called again on halves of its split.
        for (job, name), number in calls.items():
            assert number <= self.models[job].records[name]

    def _check_like_first_run(self, finished):
        fresh = Project(self.folder / "fresh")
        for name, content in self.inputs.items():
            fresh.input(name, content.text(self.code.format))
        for job, source in self.code.sources().items():
            fresh.job(source, job)
        first = adapter.run(fresh.root / f"jobs/{list(finished)[-1]}.py", workers=1)
        assert _of(finished, self.project.published()) == fresh.published()
        for job, expected in first.finished.items():
            for field in ("digest", "counters", "results", "inputs"):
                assert finished[job].report[field] == expected.report[field]
            assert finished[job].skips == expected.skips
            assert self.mirrors[job] == {new for _, new in expected.changes}
        shutil.rmtree(fresh.root)


def _of(jobs, published):
    """The files of these jobs: `result/JOB.csv`, `reduce/JOB/KEY.jsonl` and the like."""
    return {
        path: data for path, data in published.items() if path.split("/")[1].split(".")[0] in jobs
    }
