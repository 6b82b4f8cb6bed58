"""An earlier job's results as the rows of a table job. A whole page is one split."""

from collections.abc import Collection, Iterable
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.formats.model import Bad
from mr_cli.outputs.json_text import is_model, simpler
from mr_cli.outputs.tabular import Header
from mr_cli.protocol.steps import ResultSplits
from mr_cli.store.keys import Key, label
from mr_cli.store.leaves import leaf_key
from mr_cli.store.pages import thaw_result, typed_columns
from mr_cli.worker.map.readers import Loaded, SplitReader


class PageReader(SplitReader):
    def __init__(self, splits: ResultSplits) -> None:
        self._splits = splits
        self.names = [(splits.job, splits.page.first)]
        self.stamps = [leaf_key(splits.page.typed_digest, splits.job, (splits.key_columns,))]
        self._keys, self._values = typed_columns(splits.segments, splits.page)

    def known(self, at: int) -> Loaded:
        return self.load(at)

    def key(self, at: int, digest: bytes) -> bytes:
        return digest

    def load(self, at: int, earlier: tuple[int, bytes] | None = None) -> Loaded:
        return Loaded(self.stamps[0], self.stamps[0], self._splits.page.size)

    def records(self, bad: Bad) -> tuple[str, Iterable[dict[str, Any]]]:
        return self._splits.job, map(self._row, self._keys, self._values)

    def inputs(self, positions: Collection[int]) -> tuple[list[str], int]:
        return [], len(positions) * len(self._keys)

    def title(self, at: int | None = None) -> str:
        return f"the results of {self._splits.job} from {label(self._keys[0])} on"

    def title_of_row(self, at: int) -> str:
        return f"the result {label(self._keys[at])} of {self._splits.job}"

    def _row(self, key: Key, value: Any) -> dict[str, Any]:
        """A result as a row, with the columns that `OUTPUT = "csv"` would give it."""
        value = thaw_result(value) if type(value) is bytes else value
        value = simpler(value) if is_model(type(value)) else value
        fields = value if isinstance(value, dict) else {"value": value}
        parts, names = key if isinstance(key, tuple) else (key,), self._splits.key_columns
        if isinstance(names, dict):
            names = ("table", *names.get(parts[0], ()))
        row = dict(zip(Header(len(parts), parts is key, ()).names(names), parts))
        if clash := row.keys() & fields.keys():
            raise MrunError(
                f"{min(clash)!r} is both a column of the keys of {self._splits.job} and a field of"
                " its values. Set its KEY_COLUMNS to other names."
            )
        return row | fields
