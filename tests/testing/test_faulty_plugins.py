import re
import textwrap
import time
from typing import ClassVar

import pytest

from statesearch import testing
from tests.testing import faulty

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# The plugin, the check that is named for its mistake, and words that its message must hold.
STRATEGIES = [
    (faulty.ReturnsASubset, "runs", "not a State"),
    (faulty.AssumesChildren, "runs", "expand gives no children"),
    (faulty.ScoresNothing, "runs", "scored no subset"),
    (faulty.NeverStops, "ends", "search.seen"),
    (faulty.CountsFromOne, "stays-in-space", "range(search.n_features)"),
    (faulty.IndexesFromTheEnd, "stays-in-space", "range(search.n_features)"),
    (faulty.UsesGlobalRandom, "repeats", "search.rng"),
    (faulty.KeepsItsTabuList, "keeps-nothing", "local variables"),
    (faulty.TidiesUpAtTheEnd, "resumes", "tidying up"),
    (faulty.SwallowsTheStop, "budget", "except Exception"),
    (faulty.RetriesForEver, "budget", "except Exception"),
    (faulty.CrossesOver, "one-feature", "search.rng.integers(1, search.n_features)"),
    (faulty.WalksPlateaus, "ties", "strictly higher"),
    (faulty.WalksPlateausFromARandomStart, "ties", "in circles"),
    (faulty.StartsTheBestAtZero, "negative-scores", "-math.inf"),
    (faulty.SpinsARouletteWheel, "negative-scores", "ranks or differences"),
    (faulty.IgnoresMaxSize, "tight-bounds", "test for an empty sequence"),
    (faulty.DividesBySize, "constraints", "min_size may be 0"),
    (faulty.RepairsAtRandom, "repeats", "global generator of `numpy.random`"),
    (faulty.BreaksTiesAtRandom, "repeats", "global generator of `random`"),
    (faulty.DividesByTheSum, "ties", "Do not divide by a sum"),
    (faulty.DividesByTheSum, "negative-scores", "ranks or differences"),
    (faulty.OverflowsItsSoftmax, "any-scale", "subtract the highest"),
    (faulty.SkipsTheLast, "every-feature", "never chose feature 8"),
    (faulty.SeesEightFeatures, "every-feature", "never chose feature 8"),
    (faulty.NeverRemovesTheFirst, "every-feature", "never left out feature 0"),
    (faulty.PacksAByte, "many-features", "np.uint8"),
    (faulty.ForgetsAFallback, "scores-alone", "may be None"),
    (faulty.TakesPositionsForColumns, "constraints", "search.columns"),
    (faulty.Minimizes, "prefers-higher", "upside down"),
    (faulty.MinimizesAndReturnsNothing, "prefers-higher", "children[0]"),
    (faulty.ShufflesTheTable, "leaves-data-alone", "search.rng.shuffle(search.data.X[:, 0])"),
    (faulty.ShufflesTheTarget, "leaves-data-alone", "change a copy"),
    (faulty.RanksPositionsAsColumns, "ignores-excluded", "search.columns"),
    (faulty.RemembersItsRanking, "keeps-nothing", "after a run on another table"),
    (faulty.SubtractsInfeasibleScores, "takes-feasible", "search.is_feasible"),
    (faulty.DeclaresGreedOptimal, "honest-optimum", "declare_optimal"),
    (faulty.ClaimsOptimal, "optimal", "drop the claim"),
    (faulty.ClaimsOptimalWhenMonotone, "optimal-when-monotone", "drop the claim"),
    (faulty.ClaimsALocalOptimum, "local-optimum", '"local-optimum:add"'),
    (faulty.ClaimsToReachBounds, "reaches-bounds", "keep adding"),
    (faulty.HasAThreshold, "order-only", "no arithmetic"),
]
EVALUATORS = [
    (faulty.ReturnsAScorePerFeature, "gives-scores", "to a float"),
    (faulty.CentresInPlace, "leaves-data-alone", "work on a copy"),
    (faulty.SplitsAnewEachTime, "repeats", "fix the folds"),
    (faulty.KeepsTheData, "keeps-nothing", "in what bind returns"),
    (faulty.SubtractsATerm, "children-agree", "through score_removed"),
    (faulty.SortsItsBatch, "batches-agree", "through score_many"),
    (faulty.PrunesTies, "pruning-agrees", "equals its floor"),
    (faulty.SumsAShareForEachThread, "threads-agree", "with_threads"),
    (faulty.HoldsALock, "travels", "hold no lock"),
    (faulty.CallsAMeanMonotone, "monotone", "monotone=True"),
    (faulty.SeedsEveryone, "repeats", "seeds the global generator"),
    (faulty.HasEightSlots, "gives-scores", "IndexError"),
    (faulty.HasEightSlotsAndTakesOnlyClasses, "gives-scores", "IndexError"),
    (faulty.AddsWrongly, "children-agree", "through score_added"),
    (faulty.StraysPastItsTolerance, "batches-agree", "through score_many"),
    (faulty.SortsItsImportances, "details", "the importances of [0, 1]"),
    (faulty.GivesScoresAsLosses, "details", "mean loss"),
    (faulty.IgnoresTheFold, "folds", "the same on all of its folds"),
    (faulty.IgnoresWeights, "weights", "change none of its scores"),
    (faulty.ChoosesBySize, "answer-rule", "leaders[1]"),
    (faulty.ReadsEveryColumn, "fit", "columns outside its subset"),
    (faulty.CentresTheTestRows, "fit", "other test rows come with it"),
    (faulty.CountsOnlySeenClasses, "fit", "still needs its column"),
]
OPERATORS = [
    (faulty.YieldsFeatures, "gives-subsets", "whole child"),
    (faulty.CyclesForEver, "ends", "each child once"),
    (faulty.ShiftsOffTheEnd, "stays-in-space", "range(n_features)"),
    (faulty.MutatesAtRandom, "repeats", "`sample`"),
    (faulty.DropsTheLast, "empty-and-full", "max(subset)"),
]


def failure(check, plugin, **keywords):
    with pytest.raises(AssertionError) as caught:
        check(plugin, **keywords)
    return str(caught.value)


def reproduce(message):
    exec(textwrap.dedent(message.rpartition("To reproduce:")[2]), {})


@pytest.mark.parametrize(
    ("check", "plugin", "name", "advice"),
    [
        pytest.param(check, *row, id=row[0].__name__)
        for check, rows in [
            (testing.check_strategy, STRATEGIES),
            (testing.check_evaluator, EVALUATORS),
            (testing.check_operator, OPERATORS),
        ]
        for row in rows
    ],
)
def test_each_mistake_is_caught_by_its_check_with_advice_and_code(check, plugin, name, advice):
    # With so few random cases, it is the fixed ones that catch it.
    message = failure(check, plugin(), only=name, examples=1)
    assert f"{plugin.__name__}" in message
    assert f'fails the check "{name}"' in message
    assert advice in message
    with pytest.raises(AssertionError, match=f'fails the check "{name}"'):
        reproduce(message)


def statuses(plugin, **keywords):
    checks = testing.strategy_checks(plugin, **keywords)
    return {each.name: each.status for each in testing.run_checks(checks)}


@pytest.mark.parametrize(
    ("plugin", "name"),
    [
        (faulty.CountsFromOne, "stays-in-space"),
        (faulty.UsesGlobalRandom, "repeats"),
        (faulty.KeepsItsTabuListInItsClass, "keeps-nothing"),
    ],
)
def test_a_basic_mistake_fails_one_check_and_spares_the_author_the_rest(plugin, name):
    found = statuses(plugin(), examples=1)
    assert [each for each, status in found.items() if status == "failed"] == [name]
    assert found["ties"] == "skipped"


@pytest.mark.parametrize("plugin", [faulty.UsesItsOwnGenerator, faulty.RepairsWithItsOwnGenerator])
def test_an_unseeded_generator_is_told_to_use_the_searchs(plugin):
    assert "search.rng" in failure(testing.check_strategy, plugin, examples=1)


def test_a_ranking_that_a_class_remembers_is_caught():
    class Remembers(faulty.ByCorrelation):
        known: ClassVar[dict] = {}

        def ranking(self, search):
            return self.known.setdefault(search.n_features, super().ranking(search))

    assert "an earlier table" in failure(testing.check_strategy, Remembers, examples=1)


def test_a_random_failure_shrinks_to_a_small_table():
    class FailsOnWhatNoHardCaseHas(faulty.Greedy):
        def run(self, search):
            assert search.min_size == search.max_size or search.min_size != 2 or search.max_size > 3
            return super().run(search)

    message = failure(
        testing.check_strategy, FailsOnWhatNoHardCaseHas, only="tight-bounds", examples=120
    )
    assert len(re.findall(r"^    \[[\d, ]+\] +(\d+)$", message, re.MULTILINE)) in (7, 15)


def test_a_loop_that_never_ends_is_reported_with_its_line():
    first, *rest = testing.run_checks(testing.strategy_checks(faulty.ForgetsToAdvance()))
    assert first.hung
    assert "It hangs" in first.message
    assert "while size <= search.max_size" in first.message
    assert {each.status for each in rest} == {"skipped"}


def test_a_case_that_outlasts_a_given_timeout_fails():
    class Dawdles(faulty.Greedy):
        def run(self, search):
            time.sleep(0.02)
            return super().run(search)

    assert "timeout=0.01" in failure(testing.check_strategy, Dawdles(), only="ends", timeout=0.01)
