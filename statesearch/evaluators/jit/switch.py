"""The choice between a plain twin and its kernels, which give the same scores.

Kernels take most of a second to load, and some seconds to compile on their first run. A small
table is done sooner without them. Importing this does not load numba.
"""

import sys

MOST_SECONDS_AT_ONCE = 0.025  # One such piece of work is a sign that many will follow.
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
