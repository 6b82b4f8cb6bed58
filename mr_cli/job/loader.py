"""A loaded job: its functions, and the wording of their failures."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

from mr_cli import formats
from mr_cli.base.errors import FIRST_JOB, DamagedError, MrunError, UsageError
from mr_cli.base.text import masked
from mr_cli.dependencies.arguments import sees_name
from mr_cli.dependencies.compiling import Compiler
from mr_cli.dependencies.look import Key, digest
from mr_cli.dependencies.observer import Observer
from mr_cli.dependencies.sides import Sides, Value, top_level_values
from mr_cli.dependencies.sources import Sources
from mr_cli.job import context, settings
from mr_cli.job.importer import Importer, module_name
from mr_cli.protocol.job import JobRef, JobSpec, MemoState, MemoUse, Observations, SideInputWanted
from mr_cli.store.records import Seen

if TYPE_CHECKING:
    from mr_cli.job.async_map import AsyncMap
    from mr_cli.protocol.call_status import CallStatus


class Memos(Protocol):
    """What a job with memos must tell them."""

    refusal: MrunError | None  # Why a memo would not go on. The job cannot catch that for good.

    def loaded(self) -> dict[str, MemoState | None]: ...

    def begin_task(self, phase: str) -> None: ...

    def await_calls(self) -> None: ...

    def end_task(self) -> MemoUse: ...


class Job:
    """Use it inside `entered`, in the job's root folder."""

    map: Callable[[Any, Any], Any]  # Or `map_table`.
    reduce: Callable[[Any, list[Any]], Any] | None
    reduce_table: Callable[[Any, Any], Any] | None
    combine: Callable[[Any, list[Any]], Any]
    unreduce: Callable[[Any, Any, Any], Any]
    takes_own_rows = False  # It has neither `map` nor `map_table`.
    _namespace: Mapping[str, Any] = MappingProxyType({})
    supervised = False  # Whether this process is a worker, with pipes to a pool.
    checking = False  # While its rules are checked. Its memos then only give what they know.
    memos: Memos | None = None
    expressions: dict[str, list[Any]]  # A table job's, in place of `combine` or `reduce`.
    fields: frozenset[str] | None = None  # All that `map` can read of a record, if that is proven.
    async_map: "AsyncMap | None" = None
    call_status: "CallStatus | None" = None  # While its calls are being monitored.

    def __init__(self, ref: JobRef) -> None:
        self.ref = ref
        self.context = context.Context(ref)
        self.sources = Sources(ref.sources)
        self.observer = Observer(ref, self.sources)
        self.compiler = Compiler(self.observer)
        self.importer = Importer(self.sources, self.compiler)
        self.context.on_request = self._tell_request
        # For memos: each top-level value as loading left it, by its file and its name.
        self.values: dict[str, dict[str, Value]] = {}
        self._reduce_lines: list[range] = []  # Those of the job's file that `map` cannot reach.

    @contextmanager
    def entered(self) -> Iterator[None]:
        global current
        outer = current, context.current
        current, context.current = self, self.context
        try:
            with self.importer.active(), self.observer.hooked():
                yield
        finally:
            current, context.current = outer

    def begin_task(self, phase: str) -> None:
        if self.memos:
            self.memos.begin_task(phase)

    def end_task(self, phase: str, mapping: bool, error: MrunError | None) -> Observations:
        observer = self.observer
        news = observer.news(phase)._replace(
            fatal=observer.recorder.fatal(error and error.__cause__)
        )
        # A warm worker remembers the clocks of an earlier reduce phase, which map cannot have read.
        for (path, site), key in (
            observer.clock.counted.items() if observer.clock and mapping else ()
        ):
            if path == self.ref.path and any(site.line in lines for lines in self._reduce_lines):
                news.read.pop(key, None)
        return news._replace(memos=self.memos.end_task()) if self.memos else news

    @contextmanager
    def calling(self, counters: dict[str, int] | None) -> Iterator[None]:
        """Surrounds calls of the job's code, and none of mrun's own reading and writing."""
        outer, self.context.counters = self.context.counters, counters
        active, muted = self.observer.set_active(True), self.observer.mute(False)
        try:
            yield
        finally:
            self.context.counters = outer
            self.observer.set_active(active)
            self.observer.mute(muted)

    def given(self, key: Key) -> Seen | None:
        """A parameter or a side input, if the job has asked for it."""
        kind, name = key
        asked = self.context.parameters if kind == "parameter" else self.context.side_inputs
        if name not in asked:
            return None
        encoder = self.observer.recorder.encoder()
        found = encoder.digest(asked[name])
        # What an opaque value lacks shows in the text that was given. So does a path in a project
        # that has been copied, since it no longer means the file that was tracked.
        text = self.ref.parameters.get(name) if kind == "parameter" else None
        return Seen(
            None, digest((found, text if encoder.opaque or self.ref.root in str(text) else 0))
        )

    def _tell_request(self, kind: str, name: str) -> None:
        if self.observer.recorder.hear and (seen := self.given((kind, name))):
            with self.observer.muted():
                self.observer.recorder.tell(kind, name, seen)

    def load(self) -> JobSpec | SideInputWanted:
        path = self.ref.path
        title = path.removeprefix(f"{self.ref.root}/")
        if self.ref.verbose:
            import logging

            level = logging.INFO if self.ref.verbose == 1 else logging.DEBUG
            logging.basicConfig(level=level, format="%(levelname)s %(name)s: %(message)s")
        name = module_name(path)
        self.sources.add_jobs({name: path})
        for results in self.ref.side_inputs.values():
            self.add_jobs(results.modules)
        try:
            with self.calling({}):
                namespace = vars(import_module(name))
        except context.SideInputMissing as missing:
            return SideInputWanted(missing.args[0])
        except DamagedError:
            raise
        except UsageError as error:
            raise UsageError(f"{title}: {error}") from None
        except (Exception, SystemExit) as error:
            if self.memos and self.memos.refusal:
                raise self.memos.refusal from None
            if self.refused(error):
                raise UsageError(masked(f"{title}: {error}")) from None
            text = self.traceback(error) + self._install_hint(error)
            if not path.endswith(".py"):
                text += f"\nA job is a Python file. {FIRST_JOB}"
            raise UsageError(f"{title} failed to load\n{text}") from error
        self.context.loading = self.compiler.loading = False
        used = self.sources.module(path).names_read
        try:
            self.settings, self.reading, self.expressions = settings.read(namespace, used)
        except UsageError as error:
            raise UsageError(f"{title}: {error}") from None
        self._namespace = namespace
        for function in ("map", "reduce", "reduce_table", "combine", "unreduce"):
            setattr(
                self, function, None if function in self.expressions else namespace.get(function)
            )
        if self.settings.tables:
            self.map = namespace.get("map_table") or _own_rows
            self.takes_own_rows = self.map is _own_rows
        spec = self._spec(name)
        if settings.is_async(self.map):
            from mr_cli.job.async_map import AsyncMap

            self.map = self.async_map = AsyncMap(self.map)
        return spec

    def _spec(self, module: str) -> JobSpec:
        observer, clock, depends = self.observer, self.observer.clock, self.settings.depends
        observer.recorder.exclude(glob[1:] for glob in depends if glob.startswith("!"))
        self.settings = self.settings._replace(depends=tuple(g for g in depends if g[0] != "!"))
        asked = [("parameter", name) for name in self.context.parameters]
        asked += [("results", name) for name in self.context.side_inputs]
        given = {key: seen for key in asked if (seen := self.given(key))}
        sides = Sides(observer, module, given, self.settings.frames)
        map_side, reduce_side = sides.map_side(), sides.reduce_side()
        self.sees_name = self.settings.format == "path" or (
            not self.takes_own_rows and sees_name(self.map, self.sources)
        )
        decoding = self._choose_fields()
        self._reduce_lines = sides.reduce_lines()
        reads_clock = bool(clock and clock.loaded(sides.is_compared))
        observer.hear_kernel()
        if self.settings.frames:  # Its frames can read files, whatever it imports.
            observer.start_kernel()
        observer.on_values([*sides.encoder.texts, *map(str, self.ref.parameters.values())])
        if self.compiler.traces():
            self.values = top_level_values(observer)
        memos = self.memos.loaded() if self.memos else {}
        observed = observer.news("loading")
        if self.ref.inspected:
            observer.start_kernel()
        return JobSpec(
            settings=self.settings,
            modules={module: self.ref.path},
            parameters=list(self.context.parameters),
            map_side=map_side,
            reduce_side=reduce_side,
            observed=observed,
            sources=self.sources.texts,
            sees_name=self.sees_name,
            decoding=decoding,
            reads_by_name=self.reading.format == "parquet"
            or type(self.reading.encoding) is not str,
            loading_reads_clock=reads_clock,
            memos=memos,
            blind=observer.blind,
        )

    def _choose_fields(self) -> str:
        """Set `fields`, and say what came of it. The question does not arise for every job."""
        given, formats_with_fields = self.settings, ("json", "jsonl", "csv", "parquet")
        if given.format not in formats_with_fields or given.tables or given.after:
            return ""
        if self.reading.columns:
            return "only the fields in COLUMNS are decoded"
        if given.concurrency:
            return "every field is decoded, since the job sets CONCURRENCY"
        from mr_cli.dependencies.fields_read import Obstacle, fields_read

        if isinstance(found := fields_read(self.map, self.sources), Obstacle):
            place = found.path and f"{found.path.removeprefix(f'{self.ref.root}/')}:{found.line} "
            return f"every field is decoded, since {place}{found.reason}"
        self.fields = found
        names = ", ".join(map(repr, sorted(found))) or "none"
        return f"only the fields that map reads are decoded: {names}"

    def add_jobs(self, modules: dict[str, str]) -> None:
        """Make earlier jobs importable, since their classes may turn up in values."""
        self.sources.add_jobs({name: self.ref.mirror + path for name, path in modules.items()})

    @cached_property
    def reader(self) -> formats.Reader:
        return formats.Reader(self.reading)

    @cached_property
    def map_reader(self) -> formats.Reader:
        """For records that nothing but `map` will see."""
        if self.fields is None:
            return self.reader
        return formats.Reader(self.reading._replace(fields=self.fields))

    def failure(self, error: BaseException, function: str, where: str) -> BaseException:
        """What to raise for an exception that came out of a call of the job."""
        # A signal arrives as a subclass. The class itself is the job's own doing.
        if (
            isinstance(error, DamagedError | KeyboardInterrupt)
            and type(error) is not KeyboardInterrupt
        ):
            return error
        if self.refused(error):
            text = "\n".join([str(error), *getattr(error, "__notes__", ())])
            failure = MrunError(f"{function} failed on {where}: {text}")
        elif self.raised(error):
            hint = settings.types_given(self._namespace, error)
            failure = MrunError(f"{function} failed on {where}\n{self.traceback(error)}{hint}")
        else:  # What the call gave back was at fault.
            failure = MrunError(f"{function} failed on {where}: {str(error) or repr(error)}")
        failure.args = (masked(str(failure)) + self._install_hint(error),)
        failure.__cause__ = error
        return failure

    def _install_hint(self, error: BaseException) -> str:
        """A line for an error whose cause is a module that is not installed."""
        cause = error.__cause__ or error
        if not isinstance(cause, ModuleNotFoundError) or not cause.name or "." in cause.name:
            return ""
        with self.observer.muted():
            from mr_cli.base.installing import install_command, package_of

            command = install_command(package_of(cause.name) or "PACKAGE")
        return f"\nTo install a package where mrun finds it, run `{command}`."

    def traceback(self, error: BaseException) -> str:
        """The usual text, with only the job's own frames."""
        from traceback import TracebackException

        cause: TracebackException | None
        with self.observer.muted():
            cause = report = TracebackException.from_exception(error)
        while cause:
            cause.stack[:] = [f for f in cause.stack if f.filename in self.sources.texts]
            cause = cause.__cause__ or cause.__context__
        text = "".join(report.format()).replace(f'File "{self.ref.root}/', 'File "')
        return masked(text).rstrip()

    def raised(self, error: BaseException) -> bool:
        """Whether the exception passed through the job's own code."""
        from traceback import walk_tb

        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        if any(frame.f_code.co_filename in self.sources.texts for frame in frames):
            return True
        # Python wraps a generator's StopIteration outside the generator's frame.
        return isinstance(error.__cause__, StopIteration) and self.raised(error.__cause__)

    def refused(self, error: BaseException) -> bool:
        """Whether it is a `MrunError` of the job's own, and not one of mrun's passing through."""
        from traceback import walk_tb

        if not isinstance(error, MrunError) or not self.raised(error):
            return False
        *_, (origin, _) = walk_tb(error.__traceback__)
        return not origin.f_globals.get("__name__", "").startswith("mr_cli.")


def _own_rows(name: str, rows: Any) -> Any:
    """The `map_table` of a job that has only `reduce_table`."""
    return rows


current: Job | None = None  # The one that this process has entered.
