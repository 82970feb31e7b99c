"""Watching the generators behind `random` and `numpy.random`, which no user's seed controls."""

import contextlib
import pickle
import random
from collections.abc import Iterator

import numpy as np


def states() -> dict[str, object]:
    """Each generator's state, by the name of its module. Any draw changes it."""
    numpy_state = pickle.dumps(np.random.get_state(legacy=False))
    return {"random": random.getstate(), "numpy.random": numpy_state}


def used_since(before: dict[str, object]) -> str | None:
    """The name of a generator that has been drawn from or seeded since `states` was called."""
    return next((name for name, state in states().items() if state != before[name]), None)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed both, and put the caller's states back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
