"""What must cause no work. Each job gives 10."""

from datetime import timedelta

from . import writers
from .row import Row

DAY = timedelta(days=1)
PRICE = {"ref/price.xml": "<price>10</price>"}
READ_PRICE = "int(etree.parse('ref/price.xml').getroot().text)"

ROWS = [
    Row(
        "logging-with-times-to-a-file",
        """
        import logging
        logging.basicConfig(filename="job.log", level="INFO", format="%(asctime)s %(message)s")
        logging.info("loaded")
        def price(item):
            logging.info("pricing %s", item)
            return 10
        """,
        "price(item)",
        after={"job.log": ""},
        later=DAY,
    ),
    Row(
        "log-named-by-the-time",
        "import logging, time\nlogging.basicConfig(filename=f'{time.time()}.log')",
        "10",
        later=DAY,
    ),
    Row("folder-made-at-the-top-level", "import os\nos.makedirs('a/b/c', exist_ok=True)", "10"),
    Row(
        "temporary-folder-at-the-top-level",
        "import tempfile\nWORK = tempfile.mkdtemp(dir='/OUTSIDE') + '/work.txt'",
        "WORK.count('work.txt') * 10",
    ),
    Row(
        "duckdb-written",
        """
        import duckdb
        def price(item):
            with duckdb.connect("prices.duckdb") as audit:
                audit.execute("insert into prices values(?, 1)", [item])
            return 10
        """,
        "price(item)",
        {"prices.duckdb": lambda path: writers.duckdb_file(path, 1)},
        needs_kernel=True,
    ),
    Row(
        "command-appends-outside-the-project",
        "import os",
        "10 + os.system('echo sold >> /OUTSIDE/sales.log')",
        {"../sales.log": ""},
        needs_kernel=True,
    ),
    Row(
        "stopwatch",
        """
        import time
        def price():
            start, begun = time.perf_counter(), time.monotonic()
            print("took", time.perf_counter() - start, time.monotonic() - begun)
            return 10
        """,
        "price()",
        later=DAY,
    ),
    Row("progress-bar", "from tqdm import tqdm", "sum(tqdm(range(5)))", later=DAY),
    Row(
        "clock-read-inside-pandas-and-duckdb",
        "import duckdb, pandas as pd",
        "pd.to_datetime('2024-05-04').day + duckdb.sql('select 6').fetchall()[0][0]",
        later=DAY,
    ),
    Row(
        "file-only-appended-to",
        """
        def price(item):
            with open("seen.txt", "a") as seen:
                print(item, file=seen)
            return 10
        """,
        "price(item)",
        after={"seen.txt": "pear\n"},
    ),
    Row(
        "sqlite-only-written",
        """
        import sqlite3
        def price(item):
            with sqlite3.connect("audit.db") as audit:
                audit.execute("create table if not exists seen(item)")
                audit.execute("insert into seen values(?)", [item])
            return 10
        """,
        "price(item)",
    ),
    Row(
        "scratch-file-of-a-command",
        "import subprocess",
        "int(subprocess.getoutput('echo 10 > scratch.txt; cat scratch.txt; rm scratch.txt'))",
    ),
    Row(
        "unrelated-file-appears-on-the-module-path",
        "import markdown",
        "len(markdown.markdown('fig', extensions=['tables']))",
        after={"notes.txt": "", "jobs/other.py": "X = 1"},
    ),
    Row(
        "neighbours-of-a-side-file-change",
        "from lxml import etree",
        READ_PRICE,
        PRICE | {"ref/old.xml": "<price>9</price>"},
        {"ref/old.xml": "<price>8</price>", "ref/new.xml": "<price>11</price>"},
    ),
    Row("side-file-saved-unchanged", "from lxml import etree", READ_PRICE, PRICE, PRICE),
    Row(
        "lazy-import",
        """
        def price():
            import yaml
            return yaml.safe_load("10")
        """,
        "price()",
    ),
    Row(
        "unused-package-upgraded",
        "import shop",
        "shop.APPLE",
        writers.installed("shop", "1.0", "APPLE = 10") | writers.installed("games", "1.0", ""),
        writers.installed("games", "2.0", "LEVELS = 3"),
    ),
]
