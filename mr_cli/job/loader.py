"""A loaded job: its functions, and the wording of their failures."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

from mr_cli import formats
from mr_cli.dependencies import packages, syntax
from mr_cli.dependencies.look import PATH_KINDS, file_seen
from mr_cli.errors import DamagedError, MrunError, UsageError
from mr_cli.job import context, fingerprint, settings
from mr_cli.job.arguments import sees_name
from mr_cli.job.importer import Importer, module_name
from mr_cli.job.observer import NATIVE_MODULES, Observer
from mr_cli.protocol.job import JobRef, JobSpec, MemoUse, Observations, SideInputWanted
from mr_cli.store.records import Dependencies
from mr_cli.text import masked

if TYPE_CHECKING:
    from mr_cli.job.async_map import AsyncMap
    from mr_cli.protocol.beacon import Beacon

_OUTDATE_A_WORKER = {*PATH_KINDS, "package", "build", "matches", "date", "clock", "secret"}
_OUTDATE_A_WORKER -= {"code"}


class Memos(Protocol):
    """What a job with memos must tell them."""

    def loaded(self) -> list[str]:
        """Returns their names."""

    def begin_task(self) -> None: ...

    def end_task(self) -> MemoUse: ...


class Job:
    """Use it inside `entered`, in the job's root folder."""

    map: Callable[[Any, Any], Any]  # Or `map_table`.
    reduce: Callable[[Any, list[Any]], Any] | None
    combine: Callable[[Any, list[Any]], Any]
    unreduce: Callable[[Any, Any, Any], Any]
    supervised = False  # Whether this process is a worker, with pipes to a pool.
    memos: Memos | None = None
    expressions: dict[str, list[Any]]  # A table job's, in place of `combine` or `reduce`.
    async_map: "AsyncMap | None" = None
    beacon: "Beacon | None" = None  # While its calls are being followed.

    def __init__(self, ref: JobRef) -> None:
        self.ref = ref
        self.context = context.Context(ref)
        self.importer = Importer(ref.sources)
        self.observer = Observer(ref, self.importer)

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

    def begin_task(self) -> None:
        self.observer.begin_task()
        if self.memos:
            self.memos.begin_task()

    def end_task(self, phase: str, mapping: bool, error: MrunError | None) -> Observations:
        news = self.observer.news(phase, mapping)
        news = news._replace(fatal=self.observer.recorder.fatal(error and error.__cause__))
        return news._replace(memos=self.memos.end_task()) if self.memos else news

    @contextmanager
    def calling(self, counters: dict[str, int] | None) -> Iterator[None]:
        """Surrounds calls of the job's code, and none of mrun's own reading and writing."""
        outer = self.context.counters, self.observer.active
        self.context.counters, self.observer.active = counters, True
        muted = self.observer.mute(False)
        try:
            yield
        finally:
            self.context.counters, self.observer.active = outer
            self.observer.mute(muted)

    def load(self) -> JobSpec | SideInputWanted:
        path = self.ref.path
        title = path.removeprefix(f"{self.ref.root}/")
        if self.ref.verbose:
            import logging

            level = logging.INFO if self.ref.verbose == 1 else logging.DEBUG
            logging.basicConfig(level=level, format="%(levelname)s %(name)s: %(message)s")
        name = module_name(path)
        self.importer.add_jobs({name: path})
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
            if self.refused(error):
                raise UsageError(masked(f"{title}: {error}")) from None
            raise UsageError(f"{title} failed to load\n{self.traceback(error)}") from error
        self.context.loading = False
        used = syntax.names_read(self.importer.sources[path])
        try:
            self.settings, self.reading, self.expressions = settings.read(namespace, used)
        except UsageError as error:
            raise UsageError(f"{title}: {error}") from None
        for function in ("map", "reduce", "combine", "unreduce"):
            setattr(
                self, function, None if function in self.expressions else namespace.get(function)
            )
        if self.settings.tables:
            self.map = namespace["map_table"]
        spec = self._spec(name)
        if settings.is_async(self.map):
            from mr_cli.job.async_map import AsyncMap

            self.map = self.async_map = AsyncMap(self.map)
        return spec

    def _spec(self, module: str) -> JobSpec:
        observer = self.observer
        sides = fingerprint.Sides(
            self.context, self.importer, module, observer.recorder, self.settings.tables
        )
        map_side, reduce_side = sides.map_side(), sides.reduce_side()
        by_path = self.settings.format == "path"
        self.sees_name = by_path or sees_name(self.map, self.importer, sides.imports)
        observer.reduce_lines = sides.reduce_lines()
        observer.recorder.input_globs = self.settings.input
        clocks = observer.top_level_clocks or []
        for path, line, key in clocks:
            if not sides.holds(path, line):
                observer.recorder.add(*key)
        # A function may import one of these later, when mrun has already loaded it for itself.
        imports = sides.imports - self.importer.loaded.keys()
        if imports & NATIVE_MODULES or any(map(packages.versions, syntax.packages(imports))):
            observer.aside(observer.expect_native_reads)
        if observer.native:
            observer.native.note_values(sides.constants.texts)
        memos = self.memos.loaded() if self.memos else []
        read = observer.loaded()
        every = map_side | reduce_side | read | observer.recorder.seen
        touched = {key: every[key] for key in every if key[0] in _OUTDATE_A_WORKER}
        return JobSpec(
            settings=self.settings,
            modules={module: self.ref.path},
            parameters=list(self.context.parameters),
            map_side=map_side | read,
            reduce_side=reduce_side,
            touched=touched | self._sources(),
            sources=self.importer.sources,
            listings=observer.native.listings if observer.native else {},
            sees_name=self.sees_name,
            reads_by_name=self.reading.format == "parquet"
            or type(self.reading.encoding) is not str,
            loading_reads_clock=bool(clocks),
            memos=tuple(memos),
        )

    def add_jobs(self, modules: dict[str, str]) -> None:
        """Make earlier jobs importable, since their classes may turn up in values."""
        self.importer.add_jobs({name: self.ref.mirror + path for name, path in modules.items()})

    @cached_property
    def reader(self) -> formats.Reader:
        return formats.Reader(self.reading)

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
            failure = MrunError(f"{function} failed on {where}\n{self.traceback(error)}")
        else:  # What the call gave back was at fault.
            failure = MrunError(f"{function} failed on {where}: {str(error) or repr(error)}")
        failure.args = (masked(str(failure)),)
        failure.__cause__ = error
        return failure

    def traceback(self, error: BaseException) -> str:
        """The usual text, with only the job's own frames."""
        from traceback import TracebackException

        active, self.observer.active = self.observer.active, False
        cause: TracebackException | None
        cause = report = TracebackException.from_exception(error)
        while cause:
            cause.stack[:] = [f for f in cause.stack if f.filename in self.importer.sources]
            cause = cause.__cause__ or cause.__context__
        text = "".join(report.format()).replace(f'File "{self.ref.root}/', 'File "')
        self.observer.active = active
        return masked(text).rstrip()

    def raised(self, error: BaseException) -> bool:
        """Whether the exception passed through the job's own code."""
        from traceback import walk_tb

        frames = (frame for frame, _ in walk_tb(error.__traceback__))
        if any(frame.f_code.co_filename in self.importer.sources for frame in frames):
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

    def _sources(self) -> Dependencies:
        names = {os.path.relpath(path, self.ref.root): path for path in self.importer.sources}
        return {("file", n): file_seen(n, self.importer.sources[path]) for n, path in names.items()}


current: Job | None = None  # The one that this process has entered.
