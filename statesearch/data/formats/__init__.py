"""From a file, or an object in memory, to a `Table` of cells. Only files and frames load Arrow."""

import os
from collections.abc import Collection
from typing import Any

from statesearch.data.dataset import Dataset
from statesearch.data.examples import is_example, load_example
from statesearch.data.formats.in_memory import read_dataset, read_object
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Table
from statesearch.errors import DataError


def read_table(source: Any, options: ReadOptions, mentioned: Collection[str] = ()) -> Table:
    """The cells of anything that `load` takes. `mentioned` names help to recognise a header."""
    if isinstance(source, Table):
        return source
    if isinstance(source, Dataset) or is_example(source):
        return read_dataset(load_example(source) if isinstance(source, str) else source)
    if isinstance(source, str | os.PathLike) or hasattr(source, "isatty"):
        from statesearch.data.formats.paths import read_file

        table = read_file(source, options, mentioned)
    else:
        table = read_object(source)
    if not table.n_rows:
        raise DataError(f"{table.name} has no {'rows of data' if table.columns else 'columns'}")
    return table
