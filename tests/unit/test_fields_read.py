"""Which fields `map` is proven to read, and that decoding only those changes nothing for it."""

import random
from datetime import date
from decimal import Decimal
from textwrap import dedent, indent

import pyarrow
import pytest
from format_helpers import events, saved

from mr_cli.base.errors import UnreadableError
from mr_cli.dependencies.fields_read import Obstacle, fields_read
from mr_cli.dependencies.sources import Sources


def proof(source):
    """The fields in order, or else the line that prevents the proof."""
    sources, namespace = Sources({"/job.py": source.encode()}), {}
    sources.loaded["job"] = "/job.py"
    exec(compile(source, "/job.py", "exec"), namespace)
    found = fields_read(namespace["map"], sources)
    return found.line if isinstance(found, Obstacle) else "".join(sorted(found))


def in_map(body):
    return "K = 'g'\ndef map(name, r):\n" + indent(dedent(body), "    ")


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ("return name, 1", ""),
        ("return r['a']['x'], r.get('b'), r.get('c', r['d'])", "abcd"),
        ("if 'a' in r and 'b' not in r: yield f'{r[\"c\"]}', 1", "abc"),
        ("for s in r['t']: yield s['n'], {k: r[k] for k in ('a', 'b')}", "abt"),
        ("for k in ['a', 'b']: yield k, sum(r[k] for _ in name)", "ab"),
        ("k = 'a'\nif name: k = 'b'\nreturn r[k], r['c' if name else 'd']", "abcd"),
        ("return [r[k] for k in {'a'}], [k for k in name]", "a"),
        ("return [r.x for r in r['a']], (lambda r: r)(1)  # print(r)", "a"),
        ("r['a'].append(1); other.r = 'r'", "a"),
    ],
)
def test_what_is_proven(body, fields):
    assert proof(in_map(body)) == fields


@pytest.mark.parametrize(
    "body",
    [
        *("yield 1, r", "f(r)", "f(**r)", "x = r", "r = f(r)", "del r", "len(r)", "if r: pass"),
        *("r.keys()", "f(r.get)", "f(r.get, 'a')", "r.get(*name)", "r.get('a', default=1)"),
        *("r['a'] = 1", "r['a'] += 1", "del r['a']", "r |= name", "name[r]", "r in name"),
        *("'a' in r == name", "f'{r}'", "r[0]", "r[name]", "r[K]", "r['a' + name]", "r[b'a']"),
        *("return lambda: r['a']", "return lambda x=r: x", "[(f(r), r := 1) for _ in name]"),
        *("[r[k] for k in name]", "[r[k] for k in ('a', name)]", "[r[k] for k in 'ab']"),
        *("[r[k] for k, _ in ('ab', 'cd')]", "[r[k] for k in ('a', *name)]"),
        *("k = 'a'; k += 'b'; r[k]", "k = 'a'; [k := x for x in name]; r[k]"),
        *("k = 'a'; import os as k; r[k]", "global K; K = 'a'; r[K]", "r[name]; name = 'a'"),
        "r[k]; k = 'a'\ndef f():\n  nonlocal k\n  k = 'b'",
        "r[k]; k = 'a'\nmatch name:\n  case k: pass",
        "r[k]\nfor k in ('a',): pass\nwith name as k: pass",
        "match r:\n  case {'a': 1}: pass",
    ],
)
def test_the_line_that_prevents_it(body):
    assert proof(in_map(f"r['z']\n{body}")) == 4


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("map = lambda name, r: (r['a'], 1)", "a"),
        ("async def map(name, r, /): return r['a'], 1", "a"),
        ("def map(n, r): r['a']\nold = map\ndef map(n, r): r['b']", "b"),
        ("@(lambda f: f)\ndef map(n, r): r['a']", "a"),
        ("def d(f):\n  def map(n, r): f(n, r)\n  return map\n@d\ndef map(n, r): r['a']", 2),
        ("def map(*both): pass", 1),
        ("other, map = lambda n, r: r['a'], lambda n, r: r['b']", 0),
        ("from functools import cache\n@cache\ndef map(n, r): r['a']", 0),
        ("def map(n, r): r['a']\ndef f(): return locals()", 2),
        ("def map(n, r): r['a']\nfrom sys import _getframe as g\ndef f(): g(1)", 3),
        ("def map(n, r): r['a']\ndef f(e): e.__traceback__.tb_frame", 2),
        ("def map(n, r): r['a']\nQUERY = 'x == @r'", 2),
    ],
)
def test_the_function_that_is_called_counts(source, expected):
    assert proof(source) == expected


NAMES = ["a", "b", "Unit Price", "unit_price", "é", 'q"', "", "\ud800"]
VALUES = [b"1", b"-0.0", b"1.5e3", b'"x"', b'"\xc3\xa9"', b"null", b'[1,{"a":2}]', b'{"b":[]}']
ODD_VALUES = [
    *(b"NaN", b"-Infinity", b"1e999", b"9" * 30, b"9" * 4300, b"9" * 4301, b"9" * 5000 + b".5"),
    *(
        b'"\xff"',
        b'"\xed\xa0\x80"',
        b'"\\ud800"',
        b'"\\x"',
        b'"\t"',
        b'"open',
        b"01",
        b"1.",
        b"tru",
    ),
    *(b"[1,]", b"{1:2}", b"", b"[\n1\n]", b"[" * 300 + b"]" * 300, b"[" * 20_000 + b"]" * 20_000),
]
KEYS = [b"a", b"b", b"c", b"\\u0061", b"\xc3\xa9", b'q\\"', b"", b"unit_price"]


def seldom(rng, usual, odd):
    return rng.choice(odd if rng.random() < 0.06 else usual)


def json_value(rng):
    pairs = (
        b'"%b":%b' % (seldom(rng, KEYS, [b"\xff", b"\\ud800"]), seldom(rng, VALUES, ODD_VALUES))
        for _ in range(rng.randrange(6))
    )
    return seldom(rng, [b"{%b}" % b",".join(pairs)], [b'["a"]', b'"a"', b"1", b"null", b"{}x", b""])


def json_lines(rng):
    ends = ([b"\n"], [b"\r\n", b"", b" ", b"\n\n"])
    return b"".join(json_value(rng) + seldom(rng, *ends) for _ in range(rng.randrange(6)))


def csv_file(rng):
    header = rng.choices([b"a", b"A", b"b", b"c", b"Unit Price", b"UNIT-PRICE", b"\xc3\xa9"], k=4)
    cells = ([b"1", b"2.5", b"x", b""], [b"\xff", b'"x,\ny"', b'"x"y', b'"', b"1,2", b"\n"])
    rows = [[seldom(rng, *cells) for _ in range(seldom(rng, [4], [1, 3, 5]))] for _ in range(6)]
    return b"".join(b",".join(seldom(rng, [row], [header])) + b"\n" for row in [header, *rows])


def parquet_file(rng):
    usual = [[1, None], ["x", "é"], [[1], []], [{"x": 1.5}] * 2, [date.min, None], [Decimal(1)] * 2]
    far = pyarrow.array([0, 1 << 62]).cast(pyarrow.timestamp("us"))
    odd = [
        far,
        pyarrow.array([0, 1 << 30], pyarrow.int32()).cast(pyarrow.date32()),
        pyarrow.ListArray.from_arrays([0, 1, 2], far),
        pyarrow.array([b"x", b"\xff"]).view(pyarrow.string()),
        pyarrow.array([[b"x"], [b"\xff"]]).view(pyarrow.list_(pyarrow.string())),
        pyarrow.array([[], [("k", 1), ("k", 2)]], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
    ]
    return saved({name: seldom(rng, usual, odd) for name in rng.sample(NAMES[:-1], 4)})


def seen(record, names):
    """All that a proven `map` can learn of a record."""
    found = []
    for name in names:
        for look in (lambda r, k: r[k], lambda r, k: r.get(k, "absent"), lambda r, k: k in r):
            try:
                found.append(repr(look(record, name)))
            except Exception as error:
                found.append((type(error), str(error)))
    return found


@pytest.mark.parametrize(
    ("format", "make", "cases"),
    [
        ("json", json_value, 1500),
        ("jsonl", json_lines, 1000),
        ("csv", csv_file, 400),
        ("parquet", parquet_file, 200),
    ],
)
def test_map_cannot_tell_that_other_fields_are_left_out(format, make, cases):
    narrowed = faulty = 0
    for seed in range(cases):
        rng = random.Random(seed)
        data, names = make(rng), rng.sample(NAMES, rng.randrange(3))
        options = {"size": None if format == "json" else rng.choice([None, 40])}
        if format == "parquet":
            options["name"] = "b=1/day=2/f"
        else:
            options["encoding_errors"] = rng.choice(
                ["strict", "strict", "replace", "surrogateescape"]
            )
        outcomes, sizes = [], []
        for fields in (None, frozenset(names)):
            try:
                found = events(data, format, fields=fields, **options)
            except UnreadableError as error:
                found = [(None, "refused", str(error))]
            outcomes.append([e if len(e) == 3 else (e[0], seen(e[1], names)) for e in found])
            sizes.append(sum(len(e[1]) for e in found if isinstance(e[1], dict)))
        assert outcomes[0] == outcomes[1], seed
        narrowed += sizes[1] < sizes[0]
        faulty += any(len(event) == 3 for event in found)
    assert min(narrowed, faulty) > cases // 20
