"""The choice between a plain twin and its kernels, which give the same scores.

Kernels take most of a second to load, and some seconds to compile on their first run. A small
table is done sooner without them. Importing this does not load numba.
"""

import contextlib
import sys
from collections.abc import Iterator

MOST_SECONDS_AT_ONCE = 0.05  # One such piece of work is a sign that many will follow.
MOST_SECONDS_IN_ALL = 2.0
_plain_seconds = 0.0


def use_kernels(module: str, seconds: float) -> bool:
    """Whether to do some work with the kernels of this module, and not in these plain seconds.

    The seconds are the caller's estimate and not the clock's, so a busy machine chooses alike.
    """
    global _plain_seconds
    if module in sys.modules or seconds > MOST_SECONDS_AT_ONCE:
        return True
    _plain_seconds += seconds
    return _plain_seconds > MOST_SECONDS_IN_ALL


@contextlib.contextmanager
def to_be_repeated(times: int) -> Iterator[None]:
    """Around work that so many more like it will follow. Those get kernels if any of them would."""
    global _plain_seconds
    before = _plain_seconds
    yield
    if (foreseen := _plain_seconds + times * (_plain_seconds - before)) > MOST_SECONDS_IN_ALL:
        _plain_seconds = foreseen
