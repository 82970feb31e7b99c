"""The contract of a strategy."""

import itertools
from collections.abc import Iterable
from typing import Any, Unpack

import attrs
import numpy as np

from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.testing.checks import (
    Broken,
    Check,
    CheckKeywords,
    CheckResult,
    Clause,
    Excused,
    assert_passes,
    checks_of,
)
from statesearch.testing.strategies import cases
from statesearch.testing.strategies.cases import drawn
from statesearch.testing.strategies.claims import FEASIBLE, assert_optimum, clauses_of_claims
from statesearch.testing.strategies.landscape import Case, Landscape
from statesearch.testing.strategies.watched_run import (
    USE_THE_SEARCHS_GENERATOR,
    FaultKind,
    StrategyUnderTest,
    WatchedRun,
)

_SEEDS_TO_BE_SURE = 8
_MANY_FEATURES = 7
_RUNS_FOR_A_FEATURE = 60
_FEWEST_FEATURES_TO_CHOOSE_FROM = 3
_TWO_RUNS = ("in the first run", "in the second")


def _lacks(kind: FaultKind, tested: StrategyUnderTest, case: Case) -> None:
    run = tested.run(case, patient=kind == "stall")
    if run.fault is not None:
        raise (Broken if run.fault == kind else Excused)(run.account)


def _runs(tested: StrategyUnderTest, case: Case) -> None:
    run = tested.run(case, patient=True)
    if run.fault is None:
        _assert_answer(run, case)
    elif run.fault in ("crash", "refusal"):  # The other kinds have checks of their own.
        run.sound()


def _copes(tested: StrategyUnderTest, case: Case) -> None:
    _assert_answer(tested.run(case).sound(), case)


def _assert_answer(run: WatchedRun, case: Case) -> None:
    # To miss the bounds is no fault: a greedy search may rightly stop below min_size.
    if run.result is None and not run.stopped and case.keywords.keys() <= {"seed"}:
        raise Broken("It scored no subset.")


def _first_run(tested: StrategyUnderTest, case: Case, strategy: Any = None) -> WatchedRun:
    run = tested.run(case, strategy)
    if run.fault is not None:  # Another check reports it.
        raise Excused(run.account)
    return run


def _repeats(tested: StrategyUnderTest, case: Case) -> None:
    if difference := _first_run(tested, case).sound().difference(tested.run(case), _TWO_RUNS):
        raise Broken(f"Two runs with the same seed differ. {difference}")


def _keeps_nothing(tested: StrategyUnderTest, case: Case) -> None:
    used = tested.fresh()
    first = _first_run(tested, case, used)
    if first.generator is not None:
        raise Excused("It uses a global random generator, so no two runs are alike.")
    other = attrs.evolve(case, landscape=case.landscape.rescaled(lambda x: x + 50))
    memory, columns, elsewhere = tested.memory(), range(case.landscape.n_features), tested.fresh()
    on_noise = tested.run(case, elsewhere, shuffled=columns)
    tested.run(other, used)
    for strategy, when in (used, "when used again"), (elsewhere, "after a run on another table"):
        if difference := first.difference(tested.run(case, strategy), ("when new", when)):
            raise Broken(f"The same object took another path on the same problem. {difference}")
    # What a class or module holds, no copy is free of. With few features, paths agree by chance.
    is_stale = tested.reads_data and tested.first_memory != memory == tested.memory()
    if is_stale and len(columns) >= _MANY_FEATURES and not first.difference(on_noise, _TWO_RUNS):
        raise Broken(
            "Its class or module has kept something of an earlier table, and a table of pure "
            "noise now leads it down the same path."
        )


def _prefers_higher(tested: StrategyUnderTest, case: Case) -> None:
    """It must not fare better, under every seed, when it is shown the scores upside down."""
    landscape, best = case.landscape, case.optimum
    mirrored = landscape.rescaled(lambda score: sum(landscape.span) - score)
    for seed in range(case.seed, case.seed + _SEEDS_TO_BE_SURE):
        own, other = (
            _first_run(tested, attrs.evolve(case, landscape=each, seed=seed))
            for each in (landscape, mirrored)
        )
        if not (own.answer and other.answer and best):
            raise Excused("It finds no answer.")
        score, other_score = landscape(own.answer), landscape(other.answer)
        # The engine answers with the best that it has seen, which may hide where a run was heading.
        mean, other_mean = (np.mean(list(map(landscape, it.scored))) for it in (own, other))
        if score >= other_score and (mean > other_mean - 1e-9 or score == best.score):
            return
    raise Broken(
        f"It answered {own.answer}, which scores {score:g}, and the subsets that it tried score "
        f"{mean:.3g} on average. Shown the scores upside down, it answered {other.answer}, which "
        f"truly scores {other_score:g}, and those that it tried truly score {other_mean:.3g}."
    )


def _ignores_excluded(tested: StrategyUnderTest, case: Case) -> None:
    plain, altered = _first_run(tested, case), tested.run(case, shuffled=case.excluded)
    if difference := plain.difference(altered, ("before", "after")):
        raise Broken(
            f"Shuffling the excluded columns of search.data changed its path. {difference}"
        )


def _lets_budget_through(tested: StrategyUnderTest, case: Case) -> None:
    n_requests = _first_run(tested, case).n_requests
    for turn in sorted({1, 1 + case.seed % max(n_requests, 1), n_requests}):
        run = tested.run(case, stop_at=turn)
        if run.swallowed or run.fault is not None:
            raise Broken(
                f"The engine's signal to stop came at its request {turn}, and it caught that. It "
                f"would swallow Ctrl-C in the same way. {run.account}".strip()
            )


def _resumes(tested: StrategyUnderTest, case: Case) -> None:
    whole, strategy, journal = _first_run(tested, case), tested.fresh(), ScoreCache()
    turn = whole.n_requests - case.seed % max(whole.n_requests - 1, 1)
    known = tested.run(case, strategy, stop_at=turn, journal=journal).scored
    rest = tested.run(case, strategy, journal=journal)
    expected = attrs.evolve(whole, scored=[each for each in whole.scored if each not in known])
    if difference := expected.difference(rest, ("when left to run", "when resumed")):
        raise Broken(f"It was stopped at its request {turn}, and resumed. {difference}")


def _takes_negative_scores(tested: StrategyUnderTest, case: Case) -> None:
    _copes(tested, case)
    # A strategy may weigh scores by their size. But if it is blind to a shift among positive
    # scores, and under every seed sees the shift below zero, then it takes 0 for the worst score.
    (lowest, highest), is_worse = case.landscape.span, False
    if highest >= 0:
        return
    shifted = [Landscape(x - lowest + by for x in case.landscape.scores) for by in (1, 100)]
    for seed in range(case.seed, case.seed + _SEEDS_TO_BE_SURE):
        negative, low, high = (
            tested.run(attrs.evolve(case, landscape=each, seed=seed))
            for each in (case.landscape, *shifted)
        )
        difference = low.difference(negative, ("on the shifted scores", "on these"))
        if low.difference(high, _TWO_RUNS) or not difference:
            return
        if low.answer and negative.answer:
            is_worse |= case.landscape(negative.answer) < case.landscape(low.answer)
    if is_worse:
        raise Broken(
            f"Its answer is worse than when the same scores are shifted above zero. {difference}"
        )


def _below_zero(landscape: Landscape) -> Landscape:
    return landscape.without_ties().rescaled(lambda rank: rank - len(landscape.scores) - 1)


def _around_zero(landscape: Landscape) -> Landscape:
    return landscape.without_ties().rescaled(lambda rank: rank - len(landscape.scores) // 2)


def _reaches_every_feature(tested: StrategyUnderTest, case: Case) -> None:
    """Each feature is made the best, and then the worst, until a scored subset follows suit."""
    n_features = case.landscape.n_features
    paths: list[list[list[int]]] = []  # For each run, the subsets that it scored.
    if n_features < _FEWEST_FEATURES_TO_CHOOSE_FROM:
        raise Excused("There are too few features to choose from.")
    for feature, is_wanted in itertools.product(range(n_features), (True, False)):
        is_cut_short = False
        for seed in range(_RUNS_FOR_A_FEATURE):
            # The full subset shows nothing: a search may score it only to compare.
            if any((feature in s) == is_wanted and len(s) < n_features for p in paths for s in p):
                break
            if is_cut_short:
                raise Excused("It does not end within the kit's budget on so many features.")
            rng = np.random.default_rng(seed)
            weights = (1 + rng.random(n_features)).tolist()
            if is_wanted:  # Or a strategy that keeps all that is relevant would keep everything.
                weights[(feature + rng.integers(1, n_features)) % n_features] = 0
            weights[feature] = 50 if is_wanted else 0
            landscape = Landscape.additive(weights, base=1)
            run = _first_run(tested, attrs.evolve(case, landscape=landscape, seed=seed))
            paths.append(run.scored)
            is_cut_short = run.stopped
        else:
            if any(path != paths[-1] for path in paths[-_RUNS_FOR_A_FEATURE:]):
                raise _unreached(feature, n_features, is_wanted)
            # One fixed path, such as the prefixes of ordered features, need only hold them all.
            if len(paths[-1]) < 2:
                raise Excused("It always scores the same single subset.")
            if missing := set(range(n_features)).difference(*paths[-1]):
                raise _unreached(min(missing), n_features, True)
            return


def _unreached(feature: int, n_features: int, is_wanted: bool) -> Broken:
    deed, merit = ("chose", "far the best") if is_wanted else ("left out", "useless")
    return Broken(
        f"With features 0 to {n_features - 1}, it never {deed} feature {feature}, not even in "
        f"{_RUNS_FOR_A_FEATURE} runs in which that feature was {merit}."
    )


def _takes_constraints(tested: StrategyUnderTest, case: Case) -> None:
    run = tested.run(case).sound()
    _assert_answer(run, case)
    if "is_feasible" in run.used and case.accept is not None:
        try:
            FEASIBLE.test(tested, attrs.evolve(case, accept=None, feasible=case.accept))
        except Broken as error:
            fault = f"It asks search.is_feasible, so it was run with accept as feasible. {error}"
            raise Broken(fault, error.advice or FEASIBLE.advice) from error


def _takes_scores_alone(tested: StrategyUnderTest, case: Case) -> None:
    if tested.needs_data:
        raise Excused("It needs data, details or folds, so it cannot be used in `maximize`.")
    run = tested.run(case, with_data=False)
    if run.fault is not None:
        _first_run(tested, case)
    _assert_answer(run.sound(), case)


def _declares_truly(tested: StrategyUnderTest, case: Case) -> None:
    run = tested.run(case)
    if run.result is None or not run.result.optimal:
        raise Excused("It never says that its answer is optimal.")
    assert_optimum(run, case)


_PLAIN = drawn(reshape=Landscape.without_ties)
_CLAUSES = (
    Clause(
        "ends",
        "end by itself",
        "stop when there is nothing new to try: count the steps, or skip subsets for which "
        "search.seen(subset) is true.",
        lambda tested, case: _lacks("stall", tested, case),
        cases.PLAIN,
        _PLAIN,
        basic=True,
    ),
    Clause(
        "runs",
        "score a subset, and return a State or None",
        "score subsets through `search`, and return one of its states or nothing. Mind that "
        "expand gives no children once none are left. To refuse a problem, raise ss.OptionError.",
        _runs,
        cases.PLAIN,
        _PLAIN,
        basic=True,
        vital=True,
    ),
    Clause(
        "stays-in-space",
        "ask only for positions that exist",
        "take positions from range(search.n_features), which ends one below n_features.",
        lambda tested, case: _lacks("outside", tested, case),
        cases.PLAIN,
        _PLAIN,
        basic=True,
    ),
    Clause(
        "leaves-data-alone",
        "leave search.data as it was",
        "change a copy, as search.rng.permutation(column) does and search.rng.shuffle does not. "
        "search.data.with_columns and with_target make a new table.",
        lambda tested, case: _lacks("write", tested, case),
        cases.PLAIN,
        basic=True,
    ),
    Clause(
        "keeps-nothing",
        "keep nothing between runs",
        "hold all that a run learns in local variables of `run`, not in the object, its class or "
        "its module; and make no generator of your own, but draw from search.rng.",
        _keeps_nothing,
        # What a class or module remembers from other checks cannot cover a size that they lack.
        [*cases.EVERY_KIND, Case(Landscape.additive([2, 9, 0, 4, 1, 7, 3], base=1))],
        _PLAIN,
        basic=True,
    ),
    Clause(
        "repeats",
        "repeat itself under one seed",
        USE_THE_SEARCHS_GENERATOR,
        _repeats,
        [*cases.EVERY_KIND, *cases.WIDE[:2]],
        _PLAIN,
        basic=True,
    ),
    Clause(
        "budget",
        "let a spent budget end it",
        "write `except Exception:`, not a bare `except:` or `except BaseException:`, and do not "
        "return from `finally`.",
        _lets_budget_through,
        [*cases.PLAIN, *cases.BOUNDED[2:6]],
        _PLAIN,
        basic=True,
    ),
    Clause(
        "resumes",
        "take the same path when it is stopped and resumed",
        "let the path depend on scores and search.rng alone. A stop skips the rest of `run`, so "
        "keep nothing outside it that needs tidying up.",
        _resumes,
        [*cases.PLAIN, *cases.BOUNDED[2:4]],
        _PLAIN,
    ),
    Clause(
        "prefers-higher",
        "seek high scores",
        "higher is always better, as an error is given with a minus sign. Take max(states), and "
        "children[0], since expand puts the best first; a move gains new.score - old.score.",
        _prefers_higher,
        cases.SLOPING,
    ),
    Clause(
        "one-feature",
        "cope with a single feature",
        "there may be nothing to swap, remove or cross over; test for that, and return.",
        _copes,
        cases.ONE_FEATURE,
    ),
    Clause(
        "many-features",
        "cope with more than a few features",
        "take the length of each array, mask and loop from search.n_features; and do not pack a "
        "subset into an integer of fixed width. If an option has a value for each feature, raise "
        "ss.OptionError when there are too few of them.",
        _copes,
        cases.WIDE,
    ),
    Clause(
        "every-feature",
        "be able to choose any feature, and to leave it out",
        "look for a range that is one short. Positions run from 0 to search.n_features - 1, and "
        "both range(n) and search.rng.integers(n) already leave out n.",
        _reaches_every_feature,
        [cases.WIDE[0], cases.WIDE[2], cases.PLAIN[3]],
    ),
    Clause(
        "ties",
        "cope with equal scores, which may all be 0",
        "move only to a strictly higher score, or remember where you have been. Do not divide by "
        "a sum or spread of scores, or sort on (score, anything that has no order).",
        _copes,
        cases.TIES,
        drawn("flat", "parity", "rugged", reshape=lambda each: each.rescaled(lambda x: x // 6)),
    ),
    Clause(
        "negative-scores",
        "cope with negative scores",
        "start the best score at -math.inf, not 0; and use ranks or differences, not the scores "
        "themselves, as weights and in ratios.",
        _takes_negative_scores,
        cases.NEGATIVE,
        drawn(reshape=_below_zero) | drawn(reshape=_around_zero),
    ),
    Clause(
        "any-scale",
        "cope with scores that lie far apart or very close together",
        "subtract the highest score before you take exp(score), or use ranks. A likelihood or a "
        "squared error may run into the thousands.",
        _copes,
        cases.EXTREME,
    ),
    Clause(
        "tight-bounds",
        "cope with any min_size and max_size",
        "expand gives no children past search.max_size or below search.min_size, so test for an "
        "empty sequence; and the two may be equal. search.repair brings a subset within them.",
        _copes,
        cases.BOUNDED,
        drawn(keywords=cases.bounds, reshape=Landscape.without_ties),
    ),
    Clause(
        "constraints",
        "cope with required, excluded and grouped features, a start and accept",
        "with required features search.min_size may be 0, and the empty subset has a score. "
        "search.start may have any size, and search.best is None until an answer is scored. A "
        "position is not always a column of search.data: use search.columns(subset).",
        _takes_constraints,
        [*cases.CONSTRAINED, *cases.REJECTING],
        drawn(keywords=cases.constraints, reshape=Landscape.without_ties),
    ),
    Clause(
        "ignores-excluded",
        "take no notice of an excluded column",
        "search.data has all of the user's columns, so position i is not always its column i. "
        "Take search.data.X[:, search.columns(subset)].",
        _ignores_excluded,
        cases.EXCLUDING,
    ),
    Clause(
        "scores-alone",
        "cope with an evaluator that gives nothing but scores",
        "search.data and each part of search.details(state) may be None, and search.n_folds may "
        "be 0. Do without them, or raise ss.OptionError at the start to say what you need.",
        _takes_scores_alone,
        [*cases.ONE_FEATURE[:1], *cases.EVERY_KIND],
    ),
    Clause(
        "honest-optimum",
        "be right when it says that its answer is optimal",
        "call search.declare_optimal() only when no unscored subset can beat search.best.",
        _declares_truly,
        cases.EVERY_KIND,
        drawn(keywords=cases.constraints),
    ),
)


def strategy_checks(
    strategy: Any, *, claims: str | Iterable[str] = (), **keywords: Unpack[CheckKeywords]
) -> list[Check]:
    """The checks of `check_strategy` one by one, as parameters for pytest."""
    tested = StrategyUnderTest(strategy)
    clauses = [*_CLAUSES, *clauses_of_claims(tested.plugin, claims)]
    return checks_of(tested, clauses, **keywords)


def check_strategy(
    strategy: Any, *, claims: str | Iterable[str] = (), **keywords: Unpack[CheckKeywords]
) -> list[CheckResult]:
    """Check that a strategy keeps the contract, and whatever more it claims.

    Args:
        strategy: A strategy, its class or its spec.
        claims: Claims to check, besides those in the strategy's attribute `claims`: any of
            `CLAIMS`.
        keywords: `only` names the checks to make. `examples` is the number of random cases for
            each, after its fixed hard ones; by default 20. `timeout` is the seconds that one case
            may take; by default any. `case` is a case to try alone.

    Raises:
        AssertionError: For each check that fails, it says what went wrong and what to change, and
            gives the smallest case found, with code that reproduces it.

    Examples:
        >>> check_strategy("sfs", only="ties", examples=30)[0].status
        'passed'
    """
    __tracebackhide__ = True
    return assert_passes(strategy_checks(strategy, claims=claims, **keywords))
