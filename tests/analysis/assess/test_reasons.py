import attrs
import numpy as np
import pytest

import statesearch as ss
from tests.analysis.tables import signal, table


@attrs.frozen
class CountingKnn:
    calls: list = attrs.field(factory=list, repr=False)

    def bind(self, data):
        scorer = ss.scorer(data)
        return lambda subset: self.calls.append(subset) or scorer(subset)


def with_twin(n_features):
    """The last feature is nearly minus x0."""
    data = signal(150, n_features)
    return table(np.column_stack([data.X, 0.02 * data.X[:, 2] - data.X[:, 0]]), data.y)


def test_losses_are_differences_of_plain_scores_without_the_penalty():
    found = ss.assess("wine", evaluator="knn", penalty=0.002, required=["ash"], folds=2)
    score, chosen = ss.scorer("wine"), set(found.result.features)
    assert {reason.feature for reason in found.reasons} == chosen
    losses = [reason.loss for reason in found.reasons]
    assert losses == sorted(losses, reverse=True)
    for reason in found.reasons:
        rest = chosen - {reason.feature}
        assert reason.loss == score(chosen) - score(rest)
        for name, loss in reason.stand_ins.items():
            assert loss == score(chosen) - score(rest | {name}) <= reason.loss / 2


@pytest.mark.parametrize("n_features", [4, 300])
def test_a_near_copy_stands_in_and_noise_does_not(n_features):
    keywords = {"start": [0, 1], "max_evaluations": 1, "folds": 2}
    reasons = {r.feature: r for r in ss.assess(with_twin(n_features), **keywords).reasons}
    assert list(reasons["x0"].stand_ins) == [f"x{n_features}"]
    assert not reasons["x1"].stand_ins


def test_an_excluded_feature_is_no_stand_in():
    found = ss.assess(with_twin(4), size=2, excluded=[4], folds=2)
    assert [reason.stand_ins for reason in found.reasons] == [{}, {}]


def test_a_recoded_category_stands_in_for_the_only_feature():
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(200, 80))
    X[:, -1] = np.array([3, 0, 4, 1, 2])[X[:, 0]]
    features = tuple(ss.Feature(f"x{i}", "categorical", tuple("abcde")) for i in range(80))
    data = attrs.evolve(table(X, X[:, 0] % 2), features=features)
    (reason,) = ss.assess(data, max_evaluations=1, folds=2).reasons
    assert (reason.feature, reason.loss, reason.stand_ins) == ("x0", None, {"x79": 0})


def test_a_group_is_dropped_as_one():
    found = ss.assess(signal(), "sfs", feature_groups={"both": [0, 1]}, size=2, folds=2)
    score, chosen = ss.scorer(signal()), found.result.subset
    assert found.reasons[0].feature == "both"
    assert found.reasons[0].loss == score(chosen) - score(chosen - {0, 1})


@pytest.mark.parametrize(
    ("strategy", "keywords"),
    [("sfs", {"max_size": 6}), ("sbs", {"max_evaluations": 40}), ("sbs", {"min_size": 95})],
)
def test_the_reasons_cost_less_than_half_of_the_search(strategy, keywords):
    evaluator = CountingKnn()
    found = ss.assess(signal(40, 100), strategy, evaluator, folds=2, **keywords)
    evaluator.calls.clear()
    assert len(found.reasons) == len(found.result.features)
    assert len(evaluator.calls) < found.result.n_evaluations / 2


def test_a_neighbour_that_cannot_be_scored_spoils_nothing():
    class Picky:
        def bind(self, data):
            return lambda subset: np.nan if 3 in subset else len(subset)

    found = ss.assess(signal(), "sbs", Picky(), start=[0, 1], size=2, folds=2)
    assert [(reason.loss, reason.stand_ins) for reason in found.reasons] == [(1, {}), (1, {})]


def test_a_required_feature_has_no_stand_ins():
    found = ss.assess(with_twin(4), "sfs", required=[0], size=2, folds=2)
    (reason,) = (each for each in found.reasons if each.feature == "x0")
    assert reason.loss > 0
    assert not reason.stand_ins


@pytest.mark.parametrize("evaluator", ["knn", CountingKnn()])
def test_a_stand_in_that_is_not_correlated_is_found_where_every_swap_is_cheap(evaluator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 50))
    X[:, -1] = np.abs(X[:, 0])
    data = table(X, (X[:, -1] > 0.7).astype(int))
    (reason,) = ss.assess(data, "sfs", evaluator, size=1, folds=2).reasons
    assert {reason.feature, *reason.stand_ins} == {"x0", "x49"}
    assert reason.every_swap_tried


def test_a_partial_list_of_stand_ins_is_called_so():
    found = ss.assess(with_twin(300), "sfs", start=[0, 1], max_evaluations=1, folds=2)
    assert not any(reason["every_swap_tried"] for reason in found.summary()["reasons"])
