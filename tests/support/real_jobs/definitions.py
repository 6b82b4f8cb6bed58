"""Code that changes: installed packages, and definitions that no plain name leads to."""

from .row import Row, repriced
from .writers import edited, installed

JOB_EDITED = {"jobs/job.py": edited("10", "25")}

ROWS = [
    Row(
        "indirect-package-upgraded",
        "import shop",
        "shop.price()",
        installed("shop", "1.0", "import tariffs\ndef price(): return tariffs.APPLE")
        | installed("tariffs", "1.0", "APPLE = 10"),
        installed("tariffs", "1.1", "APPLE = 25"),
    ),
    Row(
        "package-reinstalled-under-one-version",
        "from shop import price",
        "price()",
        installed("shop", "0.1.dev0", "def price(): return 10"),
        installed("shop", "0.1.dev0", "def price(): return 25"),
    ),
    Row(
        "package-that-a-package-imports-lazily",
        "import shop",
        "shop.price()",
        installed("shop", "1.0", "def price():\n    import tariffs\n    return tariffs.APPLE")
        | installed("tariffs", "1.0", "APPLE = 10"),
        installed("tariffs", "2.0", "APPLE = 25"),
    ),
    Row(
        "optional-package-gets-installed",
        """
        def price():
            try:
                from tariffs import APPLE
            except ImportError:
                return 10
            return APPLE
        """,
        "price()",
        installed("shop", "1.0", ""),
        installed("tariffs", "1.0", "APPLE = 25"),
    ),
    Row(
        "plugin-chosen-by-the-record",
        "import importlib.util",
        "importlib.import_module(f'plugins.{item}').AMOUNT",
        *repriced("jobs/plugins/apple.py", "AMOUNT = PRICE"),
    ),
    Row(
        "settings-run-as-a-script",
        "import runpy\nSETTINGS = runpy.run_path('settings.py')",
        "SETTINGS[item]",
        *repriced("settings.py", "apple = PRICE"),
    ),
    Row(
        "docstring-used-as-a-prompt",
        "import inspect, prompts",
        "inspect.getdoc(prompts.summary)",
        *repriced("jobs/prompts.py", 'def summary():\n    """Use PRICE words."""\n'),
        results=("Use 10 words.", "Use 25 words."),
    ),
    Row(
        "constant-in-a-pandas-query",
        "import pandas as pd\nCUTOFF = 10",
        "len(pd.DataFrame({'n': range(99)}).query('n < @CUTOFF'))",
        after=JOB_EDITED,
    ),
    Row(
        "handler-from-the-module-namespace",
        "def price_apple(): return 10\nHANDLERS = locals()",
        "HANDLERS[f'price_{item}']()",
        after=JOB_EDITED,
    ),
    Row(
        "handler-from-the-module-itself",
        "from importlib import import_module\ndef price_apple(): return 10",
        "getattr(import_module(__name__), f'price_{item}')()",
        after=JOB_EDITED,
    ),
]
