"""The edits of which histories are made. To add one, write a method with `@edit`."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from histories.inputs import COLUMNS, Input, some_name, some_row, some_rows
from histories.jobs import OUTPUTS, TABLE_OUTPUTS, Code
from histories.machine import Machine

# Hypothesis favours small and repeated values, which in a few dozen steps reach too little.
randoms = st.randoms(use_true_random=True)


def edit(method):
    """Make a rule that edits, and then mostly runs: to the end, or not."""

    def step(self, random):
        method(self, random)
        chance = random.random()
        if chance < 0.3:
            self.abort(random)
        elif chance < 0.9:
            self.update(random)

    step.__name__ = method.__name__
    return rule(random=randoms)(step)


class History(Machine):
    @initialize(random=randoms)
    def begin(self, random):
        kind, output = random.choice(["jsonl", "csv"]), random.choice(OUTPUTS)
        bad_records, table_output = random.choice([0, 1000]), random.choice(TABLE_OUTPUTS)
        self.write_code(Code(self.strategy, kind, output, bad_records, table_output))
        for _ in range(random.choice([2, 12, 40])):
            self.put(some_name(random), Input(some_rows(random)))
        self.update(random)

    def some_inputs(self, random, most=1):
        """Neighbours, so that whole batches and branches are hit."""
        names = sorted(self.inputs)
        return names[random.randrange(len(names) or 1) :][:most]

    @edit
    def write(self, random):
        for _ in range(random.randint(1, 4)):
            self.put(some_name(random), Input(some_rows(random)))

    @edit
    def append(self, random):
        for name in self.some_inputs(random):
            old = self.inputs[name]
            self.put(name, old._replace(rows=old.rows + some_rows(random)))

    @edit
    def splice(self, random):
        """Insert, replace or delete a row, or save the file as it is."""
        for name in self.some_inputs(random, 2):
            rows = list(self.inputs[name].rows)
            at = random.randint(0, len(rows))
            rows[at : at + random.randint(0, 1)] = [some_row(random)] * random.randint(0, 1)
            self.put(name, self.inputs[name]._replace(rows=rows))

    @edit
    def shift_lines(self, random):
        """Later splits may keep their bytes, while their bad records get new line numbers."""
        for name in self.some_inputs(random, 10):
            self.put(name, self.inputs[name]._replace(blank_lines=random.randrange(3)))

    @edit
    def delete(self, random):
        for name in self.some_inputs(random, random.choice([1, 1, 3, 15])):
            self.remove(name)

    @edit
    def rename(self, random):
        for name in self.some_inputs(random):
            self.put(some_name(random), self.remove(name))

    @edit
    def rotate(self, random):
        """Each of some neighbours takes the next one's name, and the first begins afresh."""
        names = self.some_inputs(random, 4)
        contents = [Input(some_rows(random)), *(self.inputs[name] for name in names)]
        for name, content in zip(names, contents):
            self.put(name, content)

    @edit
    def copy(self, random):
        for name in self.some_inputs(random, 2):
            self.put(some_name(random), self.inputs[name])

    @rule(random=randoms)
    def go_away_and_back(self, random):
        """Some inputs go, or the code changes. Undoing that calls `map` on nothing."""
        self.update(random)
        code, gone = self.code, {}
        if random.random() < 0.5:
            self.write_code(code._replace(map_salt=1 - code.map_salt))
        else:
            gone = {name: self.remove(name) for name in self.some_inputs(random, 6)}
        (self.abort if random.random() < 0.3 else self.update)(random)
        self.write_code(code)
        for name, content in gone.items():
            self.put(name, content)
        calls = self.update(random).calls
        assert not [call for call in calls if call[0] == "job" and call[1] != repr("good")]

    @precondition(lambda self: self.code.format == "csv")
    @edit
    def edit_header(self, random):
        """The rows keep their bytes and their places, and change their meaning."""
        for name in self.some_inputs(random, 3):
            header = tuple(random.sample(COLUMNS, len(COLUMNS)))
            self.put(name, self.inputs[name]._replace(header=header))

    @edit
    def edit_code(self, random):
        """Each part has two versions, so a second edit reverts the first."""
        part = random.choice(["comment", "map_salt", "reduce_salt"])
        self.write_code(self.code._replace(**{part: 1 - getattr(self.code, part)}))

    @edit
    def abandon_a_fresh_start(self, random):
        """The store holds the old results, and a part of a new generation's work."""
        self.write_code(self.code._replace(map_salt=1 - self.code.map_salt))
        self.abort(random)

    @precondition(lambda self: self.strategy == "memo")
    @edit
    def edit_memo(self, random):
        self.write_code(self.code._replace(memo_salt=1 - self.code.memo_salt))

    @edit
    def change_output(self, random):
        outputs = {"output": random.choice(OUTPUTS), "table_output": random.choice(TABLE_OUTPUTS)}
        self.write_code(self.code._replace(**outputs))
