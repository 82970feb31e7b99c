"""Reading tracebacks, to show a plugin's author which of their own lines was at fault."""

import sysconfig
import traceback
from collections.abc import Sequence
from pathlib import Path

from statesearch.errors import StateSearchError

_PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


def last_own_line(frames: Sequence[traceback.FrameSummary]) -> str:
    """The end of a sentence: the deepest line in the file at which the plugin was entered."""
    foreign = [frame for frame in frames if not _is_plumbing(frame)]
    if not foreign:
        return "."
    frame = [each for each in foreign if each.filename == foreign[0].filename][-1]
    place = f", at {Path(frame.filename).name}, line {frame.lineno}, in {frame.name}"
    return f"{place}:\n    {frame.line}" if frame.line else f"{place}."


def describe(error: BaseException) -> str:
    """A sentence on an exception that came out of a plugin."""
    place = last_own_line(traceback.extract_tb(error.__traceback__))
    if is_refusal(error):
        return f'It refused: "{error}"{place}'
    return f"It raised {type(error).__name__}: {str(error).strip().removesuffix('.')}{place}"


def is_refusal(error: BaseException) -> bool:
    """Whether a plugin raised one of the library's errors itself, to turn a problem down."""
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    return isinstance(error, StateSearchError) and not _is_plumbing(raiser)


def _is_plumbing(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return (
        path.is_relative_to(_PACKAGE)
        or (path.is_relative_to(_STANDARD_LIBRARY) and not is_installed)
        or frame.filename.startswith(("<attrs ", "<frozen "))
    )
