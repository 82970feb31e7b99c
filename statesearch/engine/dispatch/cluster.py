"""Sending a scorer once to each worker of a Dask cluster, also to those that join or restart."""

import contextlib
import functools
import pickle
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from distributed import WorkerPlugin

from statesearch.core.scorers import Scorer

_scorers: dict[str, Scorer] = {}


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
def shared_with_cluster(
    client: Any, scorer: Scorer, payload: bytes
) -> Iterator[Callable[[], Scorer]]:
    """Give a small function that returns the scorer, here or in any of the client's workers."""
    token = uuid.uuid4().hex
    client.register_plugin(_Delivery(token, payload), name=token)
    _scorers[token] = scorer  # While the cluster is down to one worker, joblib runs tasks here.
    try:
        yield functools.partial(_delivered, token)
    finally:
        _scorers.pop(token, None)
        client.unregister_worker_plugin(token)
