"""Plugins with one mistake each, of the kind that an author would make."""

import math
import random
import threading
from typing import ClassVar

import attrs
import numpy as np

import statesearch as ss


@attrs.frozen
class Greedy:
    """The documented example, which has no mistake. Most of the others start from it."""

    def run(self, search):
        state = search.evaluate(search.start)
        while (children := search.expand(state, ss.Add())) and children[0].score > state.score:
            state = children[0]
        return state


class ReturnsASubset(Greedy):
    def run(self, search):
        return super().run(search).subset


class AssumesChildren:
    def run(self, search):
        state = search.evaluate(search.start)
        while (child := search.expand(state, ss.Add())[0]).score > state.score:
            state = child


class ScoresNothing:
    def run(self, search):
        (search.evaluate([i]) for i in range(search.n_features))


class NeverStops:
    def run(self, search):
        state = search.evaluate(search.start)
        while True:
            state = search.expand(state, ss.Add(), ss.Remove(), overshoot=True)[0]


class ForgetsToAdvance:
    def run(self, search):
        chosen, size = [], 1
        while size <= search.max_size:
            chosen = list(range(size))
        search.evaluate(chosen)


class CountsFromOne:
    def run(self, search):
        search.evaluate_many([i] for i in range(1, search.n_features + 1))


class IndexesFromTheEnd:
    def run(self, search):
        search.evaluate([-1])


class UsesGlobalRandom:
    def run(self, search):
        search.evaluate([random.randrange(search.n_features)])


class UsesItsOwnGenerator:
    def run(self, search):
        for i in np.random.default_rng().permutation(search.n_features):
            search.evaluate([i])


@attrs.frozen
class KeepsItsTabuList:
    tabu: set = attrs.field(factory=set)

    def run(self, search):
        state = search.evaluate(search.full)
        while children := search.expand(state, ss.Remove(), where=lambda s: s not in self.tabu):
            state = children[0]
            self.tabu.add(state.subset)


class KeepsItsTabuListInItsClass:
    tabu: ClassVar[set] = set()
    run = KeepsItsTabuList.run


class TidiesUpAtTheEnd(KeepsItsTabuList):
    def run(self, search):
        super().run(search)
        self.tabu.clear()


class SwallowsTheStop:
    def run(self, search):
        for i in range(search.n_features):
            try:
                search.evaluate([i])
            except:  # noqa: E722
                continue


class RetriesForEver:
    def run(self, search):
        i, n_features = 0, search.n_features
        while i < n_features:
            try:
                search.evaluate([i])
                i += 1
            except:  # noqa: E722
                pass


class CrossesOver:
    def run(self, search):
        cut = search.rng.integers(1, search.n_features)
        search.evaluate_many([range(cut), range(cut, search.n_features)])


class WalksPlateaus:
    def run(self, search):
        state = search.evaluate([0])
        while (moves := search.expand(state, ss.Swap())) and moves[0].score >= state.score:
            state = moves[0]


class WalksPlateausFromARandomStart:
    def run(self, search):
        state = search.evaluate([search.rng.integers(search.n_features)])
        while (moves := search.expand(state, ss.Swap())) and moves[0].score >= state.score:
            state = moves[0]


class StartsTheBestAtZero:
    def run(self, search):
        state, best = search.evaluate(search.start), 0
        while (children := search.expand(state, ss.Add())) and children[0].score > best:
            state, best = children[0], children[0].score


class SpinsARouletteWheel:
    def run(self, search):
        singles = search.evaluate_many([i] for i in range(search.n_features))
        weights = np.sqrt([state.score for state in singles])
        search.evaluate(search.rng.choice(search.n_features, size=2, p=weights / weights.sum()))


class IgnoresMaxSize:
    def run(self, search):
        state = search.evaluate([0])
        for _ in range(search.n_features - 1):
            state = search.expand(state, ss.Add())[0]


class DividesBySize:
    def run(self, search):
        sizes = range(search.min_size, search.max_size + 1)
        return max(search.evaluate_many(map(range, sizes)), key=lambda s: s.score / s.size)


class DeclaresGreedOptimal(Greedy):
    def run(self, search):
        super().run(search)
        search.declare_optimal()


class ClaimsOptimal(Greedy):
    claims = ("optimal",)


class ClaimsOptimalWhenMonotone(Greedy):
    claims = ("optimal-when-monotone",)


class ClaimsALocalOptimum(Greedy):
    claims = ("local-optimum",)


class ClaimsToReachBounds(Greedy):
    claims = ("reaches-bounds",)


class HasAThreshold:
    claims = ("order-only",)

    def run(self, search):
        state = search.evaluate(search.start)
        while (moves := search.expand(state, ss.Add())) and moves[0].score > state.score + 1e-4:
            state = moves[0]


class RepairsAtRandom:
    """Only a subset that is too large meets the generator."""

    def generator(self):
        return np.random

    def run(self, search):
        for _ in range(25):
            on = np.flatnonzero(search.rng.random(search.n_features) < 0.5).tolist() or [0]
            if len(on) > search.max_size:
                on = self.generator().choice(on, search.max_size, replace=False)
            search.evaluate(on)


class RepairsWithItsOwnGenerator(RepairsAtRandom):
    def generator(self):
        return np.random.default_rng()


class BreaksTiesAtRandom:
    def run(self, search):
        first, *rest = search.expand(search.evaluate([]), ss.Add())
        if tied := [state for state in rest if state.score == first.score]:
            first = random.choice([first, *tied])
        search.expand(first, ss.Add())


class DividesByTheSum:
    def weights(self, scores):
        return scores

    def run(self, search):
        states = search.evaluate_many([i] for i in range(search.n_features))
        weights = self.weights(np.array([state.score for state in states]))
        search.expand(states[search.rng.choice(len(states), p=weights / weights.sum())], ss.Add())


class OverflowsItsSoftmax(DividesByTheSum):
    def weights(self, scores):
        return np.exp(scores)


class SkipsTheLast:
    def choices(self, search):
        return search.n_features - 1

    def run(self, search):
        search.evaluate(search.full)
        for _ in range(8):
            search.evaluate(np.flatnonzero(search.rng.random(self.choices(search)) < 0.5))


class SeesEightFeatures(SkipsTheLast):
    def choices(self, search):
        return min(search.n_features, 8)


class NeverRemovesTheFirst:
    def run(self, search):
        state = search.evaluate(search.full)
        while state.size > 1:
            state = max(search.evaluate_many(state.subset - {i} for i in state.subset if i))


class PacksAByte(Greedy):
    def run(self, search):
        np.array([2**search.n_features - 1], np.uint8)
        return super().run(search)


class ForgetsAFallback:
    def run(self, search):
        state = search.evaluate(search.full)
        if search.details(state).importances is None:
            search.expand(state, ss.Remove())[0]


class TakesPositionsForColumns:
    def run(self, search):
        search.evaluate([int(search.data.X.mean(axis=0).argmax())])


class Minimizes:
    def run(self, search):
        state = search.evaluate(search.start)
        while children := search.expand(state, ss.Add()):
            state = children[-1]
        return state


class MinimizesAndReturnsNothing(Minimizes):
    def run(self, search):
        super().run(search)


class ShufflesTheTable(Greedy):
    def run(self, search):
        search.rng.shuffle(search.data.X[:, 0])
        return super().run(search)


class ShufflesTheTarget(Greedy):
    def run(self, search):
        search.rng.shuffle(search.data.y)
        return super().run(search)


class ByCorrelation:
    """It scores each prefix of a ranking, and has no mistake."""

    def column(self, search, position):
        return (set(search.columns([position])) - set(search.columns([]))).pop()

    def ranking(self, search):
        strengths = relevances(search.data)
        return sorted(search.full, key=lambda at: -strengths[self.column(search, at)])

    def run(self, search):
        ranking = self.ranking(search)
        search.evaluate_many(ranking[: size + 1] for size in range(search.max_size))


class RanksPositionsAsColumns(ByCorrelation):
    def column(self, search, position):
        return position


class RemembersItsRanking(ByCorrelation):
    def __init__(self):
        self.known = {}

    def ranking(self, search):
        if search.n_features not in self.known:
            self.known[search.n_features] = super().ranking(search)
        return self.known[search.n_features]


class SubtractsInfeasibleScores(DividesByTheSum):
    claims = ("takes-feasible",)

    def weights(self, scores):
        return scores - scores.min() + 1


def relevances(data):
    columns = np.nan_to_num(data.X - np.nanmean(data.X, axis=0))
    return np.abs(columns.T @ (data.y - data.y.mean())) / data.n_rows


class Sum:
    """A scorer with no mistake."""

    def __init__(self, data):
        self.terms = relevances(data)

    def __call__(self, subset):
        return math.fsum(self.terms[list(subset)])


class BindsTo:
    scorer = Sum

    def bind(self, data):
        return self.scorer(data)


class ReturnsAScorePerFeature:
    def bind(self, data):
        return lambda subset: relevances(data)[list(subset)]


class CentresInPlace:
    def bind(self, data):
        X = data.X
        X -= X.mean(axis=0)
        return lambda subset: float(np.nansum(X[:, list(subset)] ** 2))


class SplitsAnewEachTime:
    def bind(self, data):
        rng = np.random.default_rng(0)
        return lambda subset: Sum(data.take_rows(rng.permutation(data.n_rows)[:8]))(subset)


class KeepsTheData:
    def bind(self, data):
        self.data = data
        return lambda subset: Sum(self.data)(subset)


class SubtractsATerm(BindsTo):
    class scorer(Sum):
        def score_added(self, base, features):
            return np.array([self(base | {feature}) for feature in features])

        def score_removed(self, base, features):
            return self(base) - self.terms[features]


class SortsItsBatch(BindsTo):
    class scorer(Sum):
        def score_many(self, subsets):
            return np.array([self(subset) for subset in sorted(subsets, key=len)])


class PrunesTies(BindsTo):
    class scorer(Sum):
        def best_extensions(self, base, free, floors):
            ranked = sorted(free, key=lambda feature: -self.terms[feature])
            best = {c: ss.State(base | ranked[:c], self(base | ranked[:c])) for c in floors}
            return {count: state for count, state in best.items() if state.score > floors[count]}


class SumsAShareForEachThread(BindsTo):
    class scorer(Sum):
        def with_threads(self, n_threads):
            return lambda subset: sum(np.float32(self.terms[list(subset)]) / n_threads) * n_threads


class HoldsALock(BindsTo):
    class scorer(Sum):
        def __init__(self, data):
            super().__init__(data)
            self.lock = threading.Lock()


class CallsAMeanMonotone(BindsTo):
    class scorer(Sum):
        traits = ss.Traits(monotone=True)

        def __call__(self, subset):
            return super().__call__(subset) / len(subset)


class SeedsEveryone(BindsTo):
    def bind(self, data):
        np.random.seed(0)
        return super().bind(data)


class HasEightSlots(BindsTo):
    class scorer(Sum):
        def __init__(self, data):
            self.terms = relevances(data)[:8]


class HasEightSlotsAndTakesOnlyClasses(HasEightSlots):
    def bind(self, data):
        if not data.classes:
            raise ss.DataError("it needs classes")
        return super().bind(data)


class AddsWrongly(BindsTo):
    class scorer(Sum):
        def score_added(self, base, features):
            return self.terms[features]


class StraysPastItsTolerance(BindsTo):
    class scorer(Sum):
        traits = ss.Traits(tolerance=1e-9)

        def score_many(self, subsets):
            return np.array([self(subset) + 1e-6 for subset in subsets])


class SortsItsImportances(BindsTo):
    class scorer(Sum):
        def details(self, subset):
            return ss.Details(importances=np.sort(self.terms[list(subset)])[::-1])


class GivesScoresAsLosses(BindsTo):
    class scorer(Sum):
        def details(self, subset):
            return ss.Details(losses=np.full(5, self(subset)))


class IgnoresTheFold(BindsTo):
    class scorer(Sum):
        n_folds = 5

        def score_fold(self, subset, fold):
            return self(subset)


class IgnoresWeights(BindsTo):
    class scorer(Sum):
        traits = ss.Traits(weighted=True)


class ChoosesBySize(BindsTo):
    class scorer(Sum):
        class Rule:
            description = "the best pair"

            def choose(self, leaders):
                return leaders[1]

        traits = ss.Traits(answer_rule=Rule())


@attrs.frozen
class NearestRow:
    """A model with no mistake."""

    train: ss.Dataset
    subset: ss.Subset

    def columns(self, data):
        return np.nan_to_num(data.X[:, self.subset])

    def predict(self, data):
        gaps = self.columns(data)[:, None] - self.columns(self.train)
        return self.train.y[np.abs(gaps).sum(axis=2).argmin(axis=1)]


class Fits(BindsTo):
    model = NearestRow

    def fit(self, data, subset):
        return self.model(data, subset)


class ReadsEveryColumn(Fits):
    class model(NearestRow):
        def columns(self, data):
            return np.nan_to_num(data.X)


class CentresTheTestRows(Fits):
    class model(NearestRow):
        def columns(self, data):
            return super().columns(data) - super().columns(data).mean(axis=0)


class CountsOnlySeenClasses(Fits):
    class model(NearestRow):
        def predict_proba(self, data):
            return self.predict(data)[:, None] == np.unique(self.train.y)


class YieldsFeatures:
    def children(self, subset, n_features):
        return (i for i in range(n_features) if i not in subset)


class ShiftsOffTheEnd:
    def children(self, subset, n_features):
        return (subset ^ {i, i + 1} for i in subset)


class MutatesAtRandom:
    def children(self, subset, n_features):
        yield subset ^ {random.randrange(n_features)}


class CyclesForEver:
    def children(self, subset, n_features):
        i = 0
        while True:
            yield subset ^ {i}
            i = (i + 1) % n_features


class DropsTheLast:
    def children(self, subset, n_features):
        yield subset - {max(subset)}
