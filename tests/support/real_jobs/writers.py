"""Makes the side files. A writer may return something to keep open until the test ends."""

import hashlib
import os
import shelve
import shutil
import sqlite3
import zipfile
from contextlib import closing

CSV = "item,price\napple,PRICE\n"


def parquet(path, price):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"item": ["apple"], "price": [price]}), path)


def one_more_part(folder):
    """`before` and `after` for a folder of Parquet whose prices add up to 10, and then to 25."""
    return (
        {f"{folder}/month=1/part.parquet": lambda path: parquet(path, 10)},
        {f"{folder}/month=2/part.parquet": lambda path: parquet(path, 15)},
    )


def duckdb_file(path, price):
    import duckdb

    with duckdb.connect(path) as database:
        database.execute(f"create or replace table prices as select 'apple' item, {price} price")


def sqlite_file(path, price):
    with sqlite_in_use(path, price, journal="delete"):
        pass


def sqlite_in_use(path, price, journal="wal"):
    """While the connection stays open, the new price is only in the write-ahead log."""
    database = sqlite3.connect(path, isolation_level=None)
    database.execute(f"pragma journal_mode = {journal}")
    database.execute("create table if not exists prices(item primary key, price)")
    database.execute("replace into prices values('apple', ?)", (price,))
    return closing(database)


def array(path, price):
    import numpy

    numpy.save(path, [price])


def raw_array(path, price):
    path.write_bytes(price.to_bytes(4, "little"))


def model(path, price):
    """An ONNX model that multiplies its input by the price."""
    import onnx.parser

    graph = f"scale (float[1] x) => (float[1] y) <float[1] w = {{{price}}}> {{ y = Mul(x, w) }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), path)


def workbook(path, price):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["apple", price])
    book.save(path)


def shelf(path, price):
    with shelve.open(str(path)) as prices:
        prices["apple"] = price


def archive(path, price):
    with zipfile.ZipFile(path, "w") as bundle:
        bundle.writestr("apple.txt", str(price))


def backdated(path, price):
    """The size and the time of modification stay as they were, as after `cp -p`."""
    path.write_text(str(price))
    os.utime(path, (1e9, 1e9))


def link(target):
    def write(path):
        path.unlink(missing_ok=True)
        path.symlink_to(target)

    return write


def installed(name, version, code):
    """A package and its metadata as an installer leaves them, in place of any earlier version."""

    def write(folder):
        for old in [*folder.parent.glob(name), *folder.parent.glob(f"{name}-*")]:
            shutil.rmtree(old)
        metadata = folder.with_name(f"{name}-{version}.dist-info")
        folder.mkdir()
        metadata.mkdir()
        (folder / "__init__.py").write_text(code)
        digest = hashlib.sha256(code.encode()).hexdigest()
        (metadata / "RECORD").write_text(f"{name}/__init__.py,sha256={digest},{len(code)}\n")
        (metadata / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )

    return {f"../site-packages/{name}": write}


def edited(old, new):
    def write(path):
        path.write_text(path.read_text().replace(old, new))

    return write


def sized(path, size):
    path.write_bytes(bytes(size))
