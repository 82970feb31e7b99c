"""The list of commands, and how each way of ending becomes a message and an exit status."""

import contextlib
import errno
import importlib.metadata
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import cyclopts

from statesearch.cli.benchmark import benchmark
from statesearch.cli.check import check
from statesearch.cli.command_line import with_flags
from statesearch.cli.compare import compare
from statesearch.cli.flags import keywords_of
from statesearch.cli.inspect import inspect
from statesearch.cli.outputs import give_up_on_stdout
from statesearch.cli.plugins import plugins
from statesearch.cli.relevance import relevance
from statesearch.cli.score import score
from statesearch.cli.select import select
from statesearch.errors import StateSearchError
from statesearch.output.waiting import showing, tell, wording

BAD_INPUT = 2
INTERRUPTED = 130
_FAILURES_TO_WRITE = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = cyclopts.App(
    name="statesearch",
    help="Select features by searching the space of their subsets.",
    version=lambda: importlib.metadata.version("statesearch"),
    default_parameter=cyclopts.Parameter(negative=()),
    help_format="markdown",
)
app.register_install_completion_command()
_COMMANDS: list[Any] = [select, score, inspect, compare, benchmark, relevance, plugins, check]
for order, command in enumerate(_COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. Without arguments, it is the process's own."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_notices())
            command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
            stack.enter_context(wording(partial(with_flags, keywords=keywords_of(command))))
            with showing(getattr(bound.kwargs.get("search"), "progress", True)):
                status = command(*bound.args, **bound.kwargs)
            sys.stdout.flush()
        except (StateSearchError, cyclopts.CycloptsError) as error:
            tell(f"error: {error}")
            return BAD_INPUT
        except KeyboardInterrupt:
            tell("interrupted")
            return INTERRUPTED
        except OSError as error:
            if error.errno not in _FAILURES_TO_WRITE:
                raise
            if failure := give_up_on_stdout(error):
                tell(f"error: {failure}")
            return BAD_INPUT if failure else 0
    return status if isinstance(status, int) else 0


class _NoticeHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


@contextlib.contextmanager
def _notices() -> Iterator[None]:
    """Show the library's log and its warnings as plain lines."""
    logger, handler = logging.getLogger("statesearch"), _NoticeHandler()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
