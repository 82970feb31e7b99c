"""The contract of a strategy, and what it may claim beyond that."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any, Unpack

import attrs
import numpy as np

from statesearch.core.operators import make_operators
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.errors import OptionError, suggest
from statesearch.testing import checks
from statesearch.testing import strategy_cases as cases
from statesearch.testing.checks import Broken, Check, CheckKeywords, CheckResult, Excused, require
from statesearch.testing.landscape import Case, Landscape
from statesearch.testing.strategy_cases import drawn
from statesearch.testing.watched_run import FaultKind, StrategyUnderTest, WatchedRun

_SEEDS_TO_BE_SURE = 8
_MANY_FEATURES = 7
_RUNS_FOR_A_FEATURE = 60
_TWO_RUNS = ("in the first run", "in the second")
_PLAIN = drawn(reshape=Landscape.without_ties)
_COARSE = drawn("flat", "parity", "rugged", reshape=lambda it: it.rescaled(lambda x: x // 6))
_contract, _claims = checks.Contract(), checks.Contract()


def strategy_checks(
    strategy: Any, *, claims: str | Iterable[str] = (), **keywords: Unpack[CheckKeywords]
) -> list[Check]:
    """The checks of `check_strategy` one by one, as parameters for pytest."""
    tested, clauses = StrategyUnderTest(strategy), dict(_contract)
    for claim in checks.listed(getattr(tested.plugin, "claims", ())) + checks.listed(claims):
        name, colon, operators = claim.partition(":")
        if name not in _claims or (colon and name != "local-optimum"):
            raise OptionError(f'no claim "{claim}"; {suggest(name, CLAIMS)}')
        if name == "local-optimum":
            tested.moves += make_operators(operators or "add+remove")
        clauses[name] = attrs.evolve(_claims[name], claim=claim)
    return checks.checks_of(tested, clauses, **keywords)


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
    return checks.assert_passes(strategy_checks(strategy, claims=claims, **keywords))


def _run(tested: StrategyUnderTest, case: Case, *kinds: FaultKind, **how: Any) -> WatchedRun:
    """A run without a fault. One that is not of these kinds is another clause's to report."""
    run = tested.run(case, **how)
    if run.fault is not None:
        raise (Broken if run.fault in kinds else Excused)(run.account)
    return run


def _assert_copes(run: WatchedRun, case: Case) -> None:
    # To miss the bounds is no fault: a greedy search may rightly stop below min_size.
    require(run.result or run.stopped or case.keywords.keys() - {"seed"}, "It scored no subset.")


def _assert_alike(first: WatchedRun, second: WatchedRun, fault: str, *names: str) -> None:
    difference = first.difference(second, names or ("before", "after"))
    require(not difference, f"{fault}. {difference}")


def _assert_optimum(run: WatchedRun, case: Case) -> None:
    best, score = case.optimum, run.result.score if run.result else -np.inf
    if best is not None and score < best.score:
        found = f"{run.answer}, which scores {score:g}" if run.result else "nothing"
        raise Broken(f"It answered {found}, but {list(best.subset)} scores {best.score:g}.")


@_contract.clause(cases.PLAIN, _PLAIN, basic=True)
def ends(tested: StrategyUnderTest, case: Case) -> None:
    """It must end by itself.

    Stop when there is nothing new to try: count the steps, or skip subsets for which
    search.seen(subset) is true.
    """
    _run(tested, case, "stall", patient=True)


@_contract.clause(cases.PLAIN, _PLAIN, basic=True, vital=True)
def runs(tested: StrategyUnderTest, case: Case) -> None:
    """It must score a subset, and return a State or None.

    Score subsets through `search`, and return one of its states or nothing. Mind that expand
    gives no children once none are left. To refuse a problem, raise ss.OptionError.
    """
    run = tested.run(case, patient=True)
    if run.fault is None:
        _assert_copes(run, case)
    elif run.fault in ("crash", "refusal"):  # The other kinds have checks of their own.
        run.sound()


@_contract.clause(cases.PLAIN, _PLAIN, basic=True)
def stays_in_space(tested: StrategyUnderTest, case: Case) -> None:
    """It must ask only for positions that exist.

    Take positions from range(search.n_features), which ends one below n_features.
    """
    _run(tested, case, "outside")


@_contract.clause(cases.PLAIN, basic=True)
def leaves_data_alone(tested: StrategyUnderTest, case: Case) -> None:
    """It must leave search.data as it was.

    Change a copy, as search.rng.permutation(column) does and search.rng.shuffle does not.
    search.data.with_columns and with_target make a new table.
    """
    _run(tested, case, "write")


@_contract.clause([*cases.EVERY_KIND, cases.OF_A_NEW_SIZE], _PLAIN, basic=True)
def keeps_nothing(tested: StrategyUnderTest, case: Case) -> None:
    """It must keep nothing between runs.

    Hold all that a run learns in local variables of `run`, not in the object, its class or its
    module; and make no generator of your own, but draw from search.rng.
    """
    used, elsewhere, columns = tested.fresh(), tested.fresh(), range(case.landscape.n_features)
    first, memory = _run(tested, case, strategy=used), tested.memory()
    if first.generator is not None:
        raise Excused("It uses a global random generator, so no two runs are alike.")
    on_noise = tested.run(case, elsewhere, shuffled=columns)
    tested.run(case.rescaled(lambda score: score + 50), used)
    fault = "The same object took another path on the same problem"
    for strategy, when in (used, "when used again"), (elsewhere, "after a run on another table"):
        _assert_alike(first, tested.run(case, strategy), fault, "when new", when)
    # What a class or module holds, no copy is free of. With few features, paths agree by chance.
    is_stale = tested.reads_data and tested.first_memory != memory == tested.memory()
    if is_stale and len(columns) >= _MANY_FEATURES and not first.difference(on_noise, _TWO_RUNS):
        raise Broken("Its class or module has kept an earlier table: noise now gives that path.")


@_contract.clause([*cases.EVERY_KIND, *cases.WIDE[:2]], _PLAIN, basic=True)
def repeats(tested: StrategyUnderTest, case: Case) -> None:
    """It must repeat itself under one seed.

    Draw from search.rng alone, never from `random`, `numpy.random`, a generator of your own or the
    clock. Seed a library with int(search.rng.integers(2**31)).
    """
    _assert_alike(_run(tested, case).sound(), tested.run(case), "Two runs differ", *_TWO_RUNS)


@_contract.clause([*cases.PLAIN, *cases.BOUNDED[2:6]], _PLAIN, basic=True)
def budget(tested: StrategyUnderTest, case: Case) -> None:
    """It must let a spent budget end it.

    Write `except Exception:`, not a bare `except:` or `except BaseException:`, which swallow Ctrl-C
    too; and do not return from `finally`.
    """
    n_requests = _run(tested, case).n_requests
    for turn in sorted({1, 1 + case.seed % max(n_requests, 1), n_requests}):
        run = tested.run(case, stop_at=turn)
        fault = f"It caught the signal to stop, at its request {turn}. {run.account}"
        require(not run.swallowed and not run.fault, fault.strip())


@_contract.clause([*cases.PLAIN, *cases.BOUNDED[2:4]], _PLAIN)
def resumes(tested: StrategyUnderTest, case: Case) -> None:
    """It must take the same path when it is stopped and resumed.

    Let the path depend on scores and search.rng alone. A stop skips the rest of `run`, so keep
    nothing outside it that needs tidying up.
    """
    whole, strategy, journal = _run(tested, case), tested.fresh(), ScoreCache()
    turn = whole.n_requests - case.seed % max(whole.n_requests - 1, 1)
    known = tested.run(case, strategy, stop_at=turn, journal=journal).scored
    whole.scored = [each for each in whole.scored if each not in known]
    rest, fault = tested.run(case, strategy, journal=journal), f"It was stopped at request {turn}"
    _assert_alike(whole, rest, fault, "when left to run", "when resumed")


@_contract.clause(cases.SLOPING)
def prefers_higher(tested: StrategyUnderTest, case: Case) -> None:
    """It must seek high scores.

    Higher is always better, as an error is given with a minus sign. Take max(states), and
    children[0], since expand puts the best first; a move gains new.score - old.score.
    """
    landscape, best = case.landscape, case.optimum
    mirrored = case.rescaled(lambda score: sum(landscape.span) - score)
    for seed in range(case.seed, case.seed + _SEEDS_TO_BE_SURE):
        own, other = (_run(tested, attrs.evolve(each, seed=seed)) for each in (case, mirrored))
        if not (own.answer and other.answer and best):
            raise Excused("It finds no answer.")
        score, other_score = landscape(own.answer), landscape(other.answer)
        # The engine answers with the best that it has seen, which may hide where a run was heading.
        mean, other_mean = (np.mean(list(map(landscape, it.scored))) for it in (own, other))
        if score >= other_score and (mean > other_mean - 1e-9 or score == best.score):
            return
    raise Broken(
        f"Its answer scores {score:g}, and the subsets that it tried {mean:.3g} on average. Shown "
        f"the scores upside down, it truly reaches {other_score:g} and {other_mean:.3g}."
    )


@_contract.clause(cases.ONE_FEATURE)
def one_feature(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with a single feature.

    There may be nothing to swap, remove or cross over; test for that, and return.
    """
    _assert_copes(tested.run(case).sound(), case)


@_contract.clause(cases.WIDE)
def many_features(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with more than a few features.

    Take each length from search.n_features, and do not pack a subset into an integer of fixed
    width. If an option has too few values, one for each feature, raise ss.OptionError.
    """
    _assert_copes(tested.run(case).sound(), case)


@_contract.clause([cases.WIDE[0], cases.WIDE[2], cases.PLAIN[3]])
def every_feature(tested: StrategyUnderTest, case: Case) -> None:
    """It must be able to choose any feature, and to leave it out.

    Look for a range that is one short. Positions run from 0 to search.n_features - 1, and both
    range(n) and search.rng.integers(n) already leave out n.
    """
    if (n_features := case.landscape.n_features) < 3:
        raise Excused("There are too few features to choose from.")
    paths: list[list[list[int]]] = []  # For each run, the subsets that it scored.
    # Each feature is made the best, and then the worst, until a scored subset follows suit.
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
            run = _run(tested, attrs.evolve(case, landscape=landscape, seed=seed))
            paths.append(run.scored)
            is_cut_short = run.stopped
        else:
            deed, merit = ("chose", "far the best") if is_wanted else ("left out", "useless")
            is_fixed = all(path == paths[-1] for path in paths[-_RUNS_FOR_A_FEATURE:])
            require(is_fixed, f"It never {deed} feature {feature}, even where that was {merit}.")
            # One fixed path, such as the prefixes of ordered features, need only hold them all.
            if len(paths[-1]) < 2:
                raise Excused("It always scores the same single subset.")
            missing = set(range(n_features)).difference(*paths[-1])
            require(not missing, f"It never chose feature {min(missing, default=0)}.")
            return


@_contract.clause(cases.TIES, _COARSE)
def ties(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with equal scores, which may all be 0.

    Move only to a strictly higher score, or remember where you have been. Do not divide by a sum
    or spread of scores, or sort on (score, anything that has no order).
    """
    _assert_copes(tested.run(case).sound(), case)


@_contract.clause(cases.NEGATIVE, cases.lowered(1) | cases.lowered(0.5))
def negative_scores(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with negative scores.

    Start the best score at -math.inf, not 0; and use ranks or differences, not the scores
    themselves, as weights and in ratios.
    """
    _assert_copes(tested.run(case).sound(), case)
    # A strategy may weigh scores by their size. But if it is blind to a shift among positive
    # scores, and under every seed sees the shift below zero, then it takes 0 for the worst score.
    (lowest, highest), is_worse = case.landscape.span, False
    if highest >= 0:
        return
    shifted = [case.rescaled(functools.partial(np.add, by - lowest)) for by in (1, 100)]
    for seed in range(case.seed, case.seed + _SEEDS_TO_BE_SURE):
        negative, low, high = (tested.run(attrs.evolve(it, seed=seed)) for it in (case, *shifted))
        difference = low.difference(negative, ("on the shifted scores", "on these"))
        if low.difference(high, _TWO_RUNS) or not difference:
            return
        if low.answer and negative.answer:
            is_worse |= case.landscape(negative.answer) < case.landscape(low.answer)
    require(not is_worse, f"It does better when the scores are shifted above zero. {difference}")


@_contract.clause(cases.EXTREME)
def any_scale(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with scores that lie far apart or very close together.

    Subtract the highest score before you take exp(score), or use ranks. A likelihood or a squared
    error may run into the thousands.
    """
    _assert_copes(tested.run(case).sound(), case)


@_contract.clause(cases.BOUNDED, drawn(keywords=cases.bounds, reshape=Landscape.without_ties))
def tight_bounds(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with any min_size and max_size.

    The two may be equal. expand gives no children past them, so test for an empty sequence.
    search.repair brings a subset within them.
    """
    _assert_copes(tested.run(case).sound(), case)


@_contract.clause(
    [*cases.CONSTRAINED, *cases.REJECTING],
    drawn(keywords=cases.constraints, reshape=Landscape.without_ties),
)
def constraints(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with required, excluded and grouped features, a start and accept.

    With required features search.min_size may be 0, and the empty subset has a score. search.start
    may have any size, and search.best is None until an answer is scored. A position is not always
    a column of search.data: use search.columns(subset).
    """
    _assert_copes(run := tested.run(case).sound(), case)
    if "is_feasible" in run.used and case.accept is not None:
        run = tested.run(attrs.evolve(case, accept=None, feasible=case.accept))
        if run.fault not in (None, "refusal"):
            fault = f"It asks search.is_feasible, so accept was given as feasible. {run.account}"
            raise Broken(fault, _claims["takes-feasible"].wording[1])


@_contract.clause(cases.EXCLUDING)
def ignores_excluded(tested: StrategyUnderTest, case: Case) -> None:
    """It must take no notice of an excluded column.

    Take search.data.X[:, search.columns(subset)]. search.data has all of the user's columns, so
    position i is not always its column i.
    """
    plain, altered = _run(tested, case), tested.run(case, shuffled=case.excluded)
    _assert_alike(plain, altered, "Shuffling the excluded columns of search.data changed its path")


@_contract.clause([*cases.ONE_FEATURE[:1], *cases.EVERY_KIND])
def scores_alone(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with an evaluator that gives nothing but scores.

    Mind that search.data and each part of search.details(state) may be None, and search.n_folds
    may be 0. Do without them, or raise ss.OptionError at the start to say what you need.
    """
    if tested.needs_data:
        raise Excused("It needs data, details or folds, so it cannot be used in `maximize`.")
    if (run := tested.run(case, with_data=False)).fault:
        _run(tested, case)  # It is excused if it fails with them too.
    _assert_copes(run.sound(), case)


@_contract.clause(cases.EVERY_KIND, drawn(keywords=cases.constraints))
def honest_optimum(tested: StrategyUnderTest, case: Case) -> None:
    """It must be right when it says that its answer is optimal.

    Call search.declare_optimal() only when no unscored subset can beat search.best.
    """
    run = tested.run(case)
    if run.result is None or not run.result.optimal:
        raise Excused("It never says that its answer is optimal.")
    _assert_optimum(run, case)


@_claims.clause(cases.FOR_CLAIMS, drawn(keywords=cases.for_claims))
def optimal(tested: StrategyUnderTest, case: Case) -> None:
    """It must find the optimum of any landscape.

    Score every subset from search.min_size to search.max_size, or drop the claim.
    """
    _assert_optimum(tested.run(case, patient=True).sound(), case)


@_claims.clause(cases.MONOTONE, drawn("monotone", "monotone", "parity", keywords=cases.for_claims))
def optimal_when_monotone(tested: StrategyUnderTest, case: Case) -> None:
    """It must find the optimum where adding a feature never lowers the score.

    Cut a branch only if a superset of all its subsets scores no higher than an answer already
    found, or drop the claim.
    """
    optimal(tested, case)


@_claims.clause([*cases.PLAIN, *cases.TIES[-2:], *cases.BOUNDED[2:6]], drawn(keywords=cases.bounds))
def order_only(tested: StrategyUnderTest, case: Case) -> None:
    """It must depend on the order of the scores alone.

    Compare scores, and do no arithmetic on them, or drop the claim.
    """
    plain, rank = tested.run(case).sound(), sorted(set(case.landscape.scores)).index
    squeezed = tested.run(case.rescaled(lambda score: 0.5 + rank(score) * 2.0**-40))
    _assert_alike(plain, squeezed, "Its path changed when the scores were squeezed together")
    stretched = tested.run(case.rescaled(lambda score: rank(score) ** 3 - 20.0))
    _assert_alike(plain, stretched, "Its path changed when the scores were stretched unevenly")


@_claims.clause(cases.FOR_CLAIMS, drawn(keywords=cases.for_claims))
def reaches_bounds(tested: StrategyUnderTest, case: Case) -> None:
    """It must find an answer under any size bounds.

    Keep adding up to search.min_size, and removing down to search.max_size, even when the score
    falls; or drop the claim.
    """
    require(tested.run(case).sound().result, "It scored no subset within bounds.")


@_claims.clause(cases.INFEASIBLE, drawn(keywords=cases.feasible, reshape=Landscape.without_ties))
def takes_feasible(tested: StrategyUnderTest, case: Case) -> None:
    """It must cope with subsets that the user's feasible rejects.

    Such a subset scores -math.inf and has no details, and all of a state's children may be
    rejected. Test search.is_feasible(subset) before you do arithmetic on its score.
    """
    tested.run(case).sound()


@_claims.clause(
    [*cases.MISLEADING, *cases.PLAIN, *cases.TIES, *cases.BOUNDED],
    drawn("rugged", "rugged", "deceptive", keywords=cases.start_and_bounds),
)
def local_optimum(tested: StrategyUnderTest, case: Case) -> None:
    """It must answer with a subset that no move of the claim's operators improves.

    Go on until no child of the answer scores higher, or name the operators that it does try, as in
    "local-optimum:add", or drop the claim.
    """
    run = tested.run(case, patient=True).sound()
    if (result := run.result) is None or run.overruled:
        raise Excused("It did not end within bounds.")
    for operator in tested.moves:
        children = operator.children(result.subset, case.landscape.n_features)
        for child in filter(case.allows, children):
            fault = f"It answered {result.indices}, but {sorted(child)} scores higher."
            require(case.landscape(child) <= result.score, fault)


CLAIMS = tuple(_claims)
