"""Getting the fsspec driver for a URL, with its unsuitable defaults changed."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from threading import Lock
from typing import Any

from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.text import redacted

S3 = ("s3", "s3a")
METADATA_SWITCH = "AWS_EC2_METADATA_DISABLED"
# How long a WebHDFS server may say nothing before the request fails and is tried again.
_SILENCE_SECONDS = 30

_environment_lock = Lock()


@cache
def connect(url: str) -> tuple[Any, str]:
    # At -vv these would log signed requests.
    for name in ("aiobotocore", "asyncio", "botocore", "fsspec", "s3fs", "urllib3"):
        logging.getLogger(name).setLevel(logging.WARNING)
    scheme, _, rest = url.partition("://")
    if scheme in S3 and "@" in rest.partition("/")[0]:
        raise UsageError("an s3:// URL cannot hold keys. Set AWS_ACCESS_KEY_ID and the like.")
    try:
        from fsspec.core import url_to_fs

        files, path = url_to_fs(url, use_listings_cache=False)
        if scheme in S3:
            _set_up_s3(files)
        elif scheme.lower() == "webhdfs":
            files.session.hooks["response"] = [partial(_check_data_node, files.url)]
            files.session.request = partial(files.session.request, timeout=_SILENCE_SECONDS)
    except ImportError as error:
        from mr_cli.base.installing import install_command, needs

        if scheme in S3:
            raise UsageError(needs(f"{scheme}://", "s3fs", "s3")) from None
        raise UsageError(
            f"{scheme}:// needs fsspec and its driver ({error}). Install each as in "
            f"`{install_command('fsspec')}`."
        ) from None
    except ValueError as error:
        raise UsageError(without_secrets(f"cannot use {url}: {error}", url)) from None
    except Exception as error:
        raise MrunError(without_secrets(f"cannot reach {url}: {error}", url)) from None
    return files, path.rstrip("/")


def _set_up_s3(files: Any) -> None:
    # `remote` does the retrying. With the driver's own retries too, a failure would take minutes.
    files.retries = 1
    files.config_kwargs = {"retries": {"total_max_attempts": 1}, **files.config_kwargs}
    files.max_concurrency = 1  # Or each read would first ask for the object's size.
    with _no_metadata_by_default():
        files.connect()


@contextmanager
def _no_metadata_by_default() -> Iterator[None]:
    """Without keys, botocore would ask a metadata address. Users opt in by setting "false".

    It reads the switch once, as it connects. The job's own clients must not find it set.
    """
    with _environment_lock:
        if METADATA_SWITCH in os.environ:
            yield
            return
        os.environ[METADATA_SWITCH] = "true"
        try:
            yield
        finally:
            del os.environ[METADATA_SWITCH]


def _check_data_node(name_node: str, response: Any, **_: Any) -> None:
    """The WebHDFS driver would return a data node's error message as the file's content."""
    if not response.url.startswith(name_node):
        response.raise_for_status()


def without_secrets(text: str, url: str) -> str:
    password = url.partition("://")[2].partition("/")[0].rpartition("@")[0].partition(":")[2]
    keys = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    text = redacted(text)
    for secret in (password, *map(os.environ.get, keys)):
        if secret and len(secret) > 4:
            text = text.replace(secret, "***")
    return text
