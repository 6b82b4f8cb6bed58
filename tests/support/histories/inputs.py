"""Input files, as the model holds them and as they are written."""

from typing import NamedTuple

COLUMNS = ("k", "n", "z")  # The jobs take a key from `k` and a number from `n`.


class Input(NamedTuple):
    rows: list
    header: tuple = COLUMNS  # For CSV only.
    blank_lines: int = 0  # Above the rows.

    def text(self, kind):
        header, form = (
            ([",".join(self.header)], "{},{},{}") if kind == "csv" else ([], "[{},{},{}]")
        )
        lines = [form.format(*row) for row in self.rows]
        return "".join(f"{line}\n" for line in [*header, *[""] * self.blank_lines, *lines])

    def records(self, kind):
        """What `map` should get."""
        if kind == "csv":
            return [dict(zip(self.header, map(str, row))) for row in self.rows]
        return [list(row) for row in self.rows]


def some_name(random):
    number = random.randrange(60)
    return f"{'abc'[number % 3]}{number}"


def some_rows(random, most=8):
    """Three rows fill a piece, so most files are cut."""
    return [some_row(random) for _ in range(random.randint(0, most))]


def some_row(random):
    return random.randrange(24), random.randrange(100), random.randrange(24)
