"""Sending a scorer once to each worker of a Dask cluster, also to those that join or restart."""

import contextlib
import functools
import uuid
from collections.abc import Iterator
from typing import Any

from distributed import WorkerPlugin

from statesearch.engine.dispatch.tasks import Fetch, Station, unpack_station

_stations: dict[str, Station] = {}


class _Delivery(WorkerPlugin):
    def __init__(self, token: str, payload: bytes) -> None:
        self.token = token
        self.payload = payload

    def setup(self, worker: Any) -> None:
        _stations[self.token] = unpack_station.__wrapped__(self.payload)

    def teardown(self, worker: Any) -> None:
        _stations.pop(self.token, None)


def _delivered(token: str) -> Station:
    return _stations[token]


@contextlib.contextmanager
def shared_with_cluster(client: Any, station: Station, payload: bytes) -> Iterator[Fetch]:
    """Give a small function that returns the scorer, here or in any of the client's workers."""
    token = uuid.uuid4().hex
    client.register_plugin(_Delivery(token, payload), name=token)
    _stations[token] = station  # While the cluster is down to one worker, joblib runs tasks here.
    try:
        yield functools.partial(_delivered, token)
    finally:
        _stations.pop(token, None)
        client.unregister_worker_plugin(token)
