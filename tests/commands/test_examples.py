"""The shipped jobs, on their samples and on public data, against plain loops."""

import csv
import gzip
import json
import re
import shutil
from collections import Counter, defaultdict
from decimal import Decimal
from urllib.parse import unquote

import pytest
from harness import REPOSITORY


@pytest.fixture
def examples(project):
    """The example jobs, with no inputs."""
    project.copy_examples()
    return project


@pytest.fixture
def samples(examples):
    """The example jobs, with their samples."""
    shutil.copytree(REPOSITORY / "fs_map", examples.root / "fs_map", dirs_exist_ok=True)
    return examples


def copy_inputs(project, folder, paths):
    for path in paths:
        project.input(f"{folder}/{path.name}", path.read_bytes())


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(project, job):
    """The rows of a job's CSV result, without the header."""
    return [tuple(row.values()) for row in read_csv(project.root / f"fs/result/{job}.csv")]


def count_words(paths, encoding="utf-8"):
    text = "\n".join(path.read_text(encoding) for path in paths)
    return Counter(re.findall(r"\w+(?:'\w+)*", text.lower()))


def ranking(counts, top):
    ranked = sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))[:top]
    return [(str(rank), word, str(count)) for rank, (word, count) in enumerate(ranked, start=1)]


def assert_heaviest(results, expected_file):
    expected = json.loads(expected_file.read_bytes())
    assert results.keys() == expected.keys()
    for kind, result in results.items():
        ties = expected[kind]["heaviest"]
        assert result in [{k: tie[k] for k in ("name", "height", "weight")} for tie in ties]


def test_pokemon_sample_covers_every_type(samples):
    assert samples.run(job="pokemon")["inputs"] == 160
    results = samples.results("pokemon")
    assert len(results) == 18
    assert results["normal"] == {"name": "snorlax", "height": 21, "weight": 4600}


def test_pokemon_reads_pokeapi_documents(examples, data):
    copy_inputs(examples, "pokemon", data.glob("pokemon/json/*.json"))
    examples.run(job="pokemon")
    assert_heaviest(examples.results("pokemon"), data / "pokemon/expected_json_sample.json")


def test_pokemon_on_the_whole_table(examples, data):
    names = {row["id"]: row["identifier"] for row in read_csv(data / "pokemon/csv/types.csv")}
    types = defaultdict(list)
    for row in read_csv(data / "pokemon/csv/pokemon_types.csv"):
        types[row["pokemon_id"]].append({"type": {"name": names[row["type_id"]]}})
    for row in read_csv(data / "pokemon/csv/pokemon.csv"):
        figures = {"height": int(row["height"]), "weight": int(row["weight"])}
        pokemon = {"name": row["identifier"], "types": types[row["id"]], **figures}
        examples.input(f"pokemon/{row['id']}.json", json.dumps(pokemon))
    assert examples.run(job="pokemon")["inputs"] == 1351
    assert_heaviest(examples.results("pokemon"), data / "pokemon/expected.json")


def test_top_words_sample(samples):
    counts = count_words(REPOSITORY.glob("fs_map/texts/*.txt"))
    samples.run(job="top_words")
    assert samples.results("wordcount") == counts
    assert table(samples, "top_words") == ranking(counts, 10)

    reports = samples.reports("--set", "top=3", job="top_words")
    assert reports["wordcount"]["mapped"] == 0
    assert table(samples, "top_words") == ranking(counts, 3)


@pytest.mark.parametrize(
    ("pattern", "encoding"), [("*.en.txt", "utf-8"), ("*.zh.txt", "utf-8"), ("*.nl.*", "latin-1")]
)
def test_top_words_of_books(examples, data, pattern, encoding):
    books = list((data / "books").glob(pattern))
    copy_inputs(examples, "texts", books)
    examples.run("--set", f"encoding={encoding}", job="top_words")
    counts = count_words(books, encoding)
    assert examples.results("wordcount") == counts
    assert table(examples, "top_words") == ranking(counts, 10)


def test_bestsellers_sample(samples):
    samples.run(job="bestsellers")
    assert table(samples, "bestsellers") == [
        ("BAKERY", "101", "RYE LOAF", "6"),
        ("DAIRY", "201", "WHOLE MILK", "5"),
        ("PRODUCE", "302", "LEMONS", "9"),
    ]


def test_bestsellers_of_a_grocery(examples, data):
    sales = data / "retail-grocery/sales.csv"
    sold = defaultdict(Counter)
    for sale in read_csv(sales):
        sold[sale["department"]][sale["product_id"], sale["product_type"]] += int(sale["quantity"])
    del sold[""]
    copy_inputs(examples, "sales", [sales])
    examples.run(job="bestsellers")
    assert table(examples, "bestsellers") == [
        (section, *max(units, key=units.get), str(max(units.values())))
        for section, units in sorted(sold.items())
    ]


def test_paintings_sample(samples):
    assert samples.run(job="paintings")["counters"] == {"unmeasured": 1}
    titles = {unquote(name): best["title"] for name, best in samples.results("paintings").items()}
    assert titles == {
        "Painter A": "Harbour at Dawn",
        "Painter B": "Stairwell",
        "Painter C": "Kettle and Window",
    }


def test_paintings_of_the_tate(examples, data):
    largest = {}
    for path in sorted(data.glob("tate/artworks/*/*.json")):
        examples.input(path.relative_to(data / "tate"), path.read_bytes())
        work = json.loads(path.read_bytes())
        if work["classification"] == "painting" and work["height"].isdigit():
            width, height = int(work["width"]), int(work["height"])
            best = largest.get(work["all_artists"])
            if not best or width * height > best["width"] * best["height"]:
                best = {"title": work["title"], "width": width, "height": height}
                largest[work["all_artists"]] = best
    assert examples.run(job="paintings")["counters"] == {"unmeasured": 1}
    assert {unquote(name): best for name, best in examples.results("paintings").items()} == largest


def test_access_log_sample_survives_rotation_and_a_bad_line(samples):
    expected = [
        ("200", "2024-03-01 09:00", "2", "6000"),
        ("200", "2024-03-01 10:00", "2", "2940"),
        ("200", "2024-03-01 11:00", "1", "5120"),
        ("304", "2024-03-01 09:00", "1", "0"),
        ("304", "2024-03-01 10:00", "1", "0"),
        ("404", "2024-03-01 09:00", "1", "196"),
        ("500", "2024-03-01 10:00", "1", "310"),
    ]
    samples.run(job="access_log")
    assert table(samples, "access_log") == expected

    older = samples.root / "fs_map/logs/access.log.1"
    samples.input("logs/access.log.2.gz", gzip.compress(older.read_bytes() + b"noise\n"))
    older.unlink()
    assert samples.run(job="access_log")["skipped"] == 1
    assert table(samples, "access_log") == expected


def test_access_log_of_a_web_site(examples, data):
    log = data / "apache-logs/access.log"
    requests, sizes = Counter(), Counter()
    for line in log.read_text().splitlines():
        day, hour = re.search(r"\[(\d\d)/May/2015:(\d\d)", line).groups()
        status, size = line.split('"')[2].split()
        requests[status, f"2015-05-{day} {hour}:00"] += 1
        sizes[status, f"2015-05-{day} {hour}:00"] += int(size.replace("-", "0"))
    copy_inputs(examples, "logs", [log])
    assert examples.run(job="access_log")["skipped"] == 0
    expected = [(*key, str(requests[key]), str(sizes[key])) for key in sorted(requests)]
    assert table(examples, "access_log") == expected


def test_running_max_falls_back_on_the_runner_up(samples):
    samples.run(job="running_max")
    assert samples.results("running_max") == {"max": {"id": "b", "value": 9}}

    samples.input("scores/b.json", '{"id": "b", "value": 1}')
    assert samples.run(job="running_max")["mapped"] == 1
    assert samples.results("running_max") == {"max": {"id": "d", "value": 6}}


def test_restock_follows_either_side_of_the_join(samples):
    samples.run(job="restock")
    assert table(samples, "restock") == [("hinge", "18", "12"), ("spring", "25", "0")]

    samples.input("warehouse/shelves.csv", "product,units\nbolt,500\nhinge,20\nwasher,80\n")
    assert samples.reports(job="restock")["restock_orders"]["mapped"] == 0
    assert table(samples, "restock") == [("spring", "25", "0"), ("washer", "90", "80")]

    (samples.root / "fs_map/warehouse/orders/tuesday.jsonl").unlink()
    samples.input("warehouse/orders/friday.jsonl", '{"product": "bolt", "units": 400}\n')
    assert samples.reports(job="restock")["restock_shelves"]["mapped"] == 0
    assert table(samples, "restock") == [("bolt", "520", "500")]


def test_daily_sales_sample(project):
    project.mrun("init", "--example", "daily_sales")
    project.run(job="daily_sales")
    assert table(project, "daily_sales")[:2] == [
        ("2024-01-30", "Chilled", "3", "3.57"),
        ("2024-01-30", "Fresh", "12", "13.50"),
    ]
    project.write("fs_map/sales/sections.tsv", "department\tsection\nDAIRY\tCold\n")
    project.run(job="daily_sales")
    assert table(project, "daily_sales")[:2] == [
        ("2024-01-30", "", "12", "13.50"),
        ("2024-01-30", "Cold", "3", "3.57"),
    ]


def test_revenue_sample(samples):
    samples.run(job="revenue")
    assert table(samples, "revenue") == [
        ("2024-01", "30", "17.07"),
        ("2024-01", "31", "12.45"),
        ("2024-01", "all", "29.52"),
        ("2024-02", "01", "14.48"),
        ("2024-02", "02", "16.50"),
        ("2024-02", "all", "30.98"),
        ("all", "all", "60.50"),
    ]


def test_revenue_of_a_grocery(examples, data):
    sales = data / "retail-grocery/sales.csv"
    totals = defaultdict(Decimal)
    for sale in read_csv(sales):
        month, day = sale["transaction_timestamp"][:10].rsplit("-", 1)
        for period in (month, day), (month, "all"), ("all", "all"):
            totals[period] += Decimal(sale["sales_value"])
    copy_inputs(examples, "sales", [sales])
    examples.run(job="revenue")
    expected = [(*period, str(total)) for period, total in sorted(totals.items())]
    assert table(examples, "revenue") == expected
