"""Finding inputs, and fetching their bytes."""

from mr_cli.base.text import is_url
from mr_cli.inputs.folder import Folder


def folder_at(place: str) -> Folder:
    if not is_url(place):
        return Folder(place)
    from mr_cli.inputs.bucket import Bucket

    return Bucket(place)
