"""Incremental, crash-safe MapReduce over a folder of files."""

# Every process of a run imports this package first, so its names are loaded on demand.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mr_cli.api import results, run, simulate
    from mr_cli.base.errors import MrunError
    from mr_cli.base.version import __version__
    from mr_cli.engine.report import Report
    from mr_cli.job.context import count, param
    from mr_cli.job.secrets import secret
    from mr_cli.memos.decorator import memo

__all__ = [
    "MrunError",
    "Report",
    "__version__",
    "count",
    "memo",
    "param",
    "results",
    "run",
    "secret",
    "simulate",
]

_HOMES = {
    **dict.fromkeys(("results", "run", "simulate"), "api"),
    **dict.fromkeys(("count", "param"), "job.context"),
    "memo": "memos.decorator",
    "secret": "job.secrets",
    "MrunError": "base.errors",
    "Report": "engine.report",
    "__version__": "base.version",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'mr_cli' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"mr_cli.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return __all__
