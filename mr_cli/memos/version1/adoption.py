"""Serving the answers of format version 1. Each is kept anew when a call first asks for it."""

import ast
from collections.abc import Callable, Iterator
from typing import Any

from mr_cli.dependencies.look import Key, digest
from mr_cli.memos.bases import Today
from mr_cli.memos.records import Answers, Version1Answer
from mr_cli.memos.references import Name
from mr_cli.memos.version1 import keys, notes
from mr_cli.store.pages import typed_digest_of
from mr_cli.store.records import Counters


class Adoption:
    """Make it while the top-level values are as loading left them."""

    def __init__(
        self,
        today: Today,
        answers: Answers,
        memo: str,
        decorated: tuple[Any, Any, object],
        roots: set[Name],
    ) -> None:
        job, definitions = today.job, today.definitions
        recorder, clock = job.observer.recorder, job.observer.clock
        self._job, self._answers, self._memo, self._function = job, answers, memo, decorated[0]
        loaded = keys.LoadedJob(
            root=job.ref.root,
            loaded=job.sources.loaded,
            source_of=job.sources.source_of,
            parameters=job.context.parameters,
            given_parameters=job.ref.parameters,
            side_inputs={
                name: typed_digest_of(job.ref.side_inputs[name].pages)
                for name in job.context.side_inputs
            },
            logged_times=clock.logged(job.ref.path) if clock else set(),
            temporary=recorder.temporary,
            has_secrets=bool(recorder.secrets),
        )
        self._identity = keys.identity(*decorated, loaded)
        self.names = definitions.within_reach(roots)  # Nothing tells which code the calls ran.
        # That identity overlooks some code, such as the methods of arguments. So an answer that
        # waits to be asked for is served only while such code and DEPENDS are as at the upgrade.
        self._stands = decorated[2] is not None or job.context.loading
        if not self._stands:
            statements = (one for module in job.sources.modules() for one in module.statements)
            classes = [one for one in statements if isinstance(one.node, ast.ClassDef)]
            names = {Name(one.module.path, name) for one in classes for name in one.binds}
            helpers = {name for name in names if name.path in {root.path for root in roots}}
            code = [definitions.entry(n).digest for n in definitions.reach(self.names | helpers)]
            now = digest((sorted(code), [today.seen(key).digest for key in today.depends()]))
            self._stands = answers.pin_version1(memo, self._identity, now) == now

    def find(
        self,
        given: tuple[Any, ...],
        named: dict[str, Any],
        items: list[Any] | None,
        content: Callable[[str], bytes],
    ) -> Iterator[tuple[int, Version1Answer, list[Key], Counters]]:
        """For each item that has an answer: its position, the answer, its reads and its counts."""
        wanted = keys.keys(self._identity, self._function, given, named, items, content)
        found = self._answers.find_version1(self._memo, wanted) if wanted and self._stands else {}
        for position, key in enumerate(wanted or ()):
            for answer in found.get(key, ()):
                if holding := notes.holding(
                    answer.notes, self._job.ref.root, bool(self._job.ref.mirror)
                ):
                    yield position, answer, *holding
                    break
