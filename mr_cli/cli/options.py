"""The options that commands share.

One that is not given is None, so that the environment or `mrun.toml` can set it.
"""

from click import Option


def _value(names: str, metavar: str, text: str, multiple: bool = False) -> Option:
    return Option(names.split(), metavar=metavar, help=text, multiple=multiple)


def _switch(names: str, text: str) -> Option:
    return Option(names.split(), is_flag=True, default=None, help=text)


ROOT = _value("--root", "DIR", "The folder that holds fs_map/ and fs/.")
STATE = _value("--state", "DIR", "Keep there all that fs/ would hold.")
JSON = _switch("--json", "Print JSON Lines on standard output.")
WAIT = _switch("--wait", "Queue behind another run of the job.")
ALL = _switch("--all every", "Every job in jobs/, in place of JOB.")
QUIET = _switch("-q --quiet", "Show only warnings and errors.")

PROJECT = [
    ROOT,
    STATE,
    _value("--input", "DIR_OR_URL", "Read inputs there, not in fs_map/."),
    _value("--output", "DIR_OR_URL", "Keep results there, not in fs/result/."),
    _value("--store", "DIR_OR_URL", "Keep the store's segments there."),
    _value("--name", "NAME", "Give the job and its chain results of their own."),
    _value("--set", "NAME=VALUE", "Set a parameter. May be repeated.", multiple=True),
    _value("--profile", "NAME", "Use [profile.NAME] of mrun.toml."),
    _value("-j --workers", "N", "Worker processes. [default: one for each usable core]"),
    _value("--memory", "SIZE", "Memory for each process. [default: 400MB]"),
    _value("--cluster", "ADDRESS", "Run tasks on this Dask scheduler's workers."),
    _switch("--allow-empty", "Accept finding no input."),
    _switch("--no-kernel", "Do not ask Linux what the job reads, so that it can use sudo."),
    QUIET,
    Option(["-v", "--verbose"], count=True, help="Show phases and INFO logs. -vv: DEBUG logs."),
]

MAX_CALLS = _value("--max-calls", "N", "Fail rather than call memos more than N times.")

RUNNING = [
    *PROJECT,
    MAX_CALLS,
    _switch("--keep-answers", "Accept the answers of versioned memos for today's code."),
    _switch("--full", "Map everything again."),
    _switch("--retry-skipped", "Call map again on the records that it raised for."),
    WAIT,
    _switch("--changes", "Print changed results as JSON Lines."),
    _value("--since", "DIGEST", "Print the changes since the results had this digest."),
    JSON,
    _value("--interval", "MS", "When watching: gather changes for this long."),
    _value("--poll", "SECONDS", "When watching: look this often, without events."),
]
