"""Ctrl-C while the command is still being imported ends it with a word, and no traceback.

The package's own imports take most of that time, so the package imports this before them.
"""

import os
import sys
from types import TracebackType


def _is_the_command() -> bool:
    program = sys.argv[0]
    if program == "-m":  # Python has not found the module yet.
        program = sys.orig_argv[-len(sys.argv)]
    return os.path.basename(program).removesuffix(".exe") == "statesearch"


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if kind is KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


if sys.argv and _is_the_command():
    sys.excepthook = _report
