"""What a comparison and a benchmark share: seeds, and a row for each run."""

import abc
import json
import math
import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from statesearch.errors import OptionError, import_extra
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import PathLike, replacing

if TYPE_CHECKING:
    import pandas

# The types of the columns that a failed run leaves empty.
_TYPES = {"optimal": "boolean"}
_TYPES |= dict.fromkeys(["size", "n_evaluations", "n_helper_evaluations"], "Int64")
_TYPES |= dict.fromkeys(["score", "own_score", "gap", "stability", "precision", "recall"], "float")


class Runs(abc.ABC):
    @abc.abstractmethod
    def rows(self) -> list[dict[str, Any]]:
        """A row for each run."""

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas data frame with a row for each run. A failed one has its reason in `error`."""
        frame = import_extra("pandas", "frames").DataFrame(self.rows())
        return frame.astype({name: kind for name, kind in _TYPES.items() if name in frame})

    def write_csv(self, path: PathLike) -> None:
        """Write a row for each run. `features` is a JSON list."""
        rows = self.rows()
        for row in rows:
            if row["features"] is not None:
                row["features"] = json.dumps(row["features"], ensure_ascii=False)
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            write_csv(file, [*rows[:1], *(map(unless_nan, row.values()) for row in rows)])


def unless_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def list_seeds(given: int | Iterable[int], first: int) -> list[int]:
    """The seeds themselves, or so many counting from the first."""
    if isinstance(given, numbers.Integral):
        given = range(first, first + int(given))
    listed = list(dict.fromkeys(given)) if isinstance(given, Iterable) else []
    if not listed or not all(isinstance(seed, numbers.Integral) and seed >= 0 for seed in listed):
        raise OptionError("seeds must be a count of at least 1, or a list of whole numbers from 0")
    return list(map(int, listed))
