"""`secret`: an environment variable that is no dependency, and is never stored or shown."""

import os

from mr_cli.base.errors import MrunError
from mr_cli.job import loader


def secret(name: str) -> str:
    """The value of an environment variable, such as an API key."""
    if loader.current:
        loader.current.observer.note_secret(name)
    if not (value := os.environb.get(os.fsencode(name))):
        state = "is not set" if value is None else "is empty"
        raise MrunError(f"the secret {name} {state}. Give it as an environment variable.")
    return os.fsdecode(value)
