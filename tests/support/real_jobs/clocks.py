"""The date and the time in their usual spellings. The first run is at 12:30 on 1 March 2061."""

from datetime import timedelta

from .row import Row

IMPORTS = "import datetime as dt, time\nfrom datetime import UTC, date, datetime, timedelta\n"


def next_day(name, top, value, results=("2061-03-01", "2061-03-02"), **options):
    return Row(name, IMPORTS + top, value, results=results, later=timedelta(days=1), **options)


def next_hour(name, top, value):
    later = timedelta(hours=1)
    return Row(name, IMPORTS + top, value, results=(12, 13), later=later, fine_clock=True)


ROWS = [
    next_day(
        "date-in-a-pandas-timestamp",
        "import pandas as pd\nTODAY = pd.Timestamp.today().normalize()",
        "f'{TODAY:%Y-%m-%d}'",
    ),
    next_day("date-in-a-class", "class Settings:\n    as_of = date.today()", "Settings.as_of"),
    next_day(
        "date-in-a-namespace",
        "import argparse\nOPTIONS = argparse.Namespace(as_of=datetime.now(UTC).date())",
        "OPTIONS.as_of",
    ),
    next_day("date-in-a-default", "def as_of(day=date.today()): return day", "as_of()"),
    next_day(
        "date-in-a-closure",
        "def since(day): return lambda start: (day - start).days\nage = since(date.today())",
        "age(date(2061, 2, 19))",
        results=(10, 11),
    ),
    next_day(
        "date-in-a-compiled-pattern",
        "import re\nTODAYS = re.compile(time.strftime('^%Y-%m-%d'))",
        "bool(TODAYS.match('2061-03-02 sold'))",
        results=(False, True),
    ),
    next_day("date-in-map", "", "dt.date.today()"),
    next_day("date-in-reduce", "def reduce(item, values): return date.today()", "1"),
    next_day(
        "date-in-a-helper-module",
        "import periods",
        "periods.today()",
        before={"jobs/periods.py": "from datetime import date\ndef today(): return date.today()"},
    ),
    next_day(
        "date-from-a-default-factory",
        "from dataclasses import dataclass, field\n"
        "@dataclass\nclass Sale:\n    day: date = field(default_factory=date.today)",
        "Sale().day",
    ),
    next_day(
        "date-picks-the-side-file",
        "",
        "int(open(f'rates/{date.today()}.txt').read())",
        before={"rates/2061-03-01.txt": "10", "rates/2061-03-02.txt": "25"},
        results=(10, 25),
    ),
    # These keep only the date, but the call that they make gives the time of day.
    next_day("date-cut-from-now", "", "datetime.now().date()"),
    next_day("date-from-strftime", "", "time.strftime('%Y-%m-%d')"),
    next_day("date-from-numpy", "import numpy as np", "str(np.datetime64('today'))"),
    next_day(
        "date-in-sql",
        "import sqlite3\nDB = sqlite3.connect(':memory:')",
        """DB.execute("select date('now')").fetchone()[0]""",
    ),
    next_day(
        "date-in-a-piece-of-sql",
        "import sqlite3\nDAY = \"date(current_date), 'by default'\"",
        "sqlite3.connect(':memory:').execute(f'select {DAY}').fetchone()[0]",
    ),
    next_day(
        "date-in-a-file-of-sql",
        "import sqlite3",
        "sqlite3.connect(':memory:').execute(open('day.sql').read()).fetchone()[0]",
        before={"day.sql": "-- Not now().\nselect current_date;"},
    ),
    next_day("date-in-an-enum", "import enum\nclass D(enum.Enum): A = date.today()", "D.A.value"),
    next_day(
        "date-in-a-default-of-init",
        "class Sale:\n    def __init__(self, day=date.today()): self.day = day",
        "Sale().day",
    ),
    next_day(
        "date-in-a-subclass-of-dict",
        "class Sales(dict):\n    def __init__(self): self.day = date.today()\nSALES = Sales()",
        "SALES.day",
    ),
    next_day(
        "date-in-a-defaultdict",
        "import collections\nDAYS = collections.defaultdict(lambda day=date.today(): day)",
        "DAYS[item]",
    ),
    next_hour("time-at-the-top-level", "NOW = datetime.now()", "NOW.hour"),
    next_hour("time-from-now", "", "datetime.now(UTC).hour"),
    next_hour("time-in-seconds", "from time import time as now", "int(now() % 86400 // 3600)"),
    next_hour("time-by-a-star-import", "from time import *", "int(time() % 86400 // 3600)"),
    next_hour(
        "time-in-sql-without-an-argument",
        "import sqlite3",
        "sqlite3.connect(':memory:').execute('select unixepoch() % 86400 / 3600').fetchone()[0]",
    ),
    Row(
        "time-zone",
        IMPORTS,
        "datetime.fromtimestamp(36000).hour",
        variables={"TZ": "JST-9"},
        results=(10, 19),
    ),
]
