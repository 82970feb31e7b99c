"""Boruta and stability selection, on tables whose truth is known."""

import numpy as np
import pytest

import statesearch as ss
from statesearch_strategies.boruta import Boruta
from statesearch_strategies.stability import Stability

BOTH = pytest.mark.parametrize(
    "strategy", [Boruta(), Stability(size=3, halves=20, threshold=0.8)], ids=["boruta", "stability"]
)


def table(effects, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 20))
    return ss.load(X, target=X[:, : len(effects)] @ effects + rng.normal(size=200))


@BOTH
def test_it_finds_the_true_features_and_reports_their_votes(strategy):
    result = ss.select(table([2, -2, 1.5]), strategy, "ridge")
    votes = result.extras["votes"]
    assert result.features[:3] == ["x0", "x1", "x2"]
    assert result.size <= 4  # A noise column may happen to follow the target in these very rows.
    assert set(sorted(votes, key=votes.get)[-result.size :]) == set(result.features)


@BOTH
def test_on_noise_it_gives_the_empty_answer_where_that_is_allowed(strategy):
    tables = [table([0], seed) for seed in range(5)]
    empty = [it for it in tables if not ss.select(it, strategy, "ridge", min_size=0).features]
    assert len(empty) >= 3
    assert ss.select(empty[0], strategy, "ridge").size == 1


@BOTH
def test_votes_keep_their_names_under_constraints(strategy):
    keywords = {"excluded": ["x0"], "required": ["x5"], "feature_groups": {"g": ["x2", "x9"]}}
    result = ss.select(table([1, 3, 3]), strategy, "ridge", max_size=3, **keywords)
    votes = result.extras["votes"]
    assert result.features == ["x1", "x2", "x5", "x9"]
    assert set(sorted(votes, key=votes.get)[-2:]) == {"x1", "g"}
    assert not {"x0", "x5", "x9"} & votes.keys()


def test_boruta_keeps_a_redundant_copy_and_features_that_matter_only_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10))
    X[:, 2] = X[:, 0] + rng.normal(0, 0.3, 400)
    result = ss.select((X, (X[:, 0] * X[:, 1] > 0).astype(int)), Boruta())
    assert result.extras["confirmed"] == result.features == ["x0", "x1", "x2"]
    assert result.n_helper_evaluations == result.extras["rounds"]


def test_boruta_decides_as_soon_as_the_binomial_test_allows():
    # Four hits have the chance 1/16, and five 1/32, which is below 0.1 / 2.
    assert ss.select(table([9, 9]).take_features([0, 1]), Boruta(alpha=0.1)).extras["rounds"] == 5


def test_boruta_takes_categories_and_gaps():
    rng = np.random.default_rng(0)
    y, gappy = rng.integers(3, size=150), np.where(rng.random(150) < 0.2, np.nan, rng.random(150))
    columns = {
        "gappy": gappy,
        "colour": np.array(list("rgb"))[y],
        "other": rng.choice(list("abc"), 150),
    }
    assert ss.select(ss.load(columns | {"class": y}), Boruta()).features == ["colour"]


def test_boruta_says_that_it_needs_importances():
    with pytest.raises(ss.OptionError, match="cfs gives none"):
        ss.select("iris", Boruta(learner="cfs"))


def test_stability_keeps_a_group_of_rows_within_one_half():
    halves = []

    class Records:
        def run(self, search):
            halves.append(search.data.row_groups)
            search.evaluate([0])

    rng = np.random.default_rng(0)
    data = ss.load(rng.random((60, 4)), target=rng.random(60), row_groups=np.arange(60) // 3)
    ss.select(data, Stability(strategy=Records(), halves=4, size=1), "ridge")
    assert [len(each) for each in halves] == [30] * 4
    assert {count for each in halves for count in np.bincount(each)} == {0, 3}


def test_a_stopped_stability_selection_has_an_answer_and_its_votes_so_far():
    result = ss.select(table([2, -2, 1.5]), Stability(size=3), "ridge", max_evaluations=300)
    assert (result.stopped, result.features) == ("max_evaluations", ["x0", "x1", "x2"])
    assert sum(result.extras["votes"].values()) == 3 * result.extras["halves"] < 3 * 50
    assert result.extras["false_at_most"] == pytest.approx(9 / (0.2 * 20))


def test_a_benchmark_counts_false_discoveries_on_noise():
    methods = {
        "none": {
            "strategy": Stability(threshold=0.9, halves=20),
            "evaluator": "ridge",
            "min_size": 0,
        },
        "one": {"strategy": "sfs", "evaluator": "ridge", "size": 1},
    }
    truth = {"noise": []}
    found = ss.benchmark({"noise": table([0])}, methods, folds=2, truth=truth)
    assert found.means("size").tolist() == [[0, 1]]
    assert found.means("precision").tolist() == [[1, 0]]
    assert np.isfinite(found.means()).all()
