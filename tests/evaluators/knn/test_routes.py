"""By every route, the kernels give the very float that the twin gives."""

import itertools
import math
from unittest import mock

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.neighbors import KNeighborsClassifier

from statesearch import State, Subset
from statesearch.data.dataset import Feature
from statesearch.evaluators.knn import Knn
from statesearch.evaluators.knn.routes import sparse_children
from tests.evaluators.knn.tables import KINDS, TARGETS, dataset, flipped, made_up, problems


def some(rng, features, at_least=1):
    """Mostly a few of the features, in any order."""
    size = rng.choice([at_least, at_least + 1, at_least + 2, rng.integers(len(features) + 1)])
    return rng.permutation(list(features))[: max(size, at_least)]


@settings(max_examples=250)
@given(problems())
def test_unrelated_subsets_equal_the_twin(problem):
    data, knn, rng = problem
    subsets = [Subset(some(rng, range(data.n_features))) for _ in range(rng.choice([1, 7]))]
    with flipped(rng):
        scores = knn.bind(data).score_many(subsets)
    assert scores.tolist() == list(map(knn.twin(data), subsets))


def wander(rng, n_features, n_steps):
    """Subsets that each differ from the one before in a few features."""
    mask = rng.random(n_features) < rng.choice([0.3, 0.9])
    for _ in range(n_steps):
        mask[rng.integers(n_features, size=rng.integers(1, 4))] ^= True
        yield Subset(np.flatnonzero(mask))


@settings(max_examples=120)
@given(problems(n_features=(5, 17, 40), n_rows=(4, 9, 30, 70, 140)))
def test_similar_subsets_equal_the_twin_together_or_in_turn(problem):
    data, knn, rng = problem
    subsets, scorer = list(wander(rng, data.n_features, 24)), knn.bind(data)
    with flipped(rng):
        scores = [*scorer.score_many(subsets[:12]), *map(scorer, subsets[12:])]
    assert scores[::6] == list(map(knn.twin(data), subsets[::6]))
    assert scores == knn.bind(data).score_many(subsets).tolist()


@pytest.mark.parametrize("repeated", [0, 400])
def test_a_long_walk_equals_the_twin_whether_or_not_rows_tie(repeated):
    data = made_up(0, 500, ["normal", "outlier", "decimals", "sparse", "four categories"] * 6)
    X = np.where(np.arange(500)[:, None] < repeated, data.X[0], data.X)
    data, subsets = attrs.evolve(data, X=X), list(wander(np.random.default_rng(1), 30, 200))
    scores = list(map(Knn().bind(data), subsets))
    assert scores[-3:] == list(map(Knn().twin(data), subsets[-3:]))


@settings(max_examples=400)
@given(problems())
def test_adding_equals_the_twin(problem):
    data, knn, rng = problem
    base = Subset(some(rng, range(data.n_features), at_least=0)[: data.n_features - 1])
    features = rng.permutation(list(Subset(range(data.n_features)) - base))
    features = features[: rng.choice([2, 6, 40, 40])]
    with flipped(rng):
        scores = knn.bind(data).score_added(base, features)
    assert scores[:8].tolist() == [knn.twin(data)(base | {f}) for f in features[:8]]
    assert scores.tolist() == knn.bind(data).score_many([base | {f} for f in features]).tolist()


@settings(max_examples=250)
@given(problems())
def test_removing_equals_the_twin(problem):
    data, knn, rng = problem
    features = some(rng, range(data.n_features), at_least=2)
    base = Subset(features)
    with flipped(rng):
        scores = knn.bind(data).score_removed(base, features)
    assert scores[:4].tolist() == [knn.twin(data)(base - {f}) for f in features[:4]]
    assert scores.tolist() == knn.bind(data).score_many([base - {f} for f in features]).tolist()


@settings(max_examples=150)
@given(problems(n_features=(2, 5, 11, 12, 40), n_rows=(4, 9, 30, 70, 140)))
def test_best_extensions_are_the_best_of_all_that_reach_their_floors(problem):
    data, knn, rng = problem
    order = rng.permutation(data.n_features)
    base, free = map(Subset, np.split(order, [rng.integers(min(3, data.n_features))]))
    most = 2 if len(free) > 12 else len(free)
    counts = [c for c in range(not base, most + 1) if rng.random() < 0.7]
    best, floors = {}, {len(free) + 1: -math.inf}
    for count in counts:
        subsets = [base | added for added in itertools.combinations(free, count)]
        states = list(map(State, subsets, knn.bind(data).score_many(subsets).tolist()))
        top = max(states)
        assert top.score == knn.twin(data)(top.subset)
        floors[count] = rng.choice(
            [-math.inf, states[0].score, top.score, np.nextafter(top.score, 2)]
        )
        if top.score >= floors[count]:
            best[count] = top
    with flipped(rng):
        assert knn.bind(data).best_extensions(base, free, floors) == best


@settings(max_examples=100)
@given(problems(ties="first"))
def test_the_textbook_rule_equals_the_twin(problem):
    data, knn, rng = problem
    subset = Subset(some(rng, range(data.n_features)))
    with flipped(rng):
        assert knn.bind(data)(subset) == knn.twin(data)(subset)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_column_equals_the_twin_on_a_table_large_enough_for_every_shortcut(kind):
    for seed, (k, target) in enumerate(
        zip([1, 5, 2], ["two classes", "three classes", "numbers"], strict=True)
    ):
        data = made_up(seed, 400, [kind] * 17, target)
        knn = Knn(k=k, scale=["standard", "none", "range"][seed])
        scorer, twin = knn.bind(data), knn.twin(data)
        for base in Subset(), Subset([0]), Subset([0, 1, 2]):
            scores = scorer.score_added(base, np.arange(3, 17))
            assert scores[[0, -1]].tolist() == [twin(base | {3}), twin(base | {16})]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("group_size", [1, 3, 100])
def test_a_discrete_table_with_many_equal_rows_equals_the_twin(target, group_size):
    kinds = ["binary", "sparse", "four categories", "binary with holes", "integers"] * 4
    data, features = made_up(0, 400, kinds, target, group_size), np.arange(1, 20)
    for knn in Knn(k=1), Knn(k=7):
        scores = knn.bind(data).score_added(Subset([0]), features)
        assert scores[:5].tolist() == [knn.twin(data)([0, f]) for f in features[:5]]


@settings(max_examples=120)
@given(problems(n_features=(3, 5, 17)))
def test_adding_sparse_features_equals_the_twin(problem):
    data, knn, rng = problem
    usual = rng.random(data.X.shape) > rng.choice([0.03, 0.15, 0.5])
    X = np.where(usual, rng.choice([0, 0, 1]), data.X)
    data = attrs.evolve(data, X=X)
    base, features = np.split(rng.permutation(data.n_features), [rng.choice([0, 1, 2])])
    with (
        flipped(rng),
        mock.patch.multiple(sparse_children, FEWEST_ROWS=0, SPARSE_SHARE=1),
        mock.patch.object(sparse_children, "PAIRS_WORTH_A_ROW", math.inf),
    ):
        scores = knn.bind(data).score_added(Subset(base), features)
    assert scores[:6].tolist() == [knn.twin(data)([*base, f]) for f in features[:6]]


@pytest.mark.parametrize("target", ["three classes", "ratings"])
def test_word_counts_equal_the_twin(target):
    rng = np.random.default_rng(0)
    data, knn = dataset(rng.poisson(0.04, (500, 60)), TARGETS[target](rng, 500)), Knn(k=11)
    base, features = Subset(range(6)), np.arange(6, 60)
    scores = knn.bind(data).score_added(base, features)
    assert scores[:8].tolist() == [knn.twin(data)(base | {f}) for f in features[:8]]
    assert scores.tolist() == knn.bind(data).score_many([base | {f} for f in features]).tolist()


@pytest.mark.parametrize("kinds", [["normal"], ["normal", "outlier", "sparse", "four categories"]])
def test_a_table_with_hundreds_of_leaves_equals_the_twin(kinds):
    data, knn = made_up(0, 2500, (kinds * 8)[:8]), Knn(k=2, metric="d2_brier_score")
    scorer, twin, every = knn.bind(data), knn.twin(data), Subset(range(8))
    assert scorer(every) == twin(every)
    assert scorer.score_added(Subset([0, 2]), np.array([1, 3, 4]))[0] == twin([0, 1, 2])
    assert scorer.score_removed(Subset(range(3)), np.arange(3))[0] == twin([1, 2])


def test_a_table_with_dozens_of_branches_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    X, y = rng.standard_t(3, size=(21_000, 6)), rng.integers(2, size=21_000)
    data, knn = dataset(X[:20_000], y[:20_000]), Knn(k=3, scale="none")
    peers = [KNeighborsClassifier(3).fit(data.X[:, [0, 1, 2, f]], data.y) for f in (3, 4, 5)]
    expected = [peer.score(None, data.y) for peer in peers]
    assert knn.bind(data).score_added(Subset([0, 1, 2]), np.arange(3, 6)).tolist() == expected
    assert knn.bind(data)(range(4)) == expected[0]
    predicted = knn.fit(data, Subset(range(4))).predict(dataset(X[20_000:], y[20_000:]))
    assert predicted.tolist() == peers[0].predict(X[20_000:, :4]).tolist()


def on_the_threshold(step):
    """Row 0's second neighbour is `step` floats from the largest distance that still votes."""
    far = math.sqrt(2 * (1 + 1e-9) - 1)
    far += step * math.ulp(far)
    X = [[0, 0, 0, 0, 0], [1, 0, 1, 1, 1], [-1, 0, far, far, far], [9, 9, 9, 9, 9]]
    return dataset(X, [0, 0, 1, 1])


def test_a_call_within_rounding_of_the_threshold_is_settled_in_column_order():
    knn, base, features, seen = Knn(scale="none"), Subset([0, 1]), np.array([2, 3, 4]), set()
    for step in range(-3, 4):
        scorer, expected = knn.bind(data := on_the_threshold(step)), knn.twin(data)([0, 1, 2])
        assert scorer.score_added(base, features).tolist() == [expected] * 3
        assert scorer.score_removed(Subset([0, 1, 2, 3]), np.array([3, 2, 1]))[0] == expected
        best = scorer.best_extensions(base, Subset(features), {1: expected})
        assert best == {1: State(Subset([0, 1, 2]), expected)}
        seen.add(expected)
    assert len(seen) == 2


def test_rows_that_may_not_vote_can_fill_the_neighbourhood():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 300
    X = rng.normal(size=(600, 5)) + 100 * groups[:, None]
    data, knn = dataset(X, rng.integers(3, size=600), groups=groups), Knn(k=3)
    expected = [knn.twin(data)([0, f]) for f in range(1, 5)]
    assert knn.bind(data).score_added(Subset([0]), np.arange(1, 5)).tolist() == expected
    assert knn.bind(data)([0, 1]) == expected[0]


def test_thousands_of_features_on_a_few_rows_equal_the_twin():
    data = made_up(0, 12, ["normal"] * 20_000, "numbers")
    scorer, twin, features = Knn().bind(data), Knn().twin(data), np.arange(1, 20_000)
    scores = scorer.score_added(Subset([0]), features)
    assert scores[::997].tolist() == [twin([0, f]) for f in features[::997]]
    best = scorer.best_extensions(Subset([0]), Subset(features), {1: -math.inf})
    assert best == {1: State(Subset([0, 1 + scores.argmax()]), scores.max())}
    assert scorer(range(3000)) == twin(range(3000))


def test_a_feature_that_changes_nothing_gives_the_base_its_own_score():
    data = made_up(0, 30, ["normal"] * 6, "numbers")
    scorer, twin, base = Knn().bind(data), Knn().twin(data), Subset([0, 1, 2])
    features = np.array([1, 2, 4])
    assert scorer.score_added(base, features).tolist() == [twin(base | {f}) for f in features]
    assert scorer.score_removed(base, features).tolist() == [twin(base - {f}) for f in features]
    assert not len(scorer.score_added(base, features[:0]))


@pytest.mark.parametrize("target", ["three classes", "lopsided", "numbers"])
@pytest.mark.parametrize("kinds", [["normal"], ["decimals", "outlier", "four categories"]])
def test_an_exhaustive_search_abandons_no_subset_that_only_just_reaches_its_floor(kinds, target):
    scorer = Knn().bind(made_up(0, 140, (kinds * 11)[:11], target, group_size=2))
    best = {}
    for count in range(1, 12):
        subsets = list(map(Subset, itertools.combinations(range(11), count)))
        best[count] = max(map(State, subsets, scorer.score_many(subsets).tolist()))
    floors = {count: state.score for count, state in best.items()}
    assert scorer.best_extensions(Subset(), Subset(range(11)), floors) == best


def test_a_feature_that_is_asked_for_many_times_gets_its_score_each_time():
    data = made_up(0, 30, ["normal"] * 3)
    scores = Knn().bind(data).score_added(Subset([0]), np.full(100, 1))
    assert scores.tolist() == [Knn().twin(data)([0, 1])] * 100


@pytest.mark.parametrize("k", [1, 5])
def test_columns_of_many_labels_equal_the_twin(k):
    rng, n_rows = np.random.default_rng(0), 2400
    labels = rng.integers(600, size=n_rows), rng.zipf(1.1, size=n_rows) % 2000
    X = np.column_stack([*labels, rng.normal(size=n_rows), rng.integers(3, size=n_rows)])
    kind = Feature("x", "categorical", tuple(map(str, range(2000))))
    features = (
        attrs.evolve(kind, name="a"),
        attrs.evolve(kind, name="b"),
        Feature("c"),
        Feature("d"),
    )
    data = attrs.evolve(dataset(X, rng.integers(3, size=n_rows)), features=features)
    subsets = list(map(Subset, [[0], [1], [0, 2], [0, 3], [1, 2], [0, 1, 2]]))
    assert list(map(Knn(k=k).bind(data), subsets)) == list(map(Knn(k=k).twin(data), subsets))


def test_many_equal_rows_beside_values_that_float32_cannot_tell_apart_equal_the_twin():
    data = made_up(0, 600, ["finer than float32", "sparse", "finer than float32"])
    subsets = list(map(Subset, [[0, 1], [0, 2], [0, 1, 2]]))
    for knn in Knn(k=1), Knn(k=4):
        assert knn.bind(data).score_many(subsets).tolist() == list(map(knn.twin(data), subsets))


def test_the_empty_subset_scores_as_the_commonest_class_or_the_mean_of_the_other_rows():
    assert Knn().bind(dataset(range(7), [0, 0, 0, 0, 0, 1, 1])).empty_score == 5 / 7
    numbers = made_up(0, 50, ["normal"], "numbers")
    assert Knn().bind(numbers).empty_score == pytest.approx(1 - (50 / 49) ** 2)


@pytest.mark.parametrize("holes", [0, 0.5])
@pytest.mark.parametrize("target", ["three classes", "ratings"])
def test_rows_that_are_equal_but_for_missing_the_same_numbers_equal_the_twin(target, holes):
    data = made_up(0, 500, ["normal", "binary", "binary with holes", "integers"], target)
    missing = np.random.default_rng(0).random(data.X.shape) < [0.9, holes, 0, 0]
    data = attrs.evolve(data, X=np.where(missing, np.nan, data.X))
    subsets = list(map(Subset, [[0, 1], [1, 2], [0, 2, 3]]))
    for knn in Knn(k=1), Knn(k=6):
        assert knn.bind(data).score_many(subsets).tolist() == list(map(knn.twin(data), subsets))


@pytest.mark.parametrize("scale", ["standard", "none"])
def test_neighbours_closer_than_a_16_bit_step_beside_far_rows_equal_the_twin(scale):
    rng = np.random.default_rng(0)
    for spread in 1e-6, 1e-4, 1e-2:
        X = rng.choice([-1.0, 1.0], (6, 9))[rng.integers(6, size=400)]
        data = dataset(X + spread * rng.normal(size=X.shape), rng.normal(size=400))
        subsets, knn = [Subset(range(size)) for size in (2, 3, 8)], Knn(k=2, scale=scale)
        assert knn.bind(data).score_many(subsets).tolist() == list(map(knn.twin(data), subsets))
