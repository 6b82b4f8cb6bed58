"""The `mrun` command, which is also `python -m mr_cli`."""

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import.
import gc
import os
import sys

from mr_cli.executors import spawn

_WITHOUT_WORKERS = {"try", "feed", "collect", "new", "init", "clean", "--help", "-h", "--version"}


def main() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the caller. In this order, each gets its number.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # If it is ignored, exit statuses are lost.
    if sys.argv[1:] and sys.argv[1] not in _WITHOUT_WORKERS:
        spawn.start_spare()
    gc.set_threshold(100_000, 20, 20)
    from mr_cli.cli.commands import mrun

    try:
        mrun(prog_name="mrun")
    except SystemExit as end:
        if inline := sys.modules.get("mr_cli.executors.inline"):  # A job ran in this process.
            inline.limit_exit(end.code or 0)
        raise
    finally:
        spawn.drop_spares()
        gc.freeze()  # Spares the exit a walk over every object.


if __name__ == "__main__":
    main()
