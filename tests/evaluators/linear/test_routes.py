"""Every route to a subset's score gives that of the plain definition."""

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import statesearch as ss
from statesearch import Subset
from statesearch.evaluators.linear import Additive, Lda, Linear, NaiveBayes, Ridge
from tests.evaluators.linear import plain
from tests.evaluators.linear.tables import mixed, spectra, table

pytestmark = pytest.mark.filterwarnings("error")

LEARNERS = [Linear, Ridge, Additive, Lda, NaiveBayes]
FOR_CLASSES = ["accuracy", "balanced_accuracy", "d2_brier_score", "balanced_d2_brier_score"]
SCORINGS = {
    0: ["r2", "neg_mean_squared_error"],
    2: [*FOR_CLASSES, "neg_log_loss", "roc_auc"],
    4: [*FOR_CLASSES, "neg_log_loss", "roc_auc_ovr"],
}
RESAMPLINGS = [
    (3, "plain"),
    (3, "groups weights"),
    (3, "groups time"),
    ("loo", "plain"),
    ("loo", "weights"),
    ("loo", "groups weights"),
    ("loo", "sites"),
    ("loo", "time"),
    (ShuffleSplit(3, test_size=0.3), "weights"),
    (TimeSeriesSplit(2, test_size=7), "plain"),
    (RepeatedKFold(n_splits=3, n_repeats=2), "plain"),
    ([(np.arange(40) % 29, np.arange(29, 40))], "plain"),  # Some rows twice, as in a bootstrap.
]


def by_every_route(scorer, subset, inside, outside):
    return [
        scorer(subset),
        scorer.score_added(subset - {inside}, np.array([outside, inside]))[1],
        scorer.score_removed(subset | {outside}, np.array([inside, outside]))[1],
        scorer.score_many([Subset([outside]), subset, subset | {outside}])[1],
    ]


def check(learner, data, subset, outside):
    scorer, subset = learner.bind(data), Subset(subset)
    tolerance = scorer.traits.tolerance
    expected = pytest.approx(plain.score(learner, data, subset), rel=tolerance, abs=tolerance)
    for inside in {min(subset), max(subset)}:
        assert by_every_route(scorer, subset, inside, outside) == [expected] * 4


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize(("cv", "rows"), RESAMPLINGS)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_every_route_gives_the_plain_score(kind, cv, rows, seed):
    rng = np.random.default_rng([seed, LEARNERS.index(kind), len(rows + str(cv))])
    classes = int(rng.choice([2, 4] if kind in (Lda, NaiveBayes) else [0, 2, 4]))
    learner = kind(cv=cv, scoring=str(rng.choice(SCORINGS[classes])))
    outside, *subset = rng.permutation(10)[: rng.integers(3, 8)].tolist()
    check(learner, mixed(seed, 40, classes, rows), subset, outside)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("cv", [3, "loo"])
def test_hundreds_of_additions_and_removals_leave_no_drift(kind, cv):
    data, rng = mixed(1, 40, 2, "weights"), np.random.default_rng(0)
    learner = kind(cv=cv, scoring="d2_brier_score")
    scorer, subset = learner.bind(data), Subset([0])
    for _ in range(300):
        adds = len(subset) == 1 or (len(subset) < 10 and rng.random() < 0.55)
        flips = np.array(sorted(set(range(10)) - subset) if adds else list(subset))
        scores = (scorer.score_added if adds else scorer.score_removed)(subset, flips)
        at = rng.integers(len(flips))
        subset ^= {flips[at]}
    assert scores[at] == pytest.approx(plain.score(learner, data, subset), abs=1e-6)


ON_SPECTRA = [Linear(), Linear(cv="loo"), Ridge(alpha=1e-3, cv="loo"), Ridge(alpha=1e-3)]


def walk_forward(learner, data, n_steps):
    scorer, subset = learner.bind(data), Subset()
    for _ in range(n_steps):
        flips = np.array(sorted(set(range(data.n_features)) - subset))
        scores = scorer.score_added(subset, flips)
        subset |= {flips[scores.argmax()]}
    assert scores.max() == pytest.approx(plain.score(learner, data, subset), abs=1e-6)
    return subset


@pytest.mark.parametrize("learner", ON_SPECTRA)
def test_spectra_whose_neighbouring_columns_are_nearly_equal(learner):
    data = spectra()
    subset = walk_forward(learner, data, 15)
    check(learner, data, subset, outside=min(set(range(16)) - subset))
    check(learner, data, range(40, 52), outside=52)


@pytest.mark.parametrize("learner", ON_SPECTRA)
def test_real_spectra(learner, shared):
    data = ss.load(shared("peach.csv"), target="Brix", independent=True)
    walk_forward(learner, data, 25)
    check(learner, data, range(100, 112), outside=112)
    check(learner, data, range(0, 600, 6), outside=599)


@pytest.mark.parametrize("kind", [Linear, Ridge, Additive, Lda])
@pytest.mark.parametrize(("cv", "groups"), [(3, None), ("loo", None), ("loo", np.arange(18) // 2)])
def test_more_columns_than_rows(kind, cv, groups):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(18, 521)), rng.integers(1, 3, 18).astype(float)
    data = table(X, np.arange(18) % 3, classes=3, weights=weights, row_groups=groups)
    check(
        kind(cv=cv, scoring="d2_brier_score"),
        data,
        range(520 if kind is Ridge else 40),
        outside=520,
    )


@pytest.mark.parametrize("cv", [3, "loo"])
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6), weighted=st.booleans())
def test_sparse_columns_beside_dense_ones(cv, seed, weighted):
    rng = np.random.default_rng(seed)
    X = 7 + rng.normal(size=(40, 521)) * (rng.random((40, 521)) < rng.lognormal(-4, 1.5, 521))
    weights = rng.integers(3, size=40).astype(float) if weighted else None
    data = table(X, rng.normal(size=40), weights=weights)
    check(Ridge(cv=cv, alpha=30), data, range(520), outside=520)


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_a_forward_walk_among_changing_candidates(seed):
    rng, data, subset = np.random.default_rng(seed), mixed(1, 40, 0), Subset()
    scorer = Ridge(cv="loo").bind(data)
    for _ in range(7):
        flips = rng.permutation(sorted(set(range(10)) - subset))[: rng.integers(1, 10)]
        alone = [scorer(subset | {flip}) for flip in flips.tolist()]
        assert scorer.score_added(subset, flips) == pytest.approx(alone, abs=1e-8)
        subset |= {int(flips[0])}


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("cv", [3, "loo"])
def test_columns_with_hundreds_of_labels(kind, cv):
    for rows in ("weights", "groups"):
        data, rng = mixed(3, 130 if cv == "loo" else 300, 4, rows), np.random.default_rng(0)
        X = data.X.copy()
        X[:, 5], X[:, 6] = rng.permutation(len(X)) % 112, rng.permutation(len(X)) % 120
        data = table(X, data.y, [4, 5, 6], 4, weights=data.weights, row_groups=data.row_groups)
        learner = kind(cv=cv, scoring="d2_brier_score")
        if kind in (Linear, Lda):  # Without a penalty, two such columns would fit every row.
            data = data.take_rows(np.tile(np.arange(len(X)), 2))
        check(learner, data, [0, 1, 5] if kind in (Linear, Lda) else [0, 5, 6], outside=2)


@pytest.mark.parametrize("kind", [Linear, Ridge, Lda, NaiveBayes])
def test_a_wild_value_in_one_fold_does_not_spoil_the_others(kind):
    data = mixed(2, 60, 2)
    X = data.X.copy()
    X[7, 0], X[30, 2] = 1e10, -1e5
    data = table(X, data.y, [4, 5, 6], 2)
    check(kind(cv=3, scoring="accuracy"), data, [0, 2, 3], outside=1)


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("cv", [None, "loo"])
@settings(max_examples=8)
@given(draw=st.data())
def test_a_degenerate_table_gets_finite_scores_and_a_model(kind, cv, draw):
    n, classes = draw.draw(st.integers(2, 9)), draw.draw(st.sampled_from([0, 2, 3]))
    classes = classes or (2 if kind in (Lda, NaiveBayes) else 0)
    cells = st.sampled_from([0, 0, 1, 2, np.nan])
    X = np.reshape(draw.draw(st.lists(cells, min_size=3 * n, max_size=3 * n)), (n, 3)) * 1.0
    y = draw.draw(st.lists(st.integers(0, max(classes - 1, 1)), min_size=n, max_size=n))
    X[0, 2] = 0
    X = np.column_stack([X * [1e300, 1e-300, 1], y, y, np.full(n, np.nan)])
    data = table(X, y, [2], classes)
    smooth = "neg_log_loss" if classes else "r2"
    for learner in (kind(cv=cv), kind(cv=cv, scoring=smooth)):
        scorer = learner.bind(data)
        for subset in (Subset([0, 5]), Subset([1, 2]), Subset(range(6)) - {4}):
            assert np.isfinite(by_every_route(scorer, subset, min(subset), 4)).all()
            assert np.isfinite(scorer.details(subset).importances).all()
            assert np.isfinite(learner.fit(data, subset).predict(data)).all()


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("cv", [None, "loo"])
def test_copied_columns_tie(kind, cv):
    data = mixed(4, 60, 2)
    copied = table(np.tile(data.X[:, :4], 5), data.y, classes=2)
    scorer = kind(cv=cv, scoring="d2_brier_score").bind(copied)
    for base in (Subset(), Subset([2])):
        scores = scorer.score_added(base, np.arange(4, 20)).reshape(4, 4)
        assert (scores == scores[0]).all()


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize(("cv", "rows"), [(4, "weights"), ("loo", "plain"), ("loo", "groups")])
def test_details_and_folds_add_up_to_the_score(kind, cv, rows):
    data, subset = mixed(5, 120, 2, rows), Subset([0, 3, 5, 8])
    scorer = kind(cv=cv, scoring="accuracy").bind(data)
    by_fold = [scorer.score_fold(subset, fold) for fold in range(scorer.n_folds)]
    assert np.mean(by_fold) == pytest.approx(scorer(subset))
    details = scorer.details(subset)
    assert 1 - np.average(details.losses, weights=data.weights) == pytest.approx(
        scorer(subset), abs=0.02 if cv == 4 else 1e-12
    )
    assert 0.02 < details.error < 0.1
    assert details.importances.argmax() == 0
    assert details.importances[3] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("kind", [Linear, Ridge])
@pytest.mark.parametrize("cv", [None, "loo"])
def test_the_targets_units_do_not_matter(kind, cv):
    data = mixed()
    scores = [
        kind(cv=cv).bind(attrs.evolve(data, y=y))(Subset([0, 5]))
        for y in (data.y, data.y * 1e200, data.y * 1e-200, data.y + 1e8)
    ]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-7)


@pytest.mark.parametrize("kind", [Linear, Lda])
@pytest.mark.parametrize(("classes", "scoring"), [(2, "roc_auc"), (8, "accuracy")])
def test_rows_and_classes_that_tie_do_so_by_every_route(kind, classes, scoring):
    rng, y = np.random.default_rng(0), np.arange(160) % classes
    X = rng.integers(3, size=(160, 5))
    if classes > 2:  # Pairs of classes have the very same rows, which set them apart perfectly.
        X[:, 0], X[:, 1] = y // 2, np.arange(160) // 2 % 3
    scorer = kind(scoring=scoring).bind(table(X, y, range(5), classes))
    for outside in (2, 3, 4):
        assert len(set(by_every_route(scorer, Subset([0, 1]), 0, outside))) == 1


@pytest.mark.parametrize("kind", LEARNERS)
@pytest.mark.parametrize("cv", [3, "loo"])
def test_a_table_that_is_worked_on_in_pieces(kind, cv):
    classes = 2 if kind in (Lda, NaiveBayes) else 0
    narrow = mixed(6, 60, classes)
    noise = np.random.default_rng(0).normal(size=(60, 2500))
    data = table(np.hstack([narrow.X, noise]), narrow.y, [4, 5, 6], classes)
    learner = kind(cv=cv, scoring="d2_brier_score" if classes else "r2")
    for strategy, bounds in (("sfs", {"max_size": 6}), ("sbs", {"excluded": range(14, 2510)})):
        last = list(ss.select(data, strategy, learner, **bounds).states)[-1]
        assert last.score == pytest.approx(plain.score(learner, data, last.subset), abs=1e-6)


@pytest.mark.parametrize("n_features", [12, 400])
@pytest.mark.parametrize(("name", "classes"), [("ridge", 0), ("linear", 0), ("lda", 2), ("lda", 3)])
def test_unrelated_subsets_score_together_as_they_do_plainly(name, classes, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, n_features))
    amount = X[:, :6].sum(axis=1) + rng.normal(size=150)
    X[:, 0], X[::9, 1] = rng.integers(4, size=150), np.nan
    y = np.argsort(np.argsort(amount)) * classes // 150 if classes else amount
    data, evaluator = table(X, y, [0], classes), ss.make_evaluator(name)
    subsets = [
        Subset([at % 3, *rng.integers(n_features, size=at % 4).tolist()]) for at in range(90)
    ]
    scorer = evaluator.bind(data)
    found = scorer.score_many(subsets)
    assert found == pytest.approx([scorer(each) for each in subsets], abs=1e-9)
    expected = [plain.score(evaluator, data, each) for each in subsets[::13]]
    assert found[::13] == pytest.approx(expected, abs=1e-6)
