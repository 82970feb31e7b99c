import json

import attrs
import numpy as np
import pytest
from sklearn import metrics
from sklearn.naive_bayes import GaussianNB

import statesearch as ss
from statesearch.report import write_report
from tests.analysis.tables import noise, signal, table


def own_accuracy(estimator, X, y):
    return np.mean(estimator.predict(X) == y)


@attrs.frozen
class Threshold:
    """A quick learner, and its model: the second class where the chosen column is over 0."""

    metric: str
    column: int | None = None

    def bind(self, data):
        return lambda subset: attrs.evolve(self, column=min(subset)).score(data)

    def fit(self, data, subset):
        return attrs.evolve(self, column=min(subset, default=None))

    def predict(self, data):
        return np.zeros(data.n_rows) if self.column is None else data.X[:, self.column] > 0

    def decision_function(self, data):
        return np.zeros(data.n_rows) if self.column is None else data.X[:, self.column]

    def score(self, data):
        said = self.predict(data)
        return 2 * (said * data.y).sum() / (said.sum() + data.y.sum())  # F1


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "f1"])
@pytest.mark.parametrize("with_test", [False, True])
def test_noise_is_seldom_endorsed_and_signal_is(metric, with_test):
    def is_endorsed(data, test):
        tested = {"test": test, "folds": 0} if with_test else {"folds": 3}
        found = ss.assess(data, "sfs", Threshold(metric), max_size=1, **tested)
        assert found.error > 0
        return found.finding != "no_better_than_baseline"

    assert sum(is_endorsed(noise(60, 3, seed), noise(40, 3, 99 + seed)) for seed in range(20)) <= 2
    assert is_endorsed(signal(150, 3), signal(150, 3, seed=1))


def test_the_error_of_a_callable_scoring_on_a_test_table_is_near_the_exact_one():
    test = signal(200, seed=1)
    found, exact = (
        ss.assess(
            signal(),
            "sfs",
            ss.Wrapper(GaussianNB(), cv=2, scoring=scoring),
            size=1,
            test=test,
            folds=0,
        )
        for scoring in (own_accuracy, "accuracy")
    )
    assert found.score == pytest.approx(exact.score)
    assert found.error == pytest.approx(exact.error, rel=0.25)
    assert found.finding == exact.finding


def test_an_area_from_one_positive_row_proves_nothing():
    test = table(np.arange(40)[:, None] * np.ones(6), (np.arange(40) == 39).astype(int))
    found = ss.assess(signal(), "sfs", Threshold("roc_auc"), size=1, test=test, folds=0)
    assert found.score == metrics.roc_auc_score(test.y, test.X[:, 0]) == 1
    assert found.finding == "no_better_than_baseline"


def with_column(data, column):
    return table(np.column_stack([data.X, column]), data.y)


def leaks():
    data, rng = noise(150, 3), np.random.default_rng(1)
    amount = np.exp(2 * rng.normal(size=150))
    return {
        "a code": with_column(data, data.y),
        "a code with slips": with_column(data, data.y ^ (np.arange(150) % 40 == 0)),
        "a gap": with_column(data, np.where(data.y, np.nan, rng.normal(size=150))),
        "an order": with_column(data, np.argsort(np.argsort(data.y + rng.random(150)))),
        "a function": with_column(table(data.X, amount), np.log(amount)),
    }


@pytest.mark.parametrize("kind", leaks())
def test_a_column_that_fixes_the_target_is_named_with_the_score_without_it(kind):
    found = ss.assess(leaks()[kind], "sfs", max_size=2)
    without = ss.assess(leaks()[kind], "sfs", max_size=2, excluded=[3])
    (doubt,) = found.doubts
    assert (doubt.kind, found.suspects) == ("leak", ["x3"])
    assert '"x3"' in doubt
    assert f"{without.score:z.3f}" in doubt
    assert not without.doubts


def test_a_doubt_appears_wherever_the_assessment_does(tmp_path):
    found = ss.assess(leaks()["a code"], "sfs", max_size=1)
    write_report(found, tmp_path / "page.html")
    for text in (
        found.verdict,
        repr(found),
        found._repr_html_(),
        (tmp_path / "page.html").read_text(),
    ):
        assert "Possible leak" in text
    assert json.loads(json.dumps(found.summary()))["doubts"] == found.doubts


def test_a_second_giveaway_is_named_with_the_first():
    data = leaks()["a code"]
    found = ss.assess(with_column(data, -data.X[:, 3]), "sfs", max_size=1)
    assert found.suspects == ["x3", "x4"]
    assert f"{ss.assess(noise(150, 3), 'sfs', max_size=1).score:.3f}" in found.doubts[0]


def test_a_required_giveaway_is_named_too():
    found = ss.assess(leaks()["a code"], "sfs", max_size=2, required=["x3"])
    assert f"{ss.assess(noise(150, 3), 'sfs', size=3).score:.3f}" in found.doubts[0]


@pytest.mark.parametrize("name", ["iris", "wine", "monk-1"])
@pytest.mark.parametrize("seed", range(2))
def test_an_honest_easy_table_raises_no_doubt(name, seed):
    assert not ss.assess(name, "sfs", max_size=3, seed=seed).doubts


@pytest.mark.parametrize("n_features", [2, 10])
def test_classes_that_lie_far_apart_raise_no_doubt(n_features):
    data = noise(100, n_features)
    gaps = np.linspace(12, 2 if n_features > 2 else 10, n_features)
    assert not ss.assess(table(data.X + np.outer(data.y, gaps), data.y), "sfs", max_size=2).doubts


def test_an_answer_of_all_features_is_not_said_to_lose_to_them():
    found = ss.assess(signal(60, 3, seed=15), "sfs")
    assert found.result.size == 3
    assert found.all_features > found.score
    assert found.finding == "as_good"
    assert "kept every feature" in found.verdict


def test_two_giveaways_among_a_few_honest_features_are_named():
    data = signal(150, 5)
    found = ss.assess(with_column(with_column(data, data.y * 1.0), 5.0 - data.y), "sfs")
    assert found.suspects == ["x5", "x6"]


def test_labels_that_nearly_fix_a_number_are_named_though_other_columns_do_as_well():
    rng, mouse = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    *traits, y = rng.normal(size=(9, 40))[:, mouse]
    noisy = {f"x{at}": x + rng.normal(size=240) / 2.5 for at, x in enumerate(traits)}
    columns = {"mouse": [f"M{at}" for at in mouse], **noisy, "y": y + rng.normal(size=240) / 10}
    assert ss.assess(columns, "sfs", "ridge", judge="knn:k=3").suspects == ["mouse"]


def test_a_code_of_many_classes_is_named_though_the_other_columns_predict_them_too():
    y = np.arange(100) % 10
    X = 3 * np.eye(10)[y] + np.random.default_rng(0).normal(size=(100, 10))
    assert ss.assess(with_column(table(X, y), y * 7 % 10), "sfs", "knn").suspects == ["x10"]
