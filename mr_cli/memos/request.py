"""One caller's request to a memo: finding its answers, and claiming and keeping those it lacks."""

import os
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.dependencies.look import defer
from mr_cli.errors import MrunError
from mr_cli.job.context import MemoCall, count, memo_call
from mr_cli.memos import answers, notes
from mr_cli.memos.arguments import Incomparable, Parameters, Spelling
from mr_cli.memos.log import Record
from mr_cli.memos.session import Memo
from mr_cli.memos.shelf import Found

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_MORE_OFFERED = 1024  # Keys beyond one batch, in case other callers hold the first ones.


class Request:
    """It never waits while it holds a claim, so two requests cannot wait for each other."""

    def __init__(
        self,
        memo: Memo,
        parameters: Parameters,
        given: tuple[Any, ...],
        named: dict[str, Any],
        items: list[Any] | None = None,
    ) -> None:
        """`items` is the first argument of a function that takes batches."""
        self._memo, self._session = memo, memo.session
        self._spelling = spelling = Spelling(self._content)
        identity = memo.identity or self._session.aside(memo.identify)
        try:
            if items is None:
                self._keys = [xxh3_128_digest(identity + parameters.spell(spelling, given, named))]
            else:
                rest = parameters.spell(spelling, given, named, start=1)
                self._keys = [xxh3_128_digest(identity + spelling.of(i) + rest) for i in items]
        except (Incomparable, RecursionError) as error:
            what = error if isinstance(error, Incomparable) else "a value that contains itself"
            raise MrunError(
                f"the memo {memo.name} cannot compare {what}. Pass plain data, a dataclass, an"
                " array or a Path, and reach a client or a model by a name at the top level."
            ) from None
        self.missing = dict(zip(self._keys, items or [None]))  # With the item of each.
        self._held: list[bytes] = []
        self._records: list[Record] = []  # Given, and not yet kept.
        self._known: dict[bytes, tuple[bytes, notes.Notes]] = {}
        self._bought = 0
        self._pause = _FIRST_PAUSE

    def find(self) -> None:
        self._take(self._session.shelf.find(self._memo.name, list(self.missing)))

    def claim(self, most: int) -> list[Any]:
        """The items that this caller is to compute now. Call `release` after it in any case."""
        shelf, name = self._session.shelf, self._memo.name
        while len(self._held) < most:
            wanted = (key for key in self.missing if key not in self._held)
            if not (offered := list(islice(wanted, most + _MORE_OFFERED))):
                break
            found = shelf.claim(name, offered, most - len(self._held))
            self._held += found
            self._take(found)
            if not (answered := [key for key in found if key not in self.missing]):
                break
            self._held = [key for key in self._held if key in self.missing]
            shelf.release(name, answered, [])
        if not self._held:
            self._check_not_waiting_for_itself()
        return [self.missing[key] for key in self._held]

    def pause(self) -> float:
        """How long to wait for the callers that hold the missing keys."""
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return self._pause

    @contextmanager
    def calling(self, batched: bool) -> Iterator[list[Any]]:
        """Surrounds the call. Put what it returns into the list."""
        memo, session, spelling = self._memo, self._session, self._spelling
        call = MemoCall(memo_call.get(), {(memo.name, key) for key in self._held})
        began = session.aside(memo.begin)
        session.aside(self._note_inputs, call)
        session.tally(memo.name, 0, len(self._held))
        returned: list[Any] = []
        outer = memo_call.set(call)
        try:
            yield returned
        finally:
            memo_call.reset(outer)
        results = checked(memo.name, returned[0], len(self._held)) if batched else returned
        entries = session.aside(memo.entries, call, began, spelling.texts, spelling.paths)
        read = session.aside(session.notary.judge, notes.encoded(entries, {}))
        counts = call.counts  # Those of a batch stay with its first item.
        for key, result in zip(self._held, results):
            record = Record(key, notes.encoded(entries, counts), self._dumps(result))
            self._records.append(record)
            self._known[key] = record.answer, notes.Notes(read.read if read else call.read, counts)
            del self.missing[key]
            self._bought += 1
            counts = {}

    def release(self) -> None:
        held, records, self._held, self._records = self._held, self._records, [], []
        if held:
            self._session.shelf.release(self._memo.name, held, records)

    def answers(self) -> list[Any]:
        """A copy for each item. Even the caller that paid gets what a later one would."""
        self._session.tally(self._memo.name, len(self._keys) - self._bought, 0)
        outer, copies = memo_call.get(), []
        for key in self._keys:
            data, (read, counts) = self._known[key]
            if outer:
                outer.read = read | outer.read
            for name, number in counts.items():
                count(name, number)
            try:
                copies.append(answers.loads(data))
            except (AttributeError, ImportError, TypeError, pickle.UnpicklingError) as error:
                raise MrunError(
                    f"an answer of the memo {self._memo.name} cannot be read: {error}. Bring that"
                    " back, or give the memo a new version."
                ) from None
        return copies

    def _take(self, found: Found) -> None:
        notary = self._session.notary
        for key, records in found.items():
            for record in records:
                verdict = notary.verdicts.get(record.notes, False)
                if verdict is False:
                    verdict = self._session.aside(notary.judge, record.notes)
                if isinstance(verdict, notes.Notes):
                    self._known[key] = record.answer, verdict
                    del self.missing[key]
                    break

    def _content(self, path: str) -> bytes:
        return self._session.aside(self._session.notary.content, path)

    def _note_inputs(self, call: MemoCall) -> None:
        """The observer passes over an input, but one that is named by a string must count."""
        recorder = self._session.job.observer.recorder
        call.given = set(map(os.path.basename, (*self._spelling.texts, *self._spelling.paths)))
        for path in recorder.inputs.intersection(self._spelling.texts):
            if name := recorder.name(path, even_input=True):
                call.read["file", name] = defer("file", name, recorder.root, 0)

    def _dumps(self, result: object) -> bytes:
        try:
            return answers.dumps(result)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise MrunError(
                f"an answer of the memo {self._memo.name} cannot be kept: {error}. Return plain"
                " data, such as the text of a response."
            ) from None

    def _check_not_waiting_for_itself(self) -> None:
        call = memo_call.get()
        while call:
            if any((self._memo.name, key) in call.keys for key in self.missing):
                raise MrunError(f"the memo {self._memo.name} calls itself with the same arguments")
            call = call.outer


def checked(name: str, returned: Any, items: int) -> Sequence[Any]:
    """The answers to a batch."""
    if not isinstance(returned, Iterable) or isinstance(returned, str | bytes | Mapping | set):
        kind = type(returned).__name__
        raise MrunError(f"the memo {name} must return a list of answers, not a {kind}")
    if len(results := list(returned)) != items:
        raise MrunError(f"the memo {name} got {items} items, but returned {len(results)} answers")
    return results
