"""The scores are the definition's: by hand, by scikit-learn, and by a published table."""

import json
from fractions import Fraction
from pathlib import Path

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

import statesearch as ss
from statesearch.errors import DataError, OptionError
from statesearch.evaluators.knn import Knn
from tests.evaluators.knn.tables import dataset, made_up, problems

NAN = np.nan
SCALERS = {"standard": StandardScaler, "range": MinMaxScaler, "none": FunctionTransformer}
METRICS = {"accuracy": accuracy_score, "balanced_accuracy": balanced_accuracy_score, "r2": r2_score}


def score(data, **options):
    return Knn(**options).bind(data)(range(data.n_features))


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize(
    ("metric", "k", "group_size"),
    [
        ("accuracy", 1, 1),
        ("accuracy", 5, 4),
        ("balanced_accuracy", 3, 1),
        ("r2", 4, 1),
        ("r2", 1, 4),
    ],
)
def test_without_ties_it_is_scikit_learns_leave_one_out(scale, metric, k, group_size):
    target = "numbers" if metric == "r2" else "two classes"
    data = made_up(k, 48, ["normal", "two far clusters", "normal"], target, group_size)
    X = SCALERS[scale]().fit_transform(data.X)
    model = (KNeighborsRegressor if metric == "r2" else KNeighborsClassifier)(
        k, algorithm="kd_tree"
    )
    folds = LeaveOneOut() if group_size == 1 else LeaveOneGroupOut()
    predicted = cross_val_predict(model, X, data.y, groups=data.row_groups, cv=folds)
    expected = pytest.approx(METRICS[metric](data.y, predicted), abs=1e-12)
    assert score(data, k=k, scale=scale, metric=metric) == expected
    assert score(data, k=k, scale=scale, metric=metric, ties="first") == expected


@pytest.mark.parametrize("target", ["two classes", "three classes", "lopsided"])
@pytest.mark.parametrize("ties", ["vote", "first"])
@pytest.mark.parametrize("balanced", [False, True])
def test_the_brier_score_is_that_of_the_voters_shares(target, ties, balanced):
    data = made_up(0, 90, ["normal"] * 3, target)
    X = StandardScaler().fit_transform(data.X)
    shares = KNeighborsClassifier(7).fit(X, data.y).predict_proba(None)
    weights = 1 / np.bincount(data.y)[data.y] if balanced else None
    truth = np.eye(len(data.classes))[data.y]
    expected = r2_score(truth, shares, sample_weight=weights, multioutput="variance_weighted")
    metric = "balanced_d2_brier_score" if balanced else "d2_brier_score"
    assert score(data, k=7, ties=ties, metric=metric) == pytest.approx(expected, abs=1e-12)


def test_details_give_each_rows_loss_and_the_standard_error():
    details = Knn().bind(dataset([0.1, 0.2, 0.3], [0, 0, 1])).details(ss.Subset([0]))
    assert details.losses.tolist() == [0, 0.5, 1]
    assert details.error == pytest.approx(0.5 / 3**0.5)
    numbers = Knn().bind(dataset([0, 1, 3], [10.0, 12, 17]))
    assert numbers.details(ss.Subset([0])).losses.tolist() == [4, 4, 25]
    brier = Knn(k=2, metric="d2_brier_score").bind(dataset([0, 1, 3], [0, 0, 1]))
    assert brier.details(ss.Subset([0])).losses.tolist() == [0.25, 0.25, 1]


def test_all_tied_rows_vote_and_a_shared_lead_counts_its_share():
    # The middle row's voters are of its own class and of another; the last row's is of another.
    assert score(dataset([0.1, 0.2, 0.3], [0, 0, 1])) == (1 + 1 / 2 + 0) / 3
    assert score(dataset([0] * 4, [0, 0, 1, 2])) == float(Fraction(2, 3) / 4)


def test_with_the_textbook_rule_the_earliest_row_wins_and_the_nearest_breaks_a_tied_vote():
    options = {"ties": "first", "scale": "none"}
    assert score(dataset([1, 2, 3], [0, 0, 1]), **options) == 2 / 3
    assert score(dataset([3, 2, 1], [1, 0, 0]), **options) == 1 / 3
    assert score(dataset([0, 1, 3], [1, 1, 0]), k=2, **options) == 2 / 3


@pytest.mark.parametrize(("gap", "prediction"), [(1.41, 3), (2**0.5, 2), (1.42, 1)])
def test_different_categories_are_two_apart_and_missing_is_one_of_them(gap, prediction):
    train = dataset([[0, 0], [NAN, gap]], [1.0, 3.0], categorical=[0])
    test = dataset([[NAN, 0]], [0.0], categorical=[0])
    assert Knn(scale="none").fit(train, ss.Subset([0, 1])).predict(test) == [prediction]


@pytest.mark.parametrize(("value", "prediction"), [(3.9, 2), (4, 3), (4.1, 4)])
def test_a_missing_number_is_the_average_term_away(value, prediction):
    train = dataset([0, 2, NAN], [1.0, 2.0, 4.0])  # The variance is 2, so that term is 2^2.
    for scale in SCALERS:
        model = Knn(scale=scale).fit(train, ss.Subset([0]))
        assert model.predict(dataset([value], [0.0])) == [prediction]


def test_constant_columns_change_nothing():
    data = made_up(0, 50, ["decimals", "constant", "constant with holes", "empty"])
    assert score(data) == Knn().bind(data)([0])


@settings(max_examples=100)
@given(problems())
def test_the_order_of_rows_and_the_names_of_classes_change_no_bit(problem):
    data, knn, rng = problem
    shuffled = data.take_rows(rng.permutation(data.n_rows))
    if data.classes:
        shuffled = attrs.evolve(shuffled, y=rng.permutation(len(data.classes))[shuffled.y])
    for subset in [0], [0, 1], range(data.n_features):
        assert knn.bind(shuffled)(subset) == knn.bind(data)(subset)


@settings(max_examples=100)
@given(problems())
def test_the_order_of_columns_changes_nothing(problem):
    data, knn, rng = problem
    shuffled, every = data.take_features(rng.permutation(data.n_features)), range(data.n_features)
    assert knn.bind(shuffled)(every) == knn.bind(data)(every)


@pytest.mark.parametrize("scale", ["standard", "range"])
@pytest.mark.parametrize("unit", [2.54, 1e-200, 1e200])
def test_units_change_nothing_once_scaled(scale, unit):
    data = ss.load("iris")
    converted = attrs.evolve(data, X=data.X * [unit, 1, 1, unit])
    for subset in [3], [0, 1], [0, 2, 3]:
        assert Knn(scale=scale).bind(converted)(subset) == Knn(scale=scale).bind(data)(subset)


def test_errors_that_are_equal_in_exact_arithmetic_give_equal_floats():
    rng, ties = np.random.default_rng(0), 0
    X, tenths = rng.normal(size=(8, 300)), rng.integers(4, size=8)
    scores = Knn(k=3).bind(dataset(X, tenths / 10)).score_added(ss.Subset(), np.arange(300))
    by_error = {}
    for column, found in zip(X.T, scores, strict=True):
        voters = np.argsort(abs(column[:, None] - column))[:, 1:4]
        error = int(((3 * tenths - tenths[voters].sum(axis=1)) ** 2).sum())
        ties += error in by_error
        assert by_error.setdefault(error, found) == found
    assert ties > 100


def test_the_metric_is_the_datas_unless_it_is_chosen():
    data = dataset(range(10), [0] * 9 + [1])
    assert Knn().bind(data).traits.metric == "balanced_accuracy"
    assert score(data) == float(Fraction(17, 18) / 2)
    assert score(data, metric="accuracy") == 0.85


def test_it_reproduces_the_textbooks_counts():
    iris, wine = ss.load("iris"), ss.load("wine")
    z_scores = (wine.X - wine.X.mean(axis=0)) / wine.X.std(axis=0, ddof=1)
    tables = {
        "iris-mm": ss.load(np.round(iris.X * 10), target=iris.y),
        "wine": wine,
        "wine-standardized": ss.load(z_scores, target=wine.y),
    }
    runs = json.loads(Path(__file__).with_name("textbook.json").read_text())["runs"]
    assert sum(len(run["correct"]) for run in runs) == 151
    for run in runs:
        scorer = ss.scorer(tables[run["data"]], "knn:ties=first,scale=none")
        found = {key: scorer(list(map(int, key.split()))) for key in run["correct"]}
        assert found == {key: count / run["rows"] for key, count in run["correct"].items()}


@pytest.mark.parametrize(
    ("subset", "correct"), [([0], 106), ([6], 126), ([6, 9], 166), ([0, 6, 9], 167), ([6, 12], 127)]
)
def test_it_reproduces_jangs_counts_on_wine(subset, correct):
    # Roger Jang, Data Clustering and Pattern Recognition, section 10-2.
    assert Knn(ties="first", scale="none").bind(ss.load("wine"))(subset) == correct / 178


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (dataset([1, 2, 3], [0, 1, 1]), {"k": 3}, DataError, "lower k to 2 or less"),
        (dataset([1, 2, 3], [0, 1, 1], groups=[0, 0, 1]), {"k": 2}, DataError, "a group of 2"),
        (dataset([1, 2, 3], [1, 1, 1]), {}, DataError, "one class only"),
        (dataset([1, 2, 3], [0.5] * 3), {}, DataError, "one value only"),
        (dataset([1, 2, 1e200], [0, 1, 1]), {"scale": "none"}, DataError, "too far apart"),
        (dataset([1, 2, 3], [0, 1, 1]), {"metric": "r2"}, OptionError, "holds classes"),
        (dataset([1, 2, 3], [0.0, 1, 2]), {"metric": "accuracy"}, OptionError, "is numeric"),
        (dataset([1, 2, 3], [0.0, 1, 2]), {"metric": "d2_brier_score"}, OptionError, "is numeric"),
    ],
)
def test_unsuitable_data_is_refused_with_its_cause(data, options, error, message):
    with pytest.raises(error, match=message):
        Knn(**options).bind(data)


def test_a_position_beyond_the_table_is_refused():
    scorer = Knn().bind(ss.load("iris"))
    with pytest.raises(OptionError, match="no position 4 among 4"):
        scorer([0, 4])
    with pytest.raises(OptionError, match="no position -1"):
        scorer.score_added(ss.Subset([0]), np.array([1, 2, -1]))
