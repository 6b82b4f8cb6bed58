"""Side files that are reached in roundabout ways: by other processes, links, copies or listings."""

from pathlib import Path

from . import writers
from .row import Row, repriced
from .writers import CSV

ROWS = [
    Row(
        "shell-pipeline",
        "import subprocess",
        "int(subprocess.getoutput(f'grep {item} prices.csv | cut -d, -f2'))",
        *repriced("prices.csv", CSV),
    ),
    Row(
        "command-with-a-path-outside",
        "from subprocess import check_output",
        "int(check_output(['head', '-1', '/OUTSIDE/shared/price.txt']))",
        *repriced("../shared/price.txt", "PRICE"),
    ),
    Row(
        "script-that-reads-a-file-of-its-own",
        "import os",
        "int(os.popen('sh tools/price.sh').read())",
        {"tools/price.sh": "cd ref && cat price.txt", "ref/price.txt": "10"},
        {"ref/price.txt": "25"},
        needs_kernel=True,
    ),
    Row(
        "shell-glob-gains-a-file",
        "import subprocess",
        "sum(int(n) for n in subprocess.getoutput('cat fees/*.txt').split())",
        {"fees/a.txt": "10\n"},
        {"fees/b.txt": "15\n"},
    ),
    Row(
        "own-process-pool",
        """
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from pathlib import Path
        def look_up(item):
            return int(Path("prices", item).read_text())
        def price(item):
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                return pool.submit(look_up, item).result()
        """,
        "price(item)",
        *repriced("prices/apple", "PRICE"),
        needs_kernel=True,
    ),
    Row(
        "own-pool-of-fresh-interpreters",
        """
        import multiprocessing
        from pathlib import Path
        def price():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return int(pool.apply(Path.read_text, [Path("price.txt")]))
        """,
        "price()",
        *repriced("price.txt", "PRICE"),
    ),
    Row(
        "newest-export",
        "from pathlib import Path",
        "int(max(Path('exports').glob('prices-*.txt')).read_text())",
        {"exports/prices-2024-01.txt": "10"},
        {"exports/prices-2024-02.txt": "25"},
    ),
    Row(
        "override-is-deleted",
        "import os",
        "int(open('override.txt').read()) if os.path.isfile('override.txt') else 25",
        {"override.txt": "10"},
        {"override.txt": Path.unlink},
    ),
    Row(
        "optional-file-of-a-command-appears",
        "import subprocess",
        "int(subprocess.getoutput('cat override.txt 2> /dev/null || echo 10'))",
        {},
        {"override.txt": "25"},
    ),
    Row(
        "sizes-from-a-listing",
        "import os",
        "sum(entry.stat().st_size for entry in os.scandir('photos'))",
        *repriced("photos/apple.jpg", writers.sized),
    ),
    Row(
        "link-to-the-current-release-moves",
        "from lxml import etree",
        "int(etree.parse('current/price.xml').getroot().text)",
        {"v1/price.xml": "<p>10</p>", "v2/price.xml": "<p>25</p>", "current": writers.link("v1")},
        {"current": writers.link("v2")},
    ),
    Row(
        "parent-of-a-linked-folder",
        "",
        "int(open('latest/../price.txt').read())",
        {"shop/may/notes": "", "shop/price.txt": "10", "latest": writers.link("shop/may")},
        {"shop/price.txt": "25"},
    ),
    Row(
        "same-size-and-time",
        "import subprocess",
        "int(subprocess.check_output(['cat', 'price.txt']))",
        *repriced("price.txt", writers.backdated),
    ),
    Row(
        "copy-in-a-temporary-folder",
        """
        import shutil, tempfile
        def price():
            with tempfile.TemporaryDirectory() as scratch:
                with open(shutil.copy("price.txt", scratch)) as copy:
                    return int(copy.read())
        """,
        "price()",
        *repriced("price.txt", "PRICE"),
    ),
    Row(
        "default-written-once-then-edited",
        """
        import json, os
        def settings():
            if not os.path.exists("settings.json"):
                with open("settings.json", "w") as file:
                    json.dump({"apple": 10}, file)
            with open("settings.json") as file:
                return json.load(file)
        """,
        "settings()[item]",
        {},
        {"settings.json": '{"apple": 25}'},
    ),
    Row(
        "read-by-combine",
        """
        import functools, tomllib
        @functools.cache
        def limits():
            with open("limits.toml", "rb") as file:
                return tomllib.load(file)
        def combine(item, amounts):
            return min(limits()[item], sum(amounts))
        """,
        "100",
        *repriced("limits.toml", "apple = PRICE"),
    ),
    Row(
        "path-joined-outside",
        "from lxml import etree\nfrom pathlib import Path\n"
        "SHARED = Path(__file__).parent.parent.parent / 'shared'\n"
        "PRICE = etree.parse(SHARED / 'price.xml').getroot().text",
        "int(PRICE)",
        *repriced("../shared/price.xml", "<price>PRICE</price>"),
    ),
    Row(
        "folder-outside-from-a-variable",
        "import os\nfrom lxml import etree",
        "int(etree.parse(os.environ['SHARED'] + '/' + item).getroot().text)",
        *repriced("../shared/apple", "<price>PRICE</price>"),
        needs_kernel=True,
    ),
    Row(
        "folder-outside-read-by-a-helper-as-it-loads",
        "import lxml.etree, rates",
        "rates.APPLE",
        {
            "jobs/rates.py": "from lxml import etree\n"
            "APPLE = int(etree.parse(f'../shared/{2 * 7}.xml').getroot().text)",
            "../shared/14.xml": "<price>10</price>",
        },
        {"../shared/14.xml": "<price>25</price>"},
        needs_kernel=True,
    ),
    Row(
        "hidden-folder-that-is-not-named",
        "from lxml import etree",
        "int(etree.parse('.' + item + '/price').getroot().text)",
        *repriced(".apple/price", "<price>PRICE</price>"),
        needs_kernel=True,
    ),
    Row(
        "read-natively-by-reduce",
        """
        from lxml import etree
        def reduce(item, counts):
            return sum(counts) * int(etree.parse(f"ref/{item}.xml").getroot().text)
        """,
        "1",
        *repriced("ref/apple.xml", "<price>PRICE</price>"),
        needs_kernel=True,
    ),
    Row(
        "hidden-sidecar-among-the-inputs",
        "from lxml import etree",
        "int(etree.parse(f'fs_map/.{name}.xml').getroot().text)",
        *repriced("fs_map/.orders.txt.xml", "<price>PRICE</price>"),
        needs_kernel=True,
    ),
]
