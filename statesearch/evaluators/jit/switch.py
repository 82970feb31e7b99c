"""The choice between a plain twin and its kernels, which give the same scores.

Kernels take most of a second to load, and some seconds to compile on their first run. A small
table is done sooner without them. Importing this does not load numba.
"""

import functools
import importlib
from typing import Any

from statesearch.machine.deadline import clock

# A search makes some tens of steps, and an assessment six searches.
MOST_SECONDS_A_STEP = 0.02


def use_kernels(seconds: float) -> bool:
    """Whether kernels should do a step of a search that would take the twin these seconds.

    The seconds are estimated from the shape of the work, so every run chooses alike.
    """
    return bool(seconds > MOST_SECONDS_A_STEP)


@functools.cache
def import_kernels(module: str) -> Any:
    """Import a module that loads numba. Like compiling, that does not count towards a deadline."""
    with clock.paused():
        return importlib.import_module(module)
