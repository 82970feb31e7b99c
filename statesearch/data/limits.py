"""The largest tables that are read. Readers check before they allocate."""

from statesearch.errors import DataError
from statesearch.machine.memory import free_memory

MAX_BYTES = 4 * 10**9
MAX_CELLS = 500_000_000
MAX_COLUMNS = 5_000_000
MAX_LINE_BYTES = 32 * 10**6
# At the peak a file is held as bytes and as cells, and a cell as text and as a number.
_MEMORY_PER_BYTE = 2.5
_MEMORY_PER_CELL = 16
_MEMORY_PER_COLUMN = 300  # Its name, and what refers to it
# Asking for the free memory takes longer than loading this many cells from an array.
_FEW_CELLS = 1_000_000


def check_bytes(name: str, size: int) -> None:
    """Refuse a file that holds at least `size` bytes, once unpacked."""
    if size > MAX_BYTES:
        raise DataError(
            f"{name} holds more than the limit of {MAX_BYTES / 1e9:g} GB; use a sample of its rows"
        )
    _check_memory(name, size * _MEMORY_PER_BYTE)


def check_shape(name: str, rows: int, columns: int, stored: int | None = None) -> None:
    """A sparse table counts its `stored` values, and one more for each row's target."""
    cells = rows * columns if stored is None else stored + rows
    if columns > MAX_COLUMNS or cells > MAX_CELLS:
        raise DataError(
            f"{name} has {rows:,} rows of {columns:,} columns, but the limits are "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} stored values; use a part of it"
        )
    if cells + columns > _FEW_CELLS:
        _check_memory(name, cells * _MEMORY_PER_CELL + columns * _MEMORY_PER_COLUMN)


def line_too_long(name: str, line: int) -> DataError:
    return DataError(
        f"{name}, line {line}: the line is longer than the limit of {MAX_LINE_BYTES / 1e6:g} MB; "
        "a table has a line for each row"
    )


def _check_memory(name: str, needed: float) -> None:
    if needed > (free := free_memory()):
        raise DataError(
            f"reading {name} needs at least {needed / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free; use a sample of its rows"
        )
