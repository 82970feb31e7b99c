"""Predicting held-out rows."""

from unittest import mock

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statesearch as ss
from statesearch.errors import DataError
from statesearch.evaluators.knn import Knn, scorer
from tests.evaluators.knn.tables import dataset, flipped, problems


def held_out(knn, train, test, subset):
    """Each test row's credit, or its prediction."""
    model = knn.fit(train, subset)
    return (model.credit(test) if train.classes else model.predict(test)).tolist()


def halves(data):
    return data.take_rows(np.arange(0, data.n_rows, 2)), data.take_rows(
        np.arange(1, data.n_rows, 2)
    )


@pytest.mark.parametrize("ties", ["vote", "first"])
@pytest.mark.parametrize(
    ("name", "model"), [("breast-cancer", KNeighborsClassifier), ("diabetes", KNeighborsRegressor)]
)
def test_it_predicts_as_a_pipeline_that_is_scaled_on_the_training_rows(name, model, ties):
    (train, test), columns = halves(ss.load(name)), [0, 2, 3, 8]
    test = attrs.evolve(test, X=test.X * (1 + 0.3 * (np.arange(test.n_features) == 3)))
    fitted = make_pipeline(StandardScaler(), model(5)).fit(train.X[:, columns], train.y)
    predicted = fitted.predict(test.X[:, columns])
    outcomes = held_out(Knn(k=5, ties=ties), train, test, ss.Subset(columns))
    assert outcomes == pytest.approx(1.0 * (predicted == test.y) if train.classes else predicted)


@settings(max_examples=200)
@given(problems(), st.sampled_from(["vote", "vote", "first"]))
def test_the_kernels_and_the_products_predict_as_the_twin(problem, ties):
    data, knn, rng = problem
    train, test = halves(data)
    subset = ss.Subset(range(rng.choice([1, 2, data.n_features])))
    model = attrs.evolve(knn, k=min(knn.k, train.n_rows), ties=ties).fit(train, subset)

    def said():
        if not data.classes:
            return model.predict(test).tolist()
        return [ask(test).tolist() for ask in (model.predict, model.predict_proba, model.credit)]

    try:
        with (
            mock.patch.object(scorer, "use_kernels", return_value=False),
            mock.patch.object(scorer, "Products", scorer.Twin),
        ):
            expected = said()
    except DataError:  # A test row can be too far from training rows that barely differ.
        return
    with flipped(rng):
        assert said() == expected
    with mock.patch.object(scorer, "use_kernels", return_value=False):
        assert said() == expected


def test_probabilities_are_the_shares_of_the_votes_whatever_the_new_rows_are_labelled():
    (train, test), columns = halves(ss.load("wine")), [0, 6, 9]
    fitted = make_pipeline(StandardScaler(), KNeighborsClassifier(7))
    expected = fitted.fit(train.X[:, columns], train.y).predict_proba(test.X[:, columns])
    model = Knn(k=7).fit(train, ss.Subset(columns))
    others_missing = np.where(np.isin(range(13), columns), test.X, np.nan)
    unlabelled = attrs.evolve(test, X=others_missing, y=np.zeros_like(test.y))
    assert model.predict_proba(unlabelled) == pytest.approx(expected)
    assert model.predict(unlabelled).tolist() == expected.argmax(axis=1).tolist()


def test_weighted_rows_are_refused():
    data = attrs.evolve(ss.load("iris"), weights=np.arange(1.0, 151))
    with pytest.raises(ss.OptionError, match="cannot weight rows"):
        Knn().fit(data, ss.Subset([0]))


def test_the_test_rows_may_hold_new_categories_and_classes_and_lack_others():
    data = dataset([0, 0, 1, 1, 0, 2, 2], [0, 0, 1, 1, 0, 0, 2], categorical=[0])
    train, test = data.take_rows(np.arange(4)), data.take_rows(np.arange(4, 7))
    outcomes = held_out(Knn(metric="balanced_accuracy"), train, test, ss.Subset([0]))
    assert outcomes == [1, 0.5, 0]


def test_a_column_that_is_constant_in_training_adds_nothing():
    train, test = dataset([[5, 0], [5, 1]], [0, 1]), dataset([[1e9, 0.1], [-3, 0.9]], [0, 1])
    assert held_out(Knn(), train, test, ss.Subset([0, 1])) == [1, 1]


def test_the_empty_subset_predicts_the_commonest_class_or_the_mean():
    train, test = dataset(range(5), [0, 0, 1, 1, 2]), dataset(range(3), [0, 1, 2])
    assert held_out(Knn(), train, test, ss.Subset()) == [0.5, 0.5, 0]
    outcomes = held_out(
        Knn(), dataset([0, 1], [1.0, 3.0]), dataset([0, 1], [0.0, 2.0]), ss.Subset()
    )
    assert outcomes == [2, 2]


def test_too_few_training_rows_are_refused():
    with pytest.raises(DataError, match="only 2 training rows"):
        held_out(Knn(k=3), dataset([0, 1], [0, 1]), dataset([0, 1], [0, 1]), ss.Subset([0]))
