"""Sound plugins, written plainly, pass; and the kit's ways of being called."""

import collections
import math
import sys

import attrs
import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import statesearch as ss
from statesearch import testing
from tests.testing.faulty import BindsTo, ByCorrelation, Fits, Greedy, Sum


class Tabu:
    def run(self, search):
        state, recent = search.evaluate(search.start), collections.deque(maxlen=5)
        for _ in range(30):
            children = search.expand(state, ss.Add(), ss.Remove(), where=lambda s: s not in recent)
            if not children:
                break
            recent.append((state := children[0]).subset)


class CoinFlips:
    def run(self, search):
        for _ in range(40):
            search.evaluate(np.flatnonzero(search.rng.random(search.n_features) < 0.5))


class EndlessSampler:
    """The engine ends it, as `finished`, once nothing is left."""

    def run(self, search):
        while True:
            size = search.rng.integers(search.min_size, search.max_size + 1)
            search.evaluate(search.rng.permutation(search.n_features)[:size])


class Roulette:
    """Rightly sees where zero is."""

    def run(self, search):
        singles = search.evaluate_many([i] for i in range(search.n_features))
        scores = np.array([state.score for state in singles])
        weights = scores - min(scores.min(), 0) + 1
        for _ in range(3):
            search.evaluate(search.rng.choice(search.n_features, 2, p=weights / weights.sum()))


class OfOneSize:
    def run(self, search):
        if search.min_size != search.max_size:
            raise ss.OptionError("give a size")
        search.evaluate(range(search.max_size))


class CatchesErrors(Greedy):
    def run(self, search):
        try:
            return super().run(search)
        except Exception:
            return None


class Streaming:
    """It never looks back, so it always keeps the first feature."""

    def run(self, search):
        state = search.evaluate([])
        for feature in search.full:
            state = max(state, search.evaluate(state.subset | {feature}))


class Counting:
    """The kit's budget stops it before it comes to the last of many features."""

    def run(self, search):
        for mask in range(1, 2**search.n_features):
            search.evaluate(i for i in search.full if mask >> i & 1)


class Informed:
    """It takes for granted all that `select` offers with a learner."""

    def run(self, search):
        helper = search.helper("rss")  # It scores numeric targets only.
        singles = [ss.Subset([i]) for i in search.full]
        spreads = [search.data.X[:, search.columns(single)].std() for single in singles]
        state = search.evaluate({int(np.argmax(spreads)), int(np.argmax(helper.many(singles)))})
        search.fold_scores([state], search.n_folds - 1)
        details = search.details(state)
        assert len(details.losses) == search.data.n_rows
        assert len(details.importances) == state.size
        search.expand(state, ss.Add(), ss.Remove(), race=True)


class ShortlistsByAFunction:
    def run(self, search):
        state = search.evaluate(search.start)
        while children := search.expand(state, ss.Add(), shortlist=len, keep=2):
            state = children[0]


class ByThreshold:
    """It scores nothing but the features that the table shows to be relevant."""

    def run(self, search):
        X, y = search.data.X, search.data.y
        own = [list({*search.columns([i])} - {*search.columns([])}) for i in search.full]
        strengths = np.array([abs(np.corrcoef(X[:, at].sum(axis=1), y)[0, 1]) for at in own])
        return search.evaluate(np.flatnonzero(strengths > 0.3))


class BySubsearches:
    """It keeps what the real target gives, unless a shuffled one gives as much."""

    def run(self, search):
        shuffled = search.data.with_target(search.rng.permutation(search.data.y))
        null = search.subsearch("forward", data=shuffled)
        real = search.subsearch("forward", data=search.data.take_rows(np.arange(60)))
        search.report(null=len(null.subset), n_scored=len(search.history))
        return search.subsearch("sbs", start=real.subset) if real.score > null.score else null


@pytest.mark.parametrize("strategy", [ByCorrelation, ByThreshold, BySubsearches])
def test_a_strategy_that_follows_the_table_passes(strategy):
    outcomes = testing.check_strategy(strategy(), examples=3)
    passed = {each.name for each in outcomes if each.status == "passed"}
    assert {
        "resumes",
        "every-feature",
        "prefers-higher",
        "ignores-excluded",
        "keeps-nothing",
    } <= passed


@pytest.mark.parametrize("strategy", [Tabu, CoinFlips, Roulette, OfOneSize, CatchesErrors])
def test_a_plain_strategy_passes(strategy):
    outcomes = testing.check_strategy(strategy(), examples=3)
    assert {"runs", "ends", "ties", "tight-bounds"} <= {o.name for o in outcomes if o.n_cases}


def test_a_strategy_that_needs_data_details_and_folds_is_checked_with_them():
    names = ["runs", "resumes", "constraints", "scores-alone"]
    outcomes = testing.check_strategy(Informed(), only=names, examples=3)
    assert [each.status for each in outcomes] == ["passed", "passed", "passed", "skipped"]


@pytest.mark.parametrize(
    ("strategy", "name"),
    [(Streaming, "every-feature"), (Counting, "every-feature"), (ShortlistsByAFunction, "runs")],
)
def test_an_unusual_strategy_passes_the_check_that_is_nearest_to_failing_it(strategy, name):
    assert testing.check_strategy(strategy, only=name, examples=1)[0].status == "passed"


def test_a_check_that_does_not_apply_is_a_skip_in_pytest_only(monkeypatch):
    (check,) = testing.evaluator_checks(BindsTo(), only="details", examples=1)
    with pytest.raises(pytest.skip.Exception, match="Its scorer has no details"):
        check()
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    check()


def test_an_endless_sampler_passes():
    case, names = testing.Case(testing.Landscape([1, 2, 3])), ["ends", "runs", "repeats"]
    assert all(o.n_cases for o in testing.check_strategy(EndlessSampler(), only=names, case=case))


def test_stopping_short_of_min_size_is_a_fault_only_if_claimed():
    case = testing.Case(testing.Landscape([7, 6, 5, 4, 3, 2, 1]), min_size=3)
    assert testing.check_strategy(Greedy, only="tight-bounds", case=case)[0].status == "passed"
    with pytest.raises(AssertionError, match="no subset within bounds"):
        testing.check_strategy(Greedy, claims="reaches-bounds", case=case)


def test_refusing_everything_is_no_way_to_pass():
    class Refuses:
        def run(self, search):
            raise ss.OptionError("not today")

        def bind(self, data):
            raise ss.DataError("not today")

    for check in testing.check_strategy, testing.check_evaluator:
        with pytest.raises(AssertionError, match=r"It took no case.*not today"):
            check(Refuses(), examples=1)


@pytest.mark.parametrize(
    "check",
    testing.strategy_checks(
        Greedy(), claims=["local-optimum:add"], only=["ends", "local-optimum"], examples=30
    ),
)
def test_checks_are_pytest_parameters_under_their_names(check, request):
    assert request.node.name.endswith(f"[{check.name}]")
    check()


@attrs.frozen
class Correlation:
    """Gives NaN on constant columns and missing values, which the engine reports clearly."""

    def bind(self, data):
        strengths = [abs(np.corrcoef(column, data.y)[0, 1]) for column in data.X.T]
        return lambda subset: sum(strengths[i] for i in subset) / math.sqrt(len(subset))


class ForClassesOnly:
    def bind(self, data):
        commonest = np.bincount(data.y).argmax()
        return lambda subset: data.X[data.y == commonest][:, list(subset)].mean()


class RoundsWithinItsTolerance(BindsTo):
    class scorer(Sum):
        traits = ss.Traits(tolerance=1e-9)

        def score_removed(self, base, features):
            return (self(base) - self.terms[features]) * (1 + 1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("evaluator", "name"),
    [
        (Correlation(), "gives-scores"),
        (ForClassesOnly(), "gives-scores"),
        (RoundsWithinItsTolerance(), "children-agree"),
        (Fits(), "fit"),
    ],
)
def test_a_plain_evaluator_passes(evaluator, name):
    outcomes = testing.check_evaluator(evaluator, examples=2)
    assert name in {each.name for each in outcomes if each.status == "passed"}


def test_an_estimator_and_a_table_of_ones_own_may_be_given():
    (outcome,) = testing.check_evaluator(GaussianNB(), only="gives-scores", case=ss.load("iris"))
    assert (outcome.status, outcome.n_cases) == ("passed", 1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"claims": "optimum"}, 'did you mean "optimal"'),
        ({"only": "tie"}, 'did you mean "ties"'),
        ({"examples": 0}, "at least 1"),
        ({"timeout": 0}, "above 0"),
    ],
)
def test_a_wrong_keyword_is_no_failure_of_the_plugin(keywords, message):
    with pytest.raises(ss.OptionError, match=message):
        testing.check_strategy("sfs", **keywords)


def test_without_hypothesis_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    monkeypatch.delitem(sys.modules, "statesearch.testing")
    with pytest.raises(ss.PluginError, match='"testing" extra'):
        __import__("statesearch.testing")
