"""Sending a scorer once to each worker of a Dask cluster, also to those that join or restart."""

import contextlib
import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

from distributed import WorkerPlugin

from statesearch.engine.scorers import Scorer

_scorers: dict[str, Scorer] = {}  # Filled in the workers.


class _Delivery(WorkerPlugin):
    def __init__(self, token: str, payload: bytes) -> None:
        self.token = token
        self.payload = payload

    def setup(self, worker: Any) -> None:
        _scorers[self.token] = pickle.loads(self.payload)

    def teardown(self, worker: Any) -> None:
        _scorers.pop(self.token, None)


def _delivered(token: str) -> Scorer:
    return _scorers[token]


@contextlib.contextmanager
def shared_with_cluster(client: Any, token: str, payload: bytes) -> Iterator[Callable[[], Scorer]]:
    """Give a small function that, in any of the client's workers, returns the pickled scorer."""
    client.register_plugin(_Delivery(token, payload), name=token)
    try:
        yield functools.partial(_delivered, token)
    finally:
        client.unregister_worker_plugin(token)
