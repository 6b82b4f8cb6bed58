"""What a table job puts in place of an ordinary job's parts."""

import pickle
from functools import partial

from mr_cli.base.errors import DriftError
from mr_cli.job.loader import Job
from mr_cli.protocol.shape import Schemas
from mr_cli.worker.kinds import Kind
from mr_cli.worker.tables import cells, expressions, frames, types
from mr_cli.worker.tables.mapper import TableMapper
from mr_cli.worker.tables.reducer import TableReducer
from mr_cli.worker.tables.results import PageReader


def table_kind(job: Job, schemas: Schemas) -> Kind:
    kind = Kind(mapper=TableMapper, reducer=TableReducer, result_reader=PageReader)
    if job.combine is not None:  # A function may return anything, so its totals go in lists.
        return kind
    schema: types.Schema = ()
    for pickled, (name, _) in schemas:
        try:
            schema = types.common(schema, pickle.loads(pickled))
        except DriftError as error:
            raise error.at(f"the inputs from {name} on") from None
    return kind._replace(
        groups=partial(frames.FrameGroups, schema=schema),
        pile=lambda depth: frames.FrameGroups(),
        joined=frames.joined,
        fold=expressions.fold,
        hashing=partial(cells.hashes, width=len(job.settings.key_columns or ())),
    )
