"""`select --predict NEW --predictions FILE`."""

import os
from pathlib import Path

from statesearch.analysis.assess.model import FinalModel
from statesearch.cli.terminal import notice
from statesearch.errors import MissingFileError, OptionError
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import replacing
from statesearch.output.text import count_of

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def check_prediction(source: str | None, path: str | None) -> None:
    """Refuse, before any search, what would fail after it."""
    if (source is None) != (path is None):
        raise OptionError(
            "--predict and --predictions go together: the table to predict, and the file to write"
        )
    if source is not None and not os.path.exists(source):
        raise MissingFileError(f"there is no file {source} to predict")
    if path is not None and Path(path).suffix.lower() not in _DELIMITERS:
        raise OptionError(f"--predictions writes .csv or .tsv, not {path}")


def write_predictions(model: FinalModel, source: str, path: str) -> None:
    """A row for each of the new table's: its identifiers, prediction and probabilities."""
    columns = model.predictions(source)
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        rows = [columns, *zip(*columns.values(), strict=True)]
        write_csv(file, rows, _DELIMITERS[Path(path).suffix.lower()])
    notice(f"wrote {count_of(len(rows) - 1, 'prediction')} by {model.learner} to {path}")
