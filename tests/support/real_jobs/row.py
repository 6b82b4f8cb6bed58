"""One job, and what happens to its surroundings between two runs."""

from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from textwrap import dedent


@dataclass
class Row:
    """A job whose one record is the line `apple`.

    `map` emits the expression `value` under that key, and `top` is the rest of the module. In both,
    `/OUTSIDE` stands for the folder above the project.

    `before` and `after` are written ahead of the first and the second run. They map a path under
    the root to its text, or to a function that makes the file. The root and `../site-packages`
    are on the module search path.
    """

    name: str
    top: str
    value: str
    before: dict = field(default_factory=dict)
    after: dict = field(default_factory=dict)
    _: KW_ONLY
    results: tuple = (10, 25)
    later: timedelta | None = None  # How far the clock moves between the runs.
    variables: dict = field(default_factory=dict)  # Set in the environment after the first run.
    fine_clock: bool = False  # It reads the time of day, so any run may redo it.
    needs_kernel: bool = False  # Native code opens a file whose path the job does not spell.

    def source(self, outside):
        return (
            f'FORMAT = "lines"\nOUTPUT = "jsonl"\n{dedent(self.top)}\n'
            f"def map(name, item):\n    return item, {self.value}\n"
        ).replace("/OUTSIDE", str(outside))


def repriced(path, content):
    """`before` and `after` for a file in which the price goes from 10 to 25.

    `content` is text with `PRICE` in it, or a function of the path and the price.
    """

    def at(price):
        if isinstance(content, str):
            return {path: content.replace("PRICE", str(price))}
        return {path: lambda target: content(target, price)}

    return at(10), at(25)
