"""Side files that a library reads, mostly in native code."""

from . import writers
from .row import Row, repriced
from .writers import CSV

ROWS = [
    Row(
        "pandas-parquet",
        "import pandas as pd\nPRICES = pd.read_parquet('ref/prices.parquet').set_index('item')",
        "int(PRICES.price[item])",
        *repriced("ref/prices.parquet", writers.parquet),
    ),
    Row(
        "pyarrow-dataset-gains-a-partition",
        "import pyarrow.dataset as ds",
        "sum(ds.dataset('sales', partitioning='hive').to_table()['price'].to_pylist())",
        *writers.one_more_part("sales"),
        needs_kernel=True,
    ),
    Row(
        "pyarrow-computed-path",
        "import pyarrow.parquet as pq",
        "pq.ParquetFile(f'ref/{item}.parquet').read()['price'][0].as_py()",
        *repriced("ref/apple.parquet", writers.parquet),
        needs_kernel=True,
    ),
    Row(
        "polars-lazy-frame-collected-in-map",
        "import polars as pl\nPRICES = pl.scan_csv('prices.csv')",
        "PRICES.filter(pl.col('item') == item).collect()['price'][0]",
        *repriced("prices.csv", CSV),
    ),
    Row(
        "polars-outside-the-project",
        """
        from pathlib import Path
        import polars as pl
        SHARED = Path("/OUTSIDE/shared")
        """,
        "pl.read_parquet(SHARED / 'prices.parquet')['price'][0]",
        *repriced("../shared/prices.parquet", writers.parquet),
    ),
    Row(
        "duckdb-glob-gains-a-file",
        "import duckdb",
        """duckdb.sql("select sum(price) from 'sales/*/*.parquet'").fetchall()[0][0]""",
        *writers.one_more_part("sales"),
    ),
    Row(
        "duckdb-path-outside-in-sql",
        """
        import duckdb
        QUERY = "select item, price from read_csv('/OUTSIDE/shared/price list.csv')"
        """,
        "dict(duckdb.sql(QUERY).fetchall())[item]",
        *repriced("../shared/price list.csv", CSV),
    ),
    Row(
        "duckdb-database",
        """
        import duckdb
        def price():
            with duckdb.connect("shop.duckdb", read_only=True) as shop:
                return shop.sql("select price from prices").fetchall()[0][0]
        """,
        "price()",
        *repriced("shop.duckdb", writers.duckdb_file),
    ),
    Row(
        "lxml",
        "from lxml import etree\nCATALOG = etree.parse('catalog.xml')",
        "int(CATALOG.findtext(item))",
        *repriced("catalog.xml", "<catalog><apple>PRICE</apple></catalog>"),
    ),
    Row(
        "lxml-file-named-by-another-file",
        "from lxml import etree\nCATALOG = etree.parse('catalog.xml')\nCATALOG.xinclude()",
        "int(CATALOG.findtext(item))",
        {
            "catalog.xml": '<c><include xmlns="http://www.w3.org/2001/XInclude" href="a.xml"/></c>',
            "a.xml": "<apple>10</apple>",
        },
        {"a.xml": "<apple>25</apple>"},
        needs_kernel=True,
    ),
    Row(
        "onnx-model-loaded-once",
        """
        from functools import cache
        @cache
        def session():
            import onnxruntime
            return onnxruntime.InferenceSession("models/price.onnx")
        """,
        "int(session().run(None, {'x': [1.0]})[0][0])",
        *repriced("models/price.onnx", writers.model),
    ),
    Row(
        "numpy-load-mapped",
        "import numpy as np\nWEIGHTS = np.load('weights.npy', mmap_mode='r')",
        "int(WEIGHTS[0])",
        *repriced("weights.npy", writers.array),
    ),
    Row(
        "numpy-memmap-in-its-default-writable-mode",
        "import numpy as np",
        "int(np.memmap('weights.bin', dtype='<i4')[0])",
        *repriced("weights.bin", writers.raw_array),
    ),
    Row(
        "sqlite-attach",
        """
        import sqlite3
        DB = sqlite3.connect(":memory:")
        DB.execute("ATTACH DATABASE 'shop.db' AS shop")
        """,
        "DB.execute('select price from shop.prices where item = ?', [item]).fetchone()[0]",
        *repriced("shop.db", writers.sqlite_file),
    ),
    Row(
        "sqlite-uri-outside-the-project",
        "import sqlite3\nDB = sqlite3.connect('file:/OUTSIDE/shop.db?mode=ro', uri=True)",
        "DB.execute('select price from prices').fetchone()[0]",
        *repriced("../shop.db", writers.sqlite_file),
    ),
    Row(
        "sqlite-change-still-in-the-log",
        "import sqlite3",
        "sqlite3.connect('shop.db').execute('select price from prices').fetchone()[0]",
        *repriced("shop.db", writers.sqlite_in_use),
    ),
    Row(
        "jinja-included-template",
        """
        from jinja2 import Environment, FileSystemLoader
        PAGE = Environment(loader=FileSystemLoader("templates")).get_template("page.html")
        """,
        "PAGE.render(item=item)",
        {"templates/page.html": "{{ item }}: {% include 'tag.html' %}", "templates/tag.html": "10"},
        {"templates/tag.html": "25"},
        results=("apple: 10", "apple: 25"),
    ),
    Row(
        "yaml-beside-the-job",
        """
        from pathlib import Path
        import yaml
        CONFIG = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
        """,
        "CONFIG['prices'][item]",
        *repriced("jobs/job.yaml", "prices:\n  apple: PRICE\n"),
    ),
    Row(
        "markdown-extension-named-in-a-string",
        "import markdown",
        "markdown.markdown('# Apple', extensions=['house_style'])",
        {
            "house_style.py": "from markdown.extensions.toc import TocExtension\n"
            "def makeExtension(): return TocExtension(baselevel=2)\n"
        },
        {"house_style.py": writers.edited("baselevel=2", "baselevel=3, title=''")},
        results=('<h2 id="apple">Apple</h2>', '<h3 id="apple">Apple</h3>'),
    ),
    Row(
        "openpyxl",
        "import openpyxl\nPRICES = dict(openpyxl.load_workbook('Prices.xlsx').active.values)",
        "PRICES[item]",
        *repriced("Prices.xlsx", writers.workbook),
    ),
    Row(
        "configparser-override-appears",
        """
        import configparser
        CONFIG = configparser.ConfigParser()
        CONFIG.read(["defaults.ini", "local.ini"])
        """,
        "CONFIG.getint('prices', item)",
        {"defaults.ini": "[prices]\napple = 10\n"},
        {"local.ini": "[prices]\napple = 25\n"},
    ),
    Row(
        "shelve-in-its-default-writable-mode",
        """
        import shelve
        def price(item):
            with shelve.open("prices") as prices:
                return prices[item]
        """,
        "price(item)",
        *repriced("prices", writers.shelf),
    ),
    Row(
        "zipfile-kept-open",
        "import zipfile\nBUNDLE = zipfile.ZipFile('prices.zip')",
        "int(BUNDLE.read(item + '.txt'))",
        *repriced("prices.zip", writers.archive),
    ),
]
