"""Delivering a command's outputs, so that one that fails costs none of the others."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from statesearch.cli.terminal import notice
from statesearch.errors import FileError, OptionError, StateSearchError, import_extra
from statesearch.output.files import replacing
from statesearch.output.waiting import waiting

Writer = tuple[str | None, Callable[[str], object]]  # A path, if one was given, and what writes it.

_PICTURES = (".png", ".svg", ".pdf")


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
        notice(f"error: {failure}")
    if failures:
        raise failures[-1]


def check_picture(flag: str, path: str | None) -> None:
    """Refuse, before any work, a plot that could not be drawn."""
    if path:
        if Path(path).suffix.lower() not in _PICTURES:
            raise OptionError(f"--{flag} {path}: the name must end in {', '.join(_PICTURES)}")
        import_extra("matplotlib", "plot")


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
