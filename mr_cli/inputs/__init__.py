"""Finding inputs, and fetching their bytes."""

from mr_cli.inputs.folder import Folder
from mr_cli.text import is_url


def folder_at(place: str) -> Folder:
    if not is_url(place):
        return Folder(place)
    from mr_cli.inputs.bucket import Bucket

    return Bucket(place)
