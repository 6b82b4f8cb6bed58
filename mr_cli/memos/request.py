"""One caller's request to a memo: finding its answers, and claiming and keeping those it lacks."""

import copy
import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from xxhash import xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.base.text import counted
from mr_cli.dependencies.calls import MemoCall, in_flight, memo_call
from mr_cli.dependencies.look import LOOK_HERE
from mr_cli.dependencies.values import ArgumentEncoder
from mr_cli.job.context import count
from mr_cli.memos import arguments, pickling
from mr_cli.memos.bases import LASTING, OF_CALL
from mr_cli.memos.memo import Memo
from mr_cli.memos.records import Answer, Found
from mr_cli.memos.references import Name
from mr_cli.memos.session import JobMemos

T = TypeVar("T")
_Naming = tuple[
    list[str], list[str]
]  # The texts and the paths in an argument, which may name files.

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05
_MORE_OFFERED = 1024  # Keys beyond one batch, in case other callers hold the first ones.


class _Unknown(BaseException):
    """Ends a call that only checks the job's rules, since that must cost nothing."""


class Request:
    """It never waits while it holds a claim, so two requests cannot wait for each other."""

    def __init__(
        self,
        session: JobMemos,
        memo: Memo,
        parameters: arguments.Parameters,
        given: tuple[Any, ...],
        named: dict[str, Any],
        items: list[Any] | None = None,
    ) -> None:
        """`items` is the first argument of a function that takes batches."""
        session.prepare(memo)
        self._session, self._memo, self._arguments = session, memo, (given, named, items)
        self._encoder = encoder = ArgumentEncoder(session.job.sources.loaded, self._path)
        try:
            rest = parameters.encode(encoder, given, named, start=items is not None)
            self._common = self._naming(0)
            self.kind, firsts, namings = memo.identity + rest, [b""] if items is None else [], []
            for item in items or ():
                paths = len(encoder.paths)
                firsts.append(arguments.encode(encoder, item))
                namings.append(self._naming(paths))
        except (arguments.Incomparable, RecursionError) as error:
            what = "a value so deeply nested" if isinstance(error, RecursionError) else error
            raise MrunError(
                f"the memo {memo.name} cannot compare {what}. Pass plain data, a dataclass, an"
                " array or a Path, and reach a client or a model by a name at the top level."
            ) from None
        self._keys = [xxh3_128_digest(memo.identity + first + rest) for first in firsts]
        self.missing = dict(zip(self._keys, items or [None]))  # With the item of each.
        self._namings = dict(zip(self._keys, namings))
        self._held: list[bytes] = []
        self._new: list[Answer] = []  # Given, and not yet kept.
        self._known: dict[bytes, Answer] = {}
        self._bought: set[bytes] = set()
        self._pause = _FIRST_PAUSE

    def find(self) -> None:
        self._take(self._stored(self._session.answers.find, list(self.missing)))
        if self.missing and self._memo.adoption:
            self._session.unobserved(self._adopt)
        if self.missing and self._session.job.checking:
            raise _Unknown(self._memo.name)

    def claim(self, most: int) -> list[Any]:
        """The items that this caller is to compute now. Call `release` after it in any case."""
        answers = self._session.answers
        while len(self._held) < most:
            wanted = (key for key in self.missing if key not in self._held)
            if not (offered := list(islice(wanted, most + _MORE_OFFERED))):
                break
            found = self._stored(answers.claim, offered, most - len(self._held))
            self._held += found
            self._take(found)
            if not (answered := [key for key in found if key not in self.missing]):
                break
            self._held = [key for key in self._held if key in self.missing]
            self._stored(answers.release, answered, [], [])
        if not self._held:
            self._check_not_waiting_for_itself()
        elif self._session.job.ref.most_calls:
            self._keep_within(*self._session.job.ref.most_calls)
        return [self.missing[key] for key in self._held]

    def pause(self) -> float:
        """How long to wait for the callers that hold the missing keys."""
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return self._pause

    @contextmanager
    def calling(self, batched: bool) -> Iterator[list[Any]]:
        """Surrounds the call. Put what it returns into the list."""
        memo, session, call = self._memo, self._session, self._call(self._held)
        session.tally(memo.name, 0, len(self._held))
        returned: list[Any] = []
        session.job.observer.hear_kernel()
        outer = memo_call.set(call)
        in_flight.add(call)
        try:
            yield returned
            session.job.observer.hear_kernel()
        finally:
            in_flight.discard(call)
            memo_call.reset(outer)
        results = checked(memo.name, returned[0], len(self._held)) if batched else returned
        bases, counts = session.unobserved(self._bases_of, call), call.counts
        for key, basis, result in zip(self._held, bases, results):
            self._give(Answer(key, basis, counts, self._pickled(result)))
            self._bought.add(key)
            counts = {}  # Those of a batch stay with its first item.

    def release(self) -> None:
        held, new, self._held, self._new = self._held, self._new, [], []
        if held or new:
            checker = self._memo.checker
            bases = [b for id in {a.basis for a in new} for b in checker.chain(id, checker.saved)]
            self._stored(self._session.answers.release, held, new, bases)
            checker.saved.update(basis.id for basis in bases)

    def share(self, key: bytes, batch: "Request") -> None:
        """Take an answer from a request that was made for the items of several."""
        if key in batch._known:
            self._known[key] = batch._known[key]
            del self.missing[key]
        if key in batch._bought:  # For any later owner of the item, it is a hit.
            batch._bought.remove(key)
            self._bought.add(key)

    def answers(self) -> list[Any]:
        """A copy for each item. Even the caller that paid gets what a later one would."""
        self._session.tally(self._memo.name, len(self._keys) - len(self._bought), 0)
        outer, copies = memo_call.get(), []
        for key in self._keys:
            answer = self._known[key]
            if outer:
                self._session.unobserved(self._pass_on, answer.basis, outer)
            for name, number in answer.counts.items():
                count(name, number)
            try:
                copies.append(pickling.loads(answer.value))
            except (AttributeError, ImportError, TypeError, pickle.UnpicklingError) as error:
                raise MrunError(
                    f"an answer of the memo {self._memo.name} cannot be read: {error}. Bring that"
                    " back, or give the memo a new version."
                ) from None
        return copies

    def _stored(self, method: Callable[..., T], *more: Any) -> T:
        """A request to the store. It may wait for the network, so it holds no lock."""
        mute = self._session.job.observer.mute
        muted = mute(True)
        try:
            return method(self._memo.name, *more)
        finally:
            mute(muted)

    def _take(self, found: Found) -> None:
        used = self._memo.checker.used
        for key, answers in found.items():
            if answers:
                first = answers[0]
                if (
                    answer := first
                    if first.basis in used
                    else self._session.unobserved(self._standing, answers)
                ):
                    self._known[key] = answer
                    del self.missing[key]

    def _standing(self, answers: list[Answer]) -> Answer | None:
        memo, checker = self._memo, self._memo.checker
        changes = [checker.changes(answer.basis) for answer in answers]
        if () in changes:
            checker.use((answer := answers[changes.index(())]).basis)
            return answer
        if memo.version and any(changes):
            if not self._session.job.ref.keep_answers:
                raise self._session.refuse(memo.review().refusal())
            memo.accept()  # The job is still loading, so this has not been done yet.
            return answers[0]
        return None

    def _naming(self, earlier_paths: int) -> _Naming:
        """Of what has been encoded since the last time."""
        texts, self._encoder.texts = self._encoder.texts, []
        return texts, self._encoder.paths[earlier_paths:]

    def _call(self, keys: list[bytes]) -> MemoCall:
        call = MemoCall(memo_call.get(), {(self._memo.name, key) for key in self._held})
        call.absorbed = self._memo.builder.absorbed
        namings = [self._common, *(self._namings[key] for key in keys if self._namings)]
        texts = (text for some, _ in namings for text in some if text and "\n" not in text)
        call.words = set(map(os.path.normpath, texts))
        call.folders = tuple(f"{os.path.abspath(path)}/" for _, some in namings for path in some)
        return call

    def _bases_of(self, call: MemoCall) -> list[bytes]:
        """For each key. An answer does not rest on a `Path` or an input that is another item's."""
        recorder, reads = self._session.job.observer.recorder, self._session.reads
        inputs = call.words & recorder.inputs.keys()
        if len(self._held) == 1 or not (inputs or call.folders):
            return [self._basis_of(call)] * len(self._held)
        paths = {os.path.normpath(path) for key in self._held for path in self._namings[key][1]}
        shared, bases = call.words - inputs - paths, []
        for key in self._held:
            own, alone = copy.copy(call), self._call([key])
            own.words, own.folders = shared | alone.words, alone.folders
            own.named = {k: seen for k, seen in call.named.items() if reads.is_named(k[1], own)}
            bases.append(self._basis_of(own))
        return bases

    def _basis_of(self, call: MemoCall, more: Iterable[Name] = ()) -> bytes:
        memo = self._memo
        assert memo.today
        names = memo.today.definitions.names_of_code(self._encoder.code)
        id = memo.builder.basis_of(call, names.union(more))
        memo.checker.use(id)
        return id

    def _give(self, answer: Answer) -> None:
        self._new.append(answer)
        self._known[answer.key] = answer
        del self.missing[answer.key]

    def _adopt(self) -> None:
        assert self._memo.adoption
        adopted = []
        for at, old, read, counts in self._memo.adoption.find(
            *self._arguments, self._session.paths.content
        ):
            if self._keys[at] in self.missing:
                call = self._call([self._keys[at]])
                call.read = dict.fromkeys(read, LOOK_HERE)
                basis = self._basis_of(call, self._memo.adoption.names)
                self._give(Answer(self._keys[at], basis, counts, old.value))
                adopted.append(old.key)
        self.release()
        # An old key has no name of a `Path` in it, so one answer may serve several calls.
        if adopted and not self._encoder.paths:
            self._session.answers.remove_version1(self._memo.name, adopted)

    def _pass_on(self, id: bytes, outer: MemoCall) -> None:
        """A memo that calls another rests on all that the other's answer does."""
        for basis in self._memo.checker.chain(id, outer.absorbed):
            if (tier := basis.id[:1]) == LASTING:
                outer.absorbing.add(basis.id)
            holder = (
                outer.shared if tier == LASTING else outer.read if tier == OF_CALL else outer.named
            )
            holder.update(basis.entries)
        recorder = self._session.job.observer.recorder
        for path in self._encoder.paths:
            if name := recorder.name(path):
                outer.read["glob" if os.path.isdir(path) else "file", name] = LOOK_HERE

    def _keep_within(self, most: int, tally: str) -> None:
        """Give up the claims that the run's limit on calls leaves no room for."""
        session = self._session
        room = most - session.unobserved(session.answers.spend, tally, len(self._held))
        if room <= 0:
            raise session.refuse(
                MrunError(
                    f"the memo {self._memo.name} needs another call, but --max-calls allows"
                    f" {counted(most, 'call')}. All answers so far are kept."
                )
            )
        self._held, spare = self._held[:room], self._held[room:]
        if spare:
            self._stored(session.answers.release, spare, [], [])

    def _path(self, path: str) -> bytes:
        return self._session.unobserved(self._session.paths.encode, path)

    def _pickled(self, result: object) -> bytes:
        try:
            return pickling.dumps(result)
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
