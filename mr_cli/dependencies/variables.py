"""Which environment variables a job depends on, and which of them are secrets."""

import os
from collections.abc import Iterable

from mr_cli.base import masking
from mr_cli.dependencies import hooks
from mr_cli.dependencies.look import ALL_VARIABLES, PASSING_VARIABLES, UNMATCHED
from mr_cli.dependencies.places import LIBRARY
from mr_cli.dependencies.recorder import Recorder
from mr_cli.store.records import Seen

_READS_FOR_ITS_CALLER = ("<frozen", f"{LIBRARY}/string", f"{LIBRARY}/collections/")


class Variables:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._announce_on: int | None = None
        self._names_at_start = UNMATCHED
        self._announced: set[tuple[str, bytes]] = set()
        self._own: set[str] = set()  # The job has set these, so what it reads back is its own.

    def start(self, announce_on: int | None) -> None:
        """Secrets are announced on the descriptor."""
        self._announce_on = announce_on
        self._names_at_start = self._recorder.now("environment", ALL_VARIABLES)

    def read(self, name: str) -> str | None:
        """Returns the value if the job now depends on it, since it may name a file.

        Libraries read PATH and TERM, which differ under cron, so only what the job asks for counts.
        """
        recorder, sources = self._recorder, self._recorder.sources
        if ("environment", name) in recorder.seen and not recorder.hear:
            recorder.note("environment", name)
            return None
        if name in PASSING_VARIABLES:
            return None
        asked = hooks.caller(*_READS_FOR_ITS_CALLER) in sources.texts
        if name == ALL_VARIABLES:
            if asked:
                recorder.add("environment", name, self._names_at_start)
        elif asked or any(name in module.strings for module in sources.modules()):
            if name in self._own:
                recorder.tell("environment", name, recorder.now("environment", name))
                return None
            recorder.add("environment", name)
            return None if name in recorder.secrets else os.environ.get(name)
        return None

    def depend(self, name: str, seen: Seen) -> None:
        """The job rests on the variable, though it has not read it."""
        if name not in self._own:
            seen = self._names_at_start if name == ALL_VARIABLES else seen
            self._recorder.note("environment", name, seen)

    def assigned(self, name: str) -> None:
        self._own.add(name)

    def note_named(self, texts: Iterable[str]) -> None:
        """No kernel tells which variables another process reads, so those that are named count."""
        from mr_cli.dependencies import named

        for name in named.variables(texts) - self._own:
            self._recorder.add("environment", name)

    def note_secret(self, name: str) -> None:
        recorder, raw = self._recorder, os.environb.get(os.fsencode(name), b"")
        if (name, raw) in self._announced:
            return
        masking.add(name, value := os.fsdecode(raw))
        if self._announce_on is not None:
            os.write(self._announce_on, masking.announcement(name, value))
        recorder.secrets.add(name)
        recorder.forget(("environment", name))
        if name not in self._own:
            recorder.note("secret", name)
        self._announced.add((name, raw))
