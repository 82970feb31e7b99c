import itertools

import numpy as np
import pytest

from statesearch.analysis.relevance.walk import Model, walk


def enumerated(model, columns, outputs):
    """Each term's probability, from the outputs' covariance matrix under every subset."""
    subsets = np.array(list(itertools.product([False, True], repeat=len(columns))))
    logs = []
    for subset, g in itertools.product(subsets, model.scales):
        covariance = np.eye(columns.shape[1]) + g * columns[subset].T @ columns[subset]
        misfit = np.trace(outputs @ np.linalg.solve(covariance, outputs.T))
        fit = np.linalg.slogdet(covariance)[1] + model.df * np.log(misfit)
        n_features = len(set(model.owners[subset].ravel()) - {0})
        logs.append(model.log_odds[subset].sum() + model.sizes[n_features] - len(outputs) * fit / 2)
    weights = np.exp(logs - np.max(logs)).reshape(len(subsets), -1).sum(axis=1)
    return weights @ subsets / weights.sum()


@pytest.mark.parametrize(("n_outputs", "n_slots"), [(1, 7), (1, 15), (3, 9)])
def test_the_walk_agrees_with_enumeration(n_outputs, n_slots):
    rng = np.random.default_rng(n_slots)
    columns = rng.normal(size=(7, 30)) + rng.normal(size=30)
    columns[6] = columns[0]
    outputs = 0.5 * columns[0] + 0.4 * columns[3] + rng.normal(size=(n_outputs, 30))
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    both = np.vstack([columns, outputs])
    owners = np.array([[1, 0], [1, 0], [2, 0], [3, 0], [2, 4], [0, 0], [4, 0]])
    sizes, scales = np.array([0, -1, -1.5, -1.7, -3]), np.array([3.0, 30, 300])
    model = Model(both @ both.T, 30.0, rng.normal(size=7), owners, sizes, scales)
    visited = walk(model, np.full(n_slots, -1), 12_000, rng)
    shares = np.bincount(visited[visited >= 0]) / len(visited)
    assert shares == pytest.approx(enumerated(model, columns, outputs), abs=0.025)
