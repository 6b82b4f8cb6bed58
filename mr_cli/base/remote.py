"""Objects behind a URL, through fsspec: never cached, tried again on passing faults."""

import errno
import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from threading import Thread
from typing import Any, TypeVar

from mr_cli.base.drivers import METADATA_SWITCH, S3, connect, without_secrets
from mr_cli.base.errors import ChangedError, MrunError
from mr_cli.base.stamps import Stamp
from mr_cli.base.text import redacted

T = TypeVar("T")

_BACK_OFF_SECONDS = (0.25, 0.5, 1, 2, 4, 8)  # The pause before each new try.
# A request may take this long, and a second more for each _SLOWEST_RATE bytes that it moves.
_LIMIT_SECONDS, _SLOWEST_RATE = 300, 50_000
_CONCURRENCY = 16  # Requests under way at once.
_LARGEST = 1 << 30  # The size that is assumed where none is known.
_OBJECT_STORES = (*S3, "gs", "gcs", "abfs", "abfss", "az")
# Drivers share no names for an object's version, or for when it was last written.
_MARK = re.compile("(?i)etag|versionid|generation|md5hash|fileid|mtime|updated|created|.*modif.*")
_NO_CREDENTIALS = (
    ". Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
    f" To use an EC2 role, set {METADATA_SWITCH}=false."
)


class Remote:
    """The objects under one URL, by relative name. A missing one raises `FileNotFoundError`."""

    # Once a request has used up its retries, none is retried until this time. Otherwise cleaning up
    # after the failure would wait through the same outage again.
    _impatient_until = 0.0

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._files, self._path = connect(self._url)
        self._scheme = url.partition("://")[0]

    def stamps(
        self, missing_ok: bool = False, prefix: str = "", enter: Callable[[str], bool] = bool
    ) -> dict[str, Stamp]:
        """The objects whose names begin with `prefix`. `enter` tells which folders matter."""
        start = len(self._path) + 1
        try:
            found = self._pages(prefix) if self._scheme in S3 else self._walk(prefix, enter)
            files = (info for info in found if info["type"] == "file" and info["name"][-1] != "/")
            return {info["name"][start:]: _stamp(info, time.time_ns) for info in files}
        except FileNotFoundError:
            if not missing_ok:
                raise
            return {}

    def stamp(self, name: str) -> Stamp:
        """For telling whether the object has changed while it was being read."""
        return _stamp(self._retried("read", name, lambda: self._files.info(self._at(name))), int)

    def read(
        self, name: str, start: int | None = None, stop: int | None = None, *, size: int = _LARGEST
    ) -> bytes:
        """Like a file, it gives less than was asked for if the object ends first.

        `size` is about that of the whole object, and sets the time limit for reading all of it.
        """

        def fetch() -> bytes:
            try:
                return bytes(self._files.cat_file(self._at(name), start=start, end=stop))
            except OSError as error:
                if _s3_code(error) == "InvalidRange":
                    return b""
                raise

        return self._retried("read", name, fetch, lambda: stop - (start or 0) if stop else size)

    def read_all(self, sizes: dict[str, int]) -> dict[str, bytes]:
        """Those of the objects that are there."""
        found = {}

        def fetch(name: str) -> None:
            with suppress(FileNotFoundError):
                found[name] = self.read(name, size=sizes[name])

        concurrently(fetch, list(sizes))
        return found

    def download(self, name: str, path: str) -> None:
        def arrived() -> int:
            return os.path.getsize(path) if os.path.exists(path) else 0

        self._retried("read", name, lambda: self._files.get_file(self._at(name), path), arrived)

    def write(self, name: str, data: bytes) -> None:
        self._put(name, lambda target: self._files.pipe_file(target, data), len(data))

    def upload(self, name: str, path: str) -> None:
        self._put(name, lambda target: self._files.put_file(path, target), os.path.getsize(path))

    def remove(self, names: list[str]) -> None:
        def remove(name: str) -> None:
            with suppress(FileNotFoundError):
                self._retried("remove", name, lambda: self._files.rm_file(self._at(name)))

        concurrently(remove, names)

    def _at(self, name: str) -> str:
        return f"{self._path}/{name}"

    def _pages(self, prefix: str) -> Iterator[dict[str, Any]]:
        """List an S3 prefix. The driver's own listing takes a missing bucket for an empty one."""
        bucket, _, start = self._at(prefix).partition("/")
        query = {"Bucket": bucket, "Prefix": start}
        while True:
            request = partial(self._files.call_s3, "list_objects_v2", **query)
            page = self._retried("list", "", request)
            for info in page.get("Contents", ()):
                name = f"{bucket}/{info['Key']}"
                yield info | {"name": name, "size": info["Size"], "type": "file"}
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _walk(self, prefix: str, enter: Callable[[str], bool]) -> Iterator[dict[str, Any]]:
        """List a tree. The driver's own walk leaves out the subfolders that it fails to list."""
        self._files.invalidate_cache()
        start, pending = self._at(prefix), [""]
        while pending:
            folder = pending.pop()
            for info in self._retried("list", folder, partial(self._list, folder)):
                path = info["name"].rstrip("/")
                name = path[len(self._path) + 1 :]
                if info["type"] != "directory":
                    if name and path.startswith(start):
                        yield info
                elif name != folder and enter(name):  # Some drivers list the folder itself.
                    if path.startswith(start) or start.startswith(f"{path}/"):
                        pending.append(name)

    def _list(self, folder: str) -> list[dict[str, Any]]:
        try:
            return list(self._files.ls(self._at(folder) if folder else self._path, detail=True))
        except FileNotFoundError:
            if not folder:
                raise
            # It may have moved to where the walk has already been.
            raise ChangedError(redacted(f"{self._url}/{folder}")) from None

    def _put(self, name: str, put: Callable[[str], None], size: int) -> None:
        """An object appears whole. On a file system, that takes a rename."""
        target = self._at(name)

        def put_and_rename() -> None:
            folder = target.rpartition("/")[0]
            self._files.makedirs(folder, exist_ok=True)
            draft, old = (f"{folder}/.{os.urandom(8).hex()}.tmp" for _ in range(2))
            try:
                put(draft)
                self._replace(draft, target, old)
            except Exception:
                with suppress(Exception):
                    self._files.rm_file(draft)
                raise

        request = partial(put, target) if self._scheme in _OBJECT_STORES else put_and_rename
        try:
            self._retried("write", name, request, lambda: size)
        except FileNotFoundError:
            raise MrunError(f"cannot write to {redacted(self._url)}: it does not exist") from None

    def _replace(self, draft: str, target: str, old: str) -> None:
        """Some file systems rename nothing onto a file. SMB raises, and WebHDFS keeps quiet."""
        if (kind := self._kind(target)) == "directory":  # The draft would move into it.
            raise IsADirectoryError("a folder is in the way")
        if not kind:
            return self._rename(draft, target)
        with suppress(Exception):
            return self._rename(draft, target)
        self._rename(target, old)
        try:
            self._rename(draft, target)
        except Exception:
            self._rename(old, target)
            raise
        self._files.rm_file(old)

    def _rename(self, old: str, new: str) -> None:
        self._files.mv(old, new)
        if self._kind(old):
            raise PermissionError("the server did not rename it")

    def _kind(self, path: str) -> str | None:
        """The path's type, or None. The driver's `exists` takes any failure for a missing file."""
        try:
            return str(self._files.info(path)["type"])
        except OSError as error:
            if isinstance(error, FileNotFoundError) or error.errno == errno.ENOENT:
                return None
            raise

    def _retried(
        self, verb: str, name: str, request: Callable[[], T], size: Callable[[], int] = int
    ) -> T:
        """`size` tells how many bytes the request moves, or has moved so far."""
        patient = time.monotonic() > Remote._impatient_until
        pauses = iter(_BACK_OFF_SECONDS if patient else ())
        while True:
            try:
                return _in_time(request, size)
            except MrunError:
                raise
            except Exception as error:  # Each driver has classes of its own.
                if isinstance(error, FileNotFoundError) and _s3_code(error) != "NoSuchBucket":
                    raise
                if _may_pass(error):
                    if pause := next(pauses, None):
                        time.sleep(pause)
                        continue
                    if patient:
                        Remote._impatient_until = time.monotonic() + sum(_BACK_OFF_SECONDS)
                text = f"cannot {verb} {self._url}/{name}: {str(error) or type(error).__name__}"
                if type(error).__name__ == "NoCredentialsError":
                    text += _NO_CREDENTIALS
                raise MrunError(without_secrets(text, self._url)) from None


class _OverdueError(Exception):
    """A request has passed its time limit. It may still be under way, so it is not tried again."""


def _in_time(request: Callable[[], T], size: Callable[[], int]) -> T:
    """Drivers share no way to limit or cancel a call, so it runs in a thread that can be left."""
    outcome, began = Future[T](), time.monotonic()

    def call() -> None:
        try:
            outcome.set_result(request())
        except BaseException as error:
            outcome.set_exception(error)

    (thread := Thread(target=call, daemon=True)).start()
    thread.join(_LIMIT_SECONDS)
    while thread.is_alive():
        limit = _LIMIT_SECONDS + size() / _SLOWEST_RATE
        if (left := began + limit - time.monotonic()) <= 0:
            raise _OverdueError(f"the request took over {limit:.0f} s")
        thread.join(left)
    return outcome.result()


def concurrently(action: Callable[[str], None], names: list[str]) -> None:
    threads = ThreadPoolExecutor(_CONCURRENCY)
    try:
        list(threads.map(action, names))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _may_pass(error: Exception) -> bool:
    lasting = (FileNotFoundError, PermissionError, IsADirectoryError, ValueError, TypeError)
    if isinstance(error, (*lasting, _OverdueError)):
        return False
    return not re.search("Credential|Profile|Validation", type(error).__name__)


def _s3_code(error: Exception) -> str | None:
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


def _stamp(info: dict[str, Any], otherwise: Callable[[], int]) -> Stamp:
    """An object's stamp. If the driver gives no version or time, `otherwise` stands in for one."""
    # The time counts too: an object may be changed after the listing, read, and changed back.
    marks = [info[field] for field in _mark_fields(tuple(info)) if info[field]]
    return (info["size"], *map(str, marks or [otherwise()]))


@cache
def _mark_fields(fields: tuple[str, ...]) -> list[str]:
    return sorted(filter(_MARK.fullmatch, fields))
