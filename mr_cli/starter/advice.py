"""Follows the readers' advice. A message about a file has the setting to paste, so this pastes it.

Messages also quote the user's data. So only plain values are taken from them, and never code.
"""

import ast
import re
from contextlib import suppress

from mr_cli import formats
from mr_cli.base.errors import UsageError
from mr_cli.formats import Reading
from mr_cli.formats.csv.row import distinct
from mr_cli.starter.files import File
from mr_cli.starter.sample import Sample, read_sample

_MOST_STEPS = 5
_FOOTER_ROWS = 3  # So few short rows may be a footer, which `ragged` would turn into data.
_settings = re.compile(r"\b(DIALECT|ENCODING|COLUMNS) = (?=\{)").finditer


def best_sample(file: File, reading: Reading, size: int) -> Sample:
    """The file as read with the fewest faults. The sample's `reading` has what that took."""
    samples = [read_sample(file, reading, size)]
    while len(samples) <= _MOST_STEPS and (advised := _advised(samples[-1])):
        if any(advised == sample.reading for sample in samples):
            break
        samples.append(read_sample(file, advised, size))
    return min(samples, key=lambda sample: (bool(sample.refusal), len(sample.faults)))


def _advised(sample: Sample) -> Reading | None:
    """The reading with the first setting that is offered, if it is one to follow."""
    for message in [sample.refusal] if sample.refusal else sample.faults[:_MOST_STEPS]:
        for found in _settings(message):
            with suppress(ValueError, TypeError, UsageError):
                if reading := _with(sample, found[1], _dict_at(message[found.end() :])):
                    formats.check(reading)
                    return reading
    return None


def _dict_at(text: str) -> ast.Dict:
    for brace in re.finditer("}", text):
        with suppress(SyntaxError):
            if isinstance(node := ast.parse(text[: brace.end()], mode="eval").body, ast.Dict):
                return node
    raise ValueError(text)


def _with(sample: Sample, setting: str, offer: ast.Dict) -> Reading | None:
    reading, keys = sample.reading, [ast.literal_eval(key) for key in filter(None, offer.keys)]
    if setting == "COLUMNS":
        return reading._replace(columns=dict.fromkeys(keys, str))
    (key,), (value,) = keys, map(_value, offer.values)
    if setting == "ENCODING":
        # A few stray bytes in UTF-8 are bad records. Another encoding would garble all the rest.
        return None if sample.utf8_lead > 0 else reading._replace(encoding=str(value))
    if key == "ragged" and len(sample.faults) <= _FOOTER_ROWS:
        return None
    return reading._replace(dialect={**(reading.dialect or {}), key: value})


def _value(node: ast.expr) -> object:
    match node:
        # The header of a wide table is offered as a loop over a range.
        case ast.ListComp(generators=[ast.comprehension(iter=ast.Call(args=[width]))]):
            return list(distinct([], ast.literal_eval(width)))
    return ast.literal_eval(node)
