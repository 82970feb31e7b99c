"""What a command prints and writes. An output that fails costs none of the others.

Users' text is never read as markup, and its control characters are spelled out.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from statesearch.analysis.assess.model import FinalModel
from statesearch.errors import FileError, MissingFileError, OptionError, StateSearchError
from statesearch.output.csv_writer import write_csv
from statesearch.output.files import replacing
from statesearch.output.text import count_of, printable
from statesearch.output.text_table import aligned
from statesearch.output.waiting import tell, waiting

_WIDTH_OF_A_PIPE = 100
Writer = tuple[str | None, Callable[[str], object]]  # A path, if one was given, and what writes it.

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def say(text: str = "", style: str = "") -> None:
    """Print a line of the result."""
    _console().print(Text(printable(text), style), soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_found(found: Any, json: bool) -> None:
    """Print what has a `summary` for JSON, and a `repr` for people."""
    if json:
        print_json(found.summary())
    else:
        for line in repr(found).splitlines():
            say(line)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. A heading that starts with ">" aligns its column to the right."""
    heading, *lines = aligned(headings, rows, _console().width)
    say(heading, "bold")
    print(*lines, sep="\n")


def _console() -> Console:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the encoding lacks.
    return Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)


def deliver(show: Callable[[], object], writers: Iterable[Writer]) -> None:
    """Print, and write each file that has a path. Each failure is told, and the last raised."""
    failures: list[StateSearchError] = []
    try:
        show()
        sys.stdout.flush()
    except OSError as error:
        if unwritten := give_up_on_stdout(error):
            failures.append(unwritten)
    finally:
        for path, write in writers:
            try:
                if path:
                    with waiting(f"writing {path}"):
                        write(path)
            except StateSearchError as error:
                failures.append(error)
    for failure in failures[:-1]:
        tell(f"error: {failure}")
    if failures:
        raise failures[-1]


def write_picture(plot: Callable[[Any], Any], found: object, path: str) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")  # A command opens no window.
    figure = plot(found).figure
    try:
        with replacing(path) as scratch:
            figure.savefig(scratch, bbox_inches="tight", dpi=150)
    finally:
        pyplot.close(figure)


def give_up_on_stdout(error: OSError) -> FileError | None:
    """What to tell the user; nothing if the reader has merely gone, as with `| head`."""
    try:
        sys.stdout.flush()
    except OSError:  # Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if isinstance(error, BrokenPipeError):
        return None
    return FileError(f"cannot write {error.filename or 'the output'}: {error.strerror or error}")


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
    tell(f"wrote {count_of(len(rows) - 1, 'prediction')} by {model.learner} to {path}")
