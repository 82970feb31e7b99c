"""How many cores there are, and how many `n_jobs` asks for."""

import functools
import sys


@functools.cache
def count_cores() -> int:
    """The cores that this process may use, within its affinity and a container's quota."""
    import joblib

    return int(joblib.cpu_count())


def count_jobs(n_jobs: int | None) -> int:
    """As joblib counts them, with its `parallel_config`: of which there is none until it loads."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    if n_jobs is None and "joblib" not in sys.modules:
        return 1
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))
