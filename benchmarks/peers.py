"""What one would write without mrun: `python peers.py PEER JOB INPUT OUTPUT [SCHEDULER]`.

Each peer calls the job's own functions and writes the results in mrun's layout. Peers are timed
as whole processes, so this file imports nothing of the benchmarks, and the rest only on demand.
"""

import csv
import gc
import glob
import gzip
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from functools import partial
from operator import itemgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import orjson

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

Pair = tuple[Any, Any]
Groups = dict[Any, list[Any]]


def load(path: Path) -> ModuleType:
    """The job as a module outside `sys.modules`, which Dask therefore sends by value."""
    job = ModuleType("job")
    vars(job).update(__file__=path, AFTER=None, COLUMNS=None, OUTPUT="files")
    vars(job).update(combine=None, reduce=None)
    exec(compile(path.read_bytes(), path, "exec"), vars(job))
    return job


def earlier(job: ModuleType) -> ModuleType:
    return load(Path(str(job.__file__)).with_name(job.AFTER))


def read(job: ModuleType, name: str) -> Iterator[Any]:
    opener: Any = gzip.open if name.endswith(".gz") else open
    with opener(name, "rb") if "json" in job.FORMAT else opener(name, "rt", newline="") as file:
        if job.FORMAT == "json":
            yield orjson.loads(file.read())
        elif job.FORMAT == "jsonl":
            yield from map(orjson.loads, file)
        elif job.FORMAT == "text":
            yield file.read()
        elif job.FORMAT == "lines":
            yield from file.read().splitlines()
        elif job.COLUMNS:
            casts = [(k, date.fromisoformat if to is date else to) for k, to in job.COLUMNS.items()]
            yield from ({k: cast(row[k]) for k, cast in casts} for row in csv.DictReader(file))
        else:
            yield from csv.DictReader(file)


def group(job: ModuleType, sources: Iterable[tuple[Any, Iterable[Any]]]) -> Groups:
    groups = defaultdict(list)
    map_record = job.map
    for name, records in sources:
        for record in records:
            for key, value in map_record(name, record):
                groups[key].append(value)
    return groups


def group_files(job: ModuleType, names: list[str]) -> Groups:
    return group(job, ((name, read(job, name)) for name in names))


def finish(job: ModuleType, key: Any, values: list[Any]) -> Pair:
    if job.combine:
        values = [job.combine(key, values)]
    return key, job.reduce(key, values) if job.reduce else values[0]


def finish_all(job: ModuleType, groups: Groups) -> list[Pair]:
    return [finish(job, key, values) for key, values in groups.items()]


def chunks(names: list[str]) -> list[list[str]]:
    """One chunk a core: the inputs are of even size, and each further chunk repeats most keys."""
    size = -(-len(names) // CORES)
    return [names[start : start + size] for start in range(0, len(names), size)]


def loop(job: ModuleType, names: list[str]) -> list[Pair]:
    return finish_all(job, group_files(job, names))


def map_task(path: Path, names: list[str]) -> Groups:
    job = load(path)
    groups = group_files(job, names)
    if job.combine:
        return {key: [job.combine(key, values)] for key, values in groups.items()}
    return groups


def reduce_task(path: Path, key: Any, values: list[Any]) -> Pair:
    return finish(load(path), key, values)


def pool(job: ModuleType, names: list[str], slow_reduce: bool = False) -> list[Pair]:
    """Reduces in the parent, which beats sending the values out again unless `slow_reduce`."""
    import multiprocessing

    gc.disable()
    path = Path(str(job.__file__))
    with multiprocessing.get_context("fork").Pool(CORES) as workers:
        parts = workers.imap(partial(map_task, path), chunks(names))
        groups = defaultdict(list, next(parts))
        for part in parts:
            for key, values in part.items():
                groups[key] += values
        if slow_reduce:
            return workers.starmap(partial(reduce_task, path), groups.items(), chunksize=1)
    return finish_all(job, groups)


def dask_bag(job: ModuleType, names: list[str], scheduler: str | None = None) -> list[Pair]:
    import dask.bag

    folder = os.getcwd()  # A cluster's workers run elsewhere.

    def pairs(names: list[str]) -> Iterator[Pair]:
        for name in names:
            for record in read(job, f"{folder}/{name}"):
                for key, value in job.map(name, record):
                    yield key, [value]

    def fold(total: Pair, part: Pair) -> Pair:
        key, values = total
        values += part[1]
        return (key, [job.combine(key, values)]) if job.combine else total

    bag = dask.bag.from_sequence(names, npartitions=CORES)
    folded = bag.map_partitions(pairs).foldby(itemgetter(0), fold)
    results = folded.map(lambda entry: finish(job, *entry[1]))
    if scheduler is None:
        return list(results.compute(num_workers=CORES, chunksize=1))

    from distributed import Client

    with Client(scheduler):
        return list(results.compute())


PEERS: dict[str, Any] = {
    "loop": loop,
    "pool": pool,
    "pool-reduce": partial(pool, slow_reduce=True),
    "dask": dask_bag,
}


def write(job: ModuleType, results: list[Pair], output: Path) -> None:
    target = output / Path(str(job.__file__)).stem
    results.sort(key=itemgetter(0))
    if job.OUTPUT == "files":
        target.mkdir()
        for key, value in results:
            with open(f"{target}/{key}.json", "wb") as file:
                file.write(orjson.dumps(value) + b"\n")
    elif job.OUTPUT == "jsonl":
        with open(f"{target}.jsonl", "wb") as file:
            file.writelines(orjson.dumps({"key": k, "value": v}) + b"\n" for k, v in results)
    else:
        with open(f"{target}.csv", "w", newline="") as text:
            table = csv.writer(text)
            table.writerow(["key", *results[0][1]])
            table.writerows([key, *value.values()] for key, value in results)


def run(peer: str, job: ModuleType, inputs: str, output: Path, *options: str) -> list[Pair]:
    if job.AFTER:
        # A script has the earlier results at hand, and goes on with them in place.
        before = run(peer, earlier(job), inputs, output, *options)
        results = finish_all(job, group(job, ((key, (value,)) for key, value in before)))
    else:
        os.chdir(inputs)
        results = PEERS[peer](job, sorted(glob.glob(job.INPUT)), *options)
    write(job, results, output)
    return results


if __name__ == "__main__":
    peer, job, inputs, output, *options = sys.argv[1:]
    run(peer, load(Path(job)), inputs, Path(output), *options)
