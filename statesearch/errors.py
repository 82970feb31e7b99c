"""The errors that a user can cause. Each is also the matching built-in."""

import difflib
import functools
import importlib
from collections.abc import Iterable
from types import ModuleType
from typing import Any


class StateSearchError(Exception):
    """The base of every error that a user can cause.

    If it ends a search that had found something, `result` holds the best so far.
    """

    result: Any = None


class OptionError(StateSearchError, ValueError):
    """A setting is unknown, out of range, or contradicts another."""


class OptionTypeError(OptionError, TypeError):
    """A keyword is unknown, or its value is of the wrong type."""


class DataError(StateSearchError, ValueError):
    """A table or a stored file cannot be read, or does not suit the task."""


class JournalError(DataError):
    """A journal is damaged, or belongs to another search."""


class HeldOutError(DataError):
    """A table leaves no rows on which a selection could be tested."""


class FileError(StateSearchError, OSError):
    """A file cannot be opened or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A file does not exist."""


class EvaluatorError(StateSearchError, RuntimeError):
    """An evaluator raised an exception, which is this error's cause."""


class ScoreError(StateSearchError, ValueError):
    """An evaluator gave NaN, or something that is no number."""


class SearchError(StateSearchError, ValueError):
    """A search left the space, found no answer, or could not end."""


class PositionError(SearchError, OptionError):
    """A subset holds a position that does not exist."""


class NoAnswerError(SearchError):
    """A search ended without having scored a subset that may be the answer."""


class OutOfTimeError(NoAnswerError):
    """`max_seconds` ran out before there was an answer."""


class TooLargeError(SearchError):
    """A search could not end in a day, or fit in memory. `reason` says so, without advice."""

    reason: str = ""


class PluginError(StateSearchError, ImportError):
    """A plugin or an optional package cannot be loaded."""


_MATCHED = (
    ZeroDivisionError,
    ArithmeticError,
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    OSError,
)


def caused_by(cause: BaseException, message: str) -> EvaluatorError:
    """An error that is caught wherever its cause's built-in would be."""
    builtin = next((kind for kind in _MATCHED if isinstance(cause, kind)), None)
    error = (EvaluatorError if builtin is None else _also_being(builtin))(message)
    error.__cause__ = cause
    return error


@functools.cache
def _also_being(builtin: type) -> type[EvaluatorError]:
    members = {
        "__module__": EvaluatorError.__module__,
        "__str__": BaseException.__str__,
        "__reduce__": lambda error: (EvaluatorError, error.args),
    }
    return type(EvaluatorError.__name__, (EvaluatorError, builtin), members)


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one may be a slip for."""
    by_folded = {option.casefold(): option for option in known}
    found = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[found[0]] if found else None


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else a list."""
    names = list(dict.fromkeys(known))
    if (found := closest(name, names)) is not None:
        return f'did you mean "{found}"?'
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise PluginError(
            f'this needs {package}: run "pip install {package}", '
            f'or install statesearch with its "{extra}" extra'
        ) from error
