"""The choice between a plain twin and its kernels, which give the same scores.

Kernels take most of a second to load, and some seconds to compile on their first run. A small
table is done sooner without them. Importing this does not load numba.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

# A search makes some tens of steps, and an assessment six searches.
MOST_SECONDS_A_STEP = 0.02


def use_kernels(*seconds: Any) -> bool:
    """Whether kernels should do a step of a search that would take the twin these seconds.

    The seconds are estimated from the shape of the work, so every run chooses alike.
    """
    return bool(seconds[-1] > MOST_SECONDS_A_STEP)


@contextlib.contextmanager
def to_be_repeated(times: int) -> Iterator[None]:
    yield
