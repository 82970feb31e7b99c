"""The sieve's bound never exceeds a subset's loss, and meets it where nothing ties."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

from statesearch import Subset
from statesearch.evaluators.knn import Knn
from statesearch.evaluators.knn.kernels import loss_bounds
from statesearch.evaluators.knn.kernels.feature_bundles import bundles_of
from statesearch.evaluators.knn.kernels.sorted_rows import Sorter
from statesearch.evaluators.knn.kernels.tail_patterns import new_patterns
from statesearch.evaluators.knn.routes import extensions
from statesearch.evaluators.knn.routes.coverings import covering_of
from tests.evaluators.knn.tables import made_up, problems

N_FREE = 9


def survivors(knn, data, share):
    """For each subset, whether it survives if allowed this share of its true loss."""
    scorer = knn.bind(data)
    space, cover = scorer._compiled.space, covering_of(N_FREE, tuple(range(1, N_FREE + 1)))
    base, free = np.arange(N_FREE, data.n_features), np.arange(N_FREE)
    jobs, lanes = np.nonzero(cover.counts)
    choices = (cover.first_choice(jobs[[i]], lanes[[i]]) for i in range(len(jobs)))
    scores = scorer.score_many([Subset([*base, *choice]) for choice in choices])
    allowances = np.full(cover.counts.shape, -1.0)
    allowances[jobs, lanes] = (1 - scores) * space.target.null_loss * share + 1e-13

    features = np.concatenate([free[: cover.n_head], base, tail := free[cover.n_head :]])
    left = loss_bounds.in_singles(allowances, data.n_rows)
    stems = loss_bounds.Stems(
        *(features, cover.n_head, cover.members, cover.member_ends, cover.job_ends, cover.bundles),
        *(left, np.zeros(len(cover.job_ends) - 1, bool)),
    )
    loss_bounds.sift_stems(
        *(
            space.matrix,
            space.target,
            Sorter(space.matrix, len(features)).sort(features, moves=False),
        ),
        *(bundles_of(space.matrix, tail), new_patterns(cover.weights, data.n_rows), stems),
        *(space.positions, space.hardness, loss_bounds.new_sieve(data.n_rows, len(features))),
    )
    return left[jobs, lanes] >= 0


@settings(max_examples=120)
@given(problems(n_features=(9, 10, 14)))
def test_no_subset_is_abandoned_within_its_allowance(problem):
    data, knn, _ = problem
    assert survivors(Knn(scale=knn.scale, metric=knn.metric), data, 1).all()


@pytest.mark.parametrize("target", ["three classes", "lopsided", "numbers"])
def test_without_ties_nearly_every_subset_is_abandoned_just_past_it(target):
    data = made_up(0, 140, ["normal"] * 11, target, group_size=2)
    assert survivors(Knn(), data, 0.999).mean() < 0.1


@pytest.mark.parametrize(
    ("kind", "k", "n_calls"), [("normal", 1, 5), ("binary", 1, 1), ("normal", 3, 0)]
)
def test_the_sieve_is_given_up_on_ties_and_not_tried_on_several_neighbours(kind, k, n_calls):
    scorer = Knn(k=k).bind(made_up(0, 140, [kind] * 10)).with_threads(1)
    with mock.patch.object(extensions, "sift_stems", wraps=extensions.sift_stems) as sift:
        scorer.best_extensions(Subset([9]), Subset(range(9)), dict.fromkeys(range(10), -math.inf))
        assert sift.call_count == n_calls
        scorer.best_extensions(Subset([9]), Subset(range(9)), dict.fromkeys(range(10), -math.inf))
        assert sift.call_count == (1 if kind == "binary" else 2 * n_calls)
