"""The edits of which histories are made. To add one, write a method with `@edit`."""

from hypothesis import strategies as st
from hypothesis.stateful import initialize, precondition, rule

from histories.inputs import COLUMNS, Input, some_name, some_row, some_rows
from histories.jobs import OUTPUTS, Code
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
        self.write_code(Code(self.strategy, kind, output, random.choice([0, 1000])))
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
        """Later pieces may keep their bytes, while their bad records get new line numbers."""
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
        """The store has forgotten its map work, and still holds the old results."""
        self.write_code(self.code._replace(map_salt=1 - self.code.map_salt))
        self.abort(random)

    @edit
    def change_output(self, random):
        self.write_code(self.code._replace(output=random.choice(OUTPUTS)))
