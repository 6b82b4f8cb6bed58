"""Each artist's best-ranked painting, where the largest ranks first."""

from collections.abc import Iterator
from typing import Any

from mr_cli import count

INPUT = "artworks/**/*.json"
FORMAT = "json"

Artwork = dict[str, Any]


def map(name: str, work: Artwork) -> Iterator[tuple[str, Artwork]]:
    if work["classification"] != "painting":
        return
    try:
        size = {"width": int(work["width"]), "height": int(work["height"])}
    except ValueError:
        count("unmeasured")
    else:
        yield work["all_artists"], {"title": work["title"], **size}


def reduce(artist: str, paintings: list[Artwork]) -> Artwork:
    return max(paintings, key=lambda painting: painting["width"] * painting["height"])
