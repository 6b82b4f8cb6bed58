"""The table jobs in DuckDB and Polars: `python table_peers.py PEER JOB GLOB OUTPUT`.

Each reads only the columns that it needs, with their types stated, and writes what mrun writes.
Peers are timed as whole processes, so this file imports nothing of the benchmarks.
"""

import sys

# For each job: its key, its value, and the aggregate.
JOBS = {
    "logs": ("path", "bytes", "sum"),
    "orders": ("customer", "price", "median"),
    "spend": ("customer", "price", "sum"),
    "words": ("word", "n", "count"),
}


def with_duckdb(job: str, glob: str, output: str) -> None:
    import duckdb

    key, value, aggregate = JOBS[job]
    source = {
        "parquet": "read_parquet($glob)",
        "jsonl": "read_ndjson($glob, columns = {path: 'VARCHAR', bytes: 'BIGINT'})",
        "csv": """read_csv($glob, header = true, auto_detect = false, columns = {'order': 'VARCHAR',
            customer: 'VARCHAR', day: 'VARCHAR', product: 'VARCHAR', price: 'DOUBLE'})""",
        "txt": """read_csv($glob, header = false, auto_detect = false, delim = '\t', quote = '',
            columns = {line: 'VARCHAR'})""",
    }[glob.rpartition(".")[2]]
    if job == "words":
        source = f"(SELECT unnest(string_split(line, ' ')) AS word, 1 AS n FROM {source})"
    query = f"""SELECT {key} AS key, {{{value}: {aggregate}({value})}} AS value
        FROM {source} GROUP BY {key} ORDER BY {key}"""
    duckdb.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
    duckdb.execute(f"COPY ({query}) TO $output (FORMAT json)", {"glob": glob, "output": output})


def with_polars(job: str, glob: str, output: str) -> None:
    import polars as pl

    key, value, aggregate = JOBS[job]
    if glob.endswith(".parquet"):
        rows = pl.scan_parquet(glob)
    elif job == "logs":
        rows = pl.scan_ndjson(glob, schema={"path": pl.String, "bytes": pl.Int64})
    elif job == "words":
        rows = pl.scan_lines(glob, name="line")
    else:
        rows = pl.scan_csv(glob, infer_schema=False, schema_overrides={"price": pl.Float64})
    if job == "words":
        rows = rows.select(word=pl.col("line").str.split(" ")).explode("word")
    total = pl.len().alias(value) if job == "words" else getattr(pl, aggregate)(value)
    results = rows.group_by(key).agg(total).sort(key).select(key=key, value=pl.struct(value))
    results.sink_ndjson(output)


def whole_table(job: str, glob: str, output: str) -> None:
    """`latest` and `regions` in DuckDB. The second reads the Parquet files of the first."""
    import duckdb

    queries = {
        "latest": """COPY (
            FROM read_csv($glob, header = true, auto_detect = false, columns = {id: 'BIGINT',
                day: 'DATE', updated: 'BIGINT', customer: 'VARCHAR', cents: 'BIGINT'})
            QUALIFY row_number() OVER (PARTITION BY day, id ORDER BY updated DESC) = 1
        ) TO $output (FORMAT parquet, PARTITION_BY day, OVERWRITE)""",
        "regions": """COPY (
            SELECT region, sum(cents) AS cents FROM read_parquet($glob)
            JOIN 'regions.parquet' USING (customer) GROUP BY region ORDER BY region
        ) TO $output (FORMAT csv)""",
    }
    duckdb.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false")
    duckdb.execute(queries[job], {"glob": glob, "output": output})


PEERS = {"DuckDB": with_duckdb, "Polars": with_polars}

if __name__ == "__main__":
    (PEERS | {"whole": whole_table})[sys.argv[1]](*sys.argv[2:])
