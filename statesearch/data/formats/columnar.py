"""Parquet, in one file or a folder of partitions, and Arrow's files and streams."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from statesearch.data import limits
from statesearch.data.formats.in_memory import read_arrow
from statesearch.data.table import Table


def read_parquet(source: bytes | Path, name: str) -> Table:
    from pyarrow import parquet

    file: Any
    if isinstance(source, Path):
        file = parquet.ParquetDataset(source)
        parts = [fragment.metadata for fragment in file.fragments]
    else:
        file = parquet.ParquetFile(pa.BufferReader(source))
        parts = [file.metadata]
    groups = [part.row_group(i) for part in parts for i in range(part.num_row_groups)]
    limits.check_shape(name, sum(group.num_rows for group in groups), parts[0].num_columns)
    limits.check_bytes(name, sum(group.total_byte_size for group in groups))
    return read_arrow(file.read(), name, "Parquet")


def read_batches(raw: bytes, name: str) -> Table:
    if raw.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(pa.BufferReader(raw))
        unread = map(reader.get_batch, range(reader.num_record_batches))
    else:
        unread = reader = pa.ipc.open_stream(pa.BufferReader(raw))
    batches, size = [], 0
    for batch in unread:
        batch.validate(full=True)
        batches.append(batch)
        limits.check_bytes(name, size := size + batch.nbytes)
    return read_arrow(pa.Table.from_batches(batches, reader.schema), name, "Arrow")
