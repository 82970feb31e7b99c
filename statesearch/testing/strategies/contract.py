"""The contract of a strategy."""

import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.testing.checks import (
    Broken,
    Check,
    Excused,
    Outcome,
    Rule,
    assert_passes,
    checks_of,
)
from statesearch.testing.strategies import random_cases as drawing
from statesearch.testing.strategies.claims import assert_optimum, rules_of_claims
from statesearch.testing.strategies.landscape import Case, Landscape
from statesearch.testing.strategies.watched_run import FaultKind, StrategySubject, Trace

_TIMEOUT = 5.0
_SEEDS_TO_BE_SURE = 5


def _plain(subject: StrategySubject) -> list[st.SearchStrategy[Case]]:
    """Positive, distinct scores and no constraints, so that each mistake fails its own check."""
    return subject.stages(reshape=Landscape.without_ties)


def _lacks(kind: FaultKind, subject: StrategySubject, case: Case) -> None:
    trace = subject.trace(case, patient=kind != "outside")
    if trace.fault is not None:
        raise (Broken if trace.fault[0] == kind else Excused)(trace.fault[1])


def _runs(subject: StrategySubject, case: Case) -> None:
    trace = subject.trace(case, patient=True)
    if trace.fault is None:
        _assert_answer(trace, case)
    elif trace.fault[0] in ("crash", "refusal"):  # The other kinds have checks of their own.
        trace.sound()


def _copes(subject: StrategySubject, case: Case) -> None:
    _assert_answer(subject.trace(case).sound(), case)


def _assert_answer(trace: Trace, case: Case) -> None:
    # To miss the bounds is no fault: a greedy search may rightly stop below min_size.
    if trace.result is None and case.keywords.keys() <= {"seed"}:
        raise Broken("It scored no subset.")


@contextlib.contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """Seeds the generators that a strategy must not use, so that their use shows, and repeats."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _first_run(subject: StrategySubject, case: Case, strategy: Any = None) -> Trace:
    with _global_seed(0):
        trace = subject.trace(case, strategy)
    if trace.fault is not None:  # An earlier check reports it.
        raise Excused(trace.fault[1])
    return trace


def _repeats(subject: StrategySubject, case: Case) -> None:
    first = _first_run(subject, case)
    with _global_seed(1 + case.seed):
        second = subject.trace(case)
    if difference := first.difference(second):
        raise Broken(f"Two runs with one seed differ: {difference}.")


def _keeps_nothing(subject: StrategySubject, case: Case) -> None:
    used = subject.fresh()
    first = _first_run(subject, case, used)
    subject.trace(attrs.evolve(case, landscape=case.landscape.rescaled(lambda x: x + 50)), used)
    with _global_seed(0):
        again = subject.trace(case, used)
    if difference := first.difference(again):
        raise Broken(f"Used again on the same problem, it went another way: {difference}.")


def _budget_for(whole: Trace, case: Case) -> int:
    if len(whole.scored) < 2:
        raise Excused("It scores too few subsets for a budget to stop it.")
    return len(whole.scored) - 1 - case.seed % (len(whole.scored) - 1)


def _lets_budget_through(subject: StrategySubject, case: Case) -> None:
    budget = _budget_for(subject.trace(case).sound(), case)
    trace = subject.trace(case, max_evaluations=budget)
    if trace.fault is not None:
        raise Broken(f"With max_evaluations={budget}: {trace.fault[1]}")
    if trace.swallowed:
        raise Broken(
            f"With max_evaluations={budget}, it caught the engine's signal to stop. "
            "It would swallow Ctrl-C in the same way."
        )


def _resumes(subject: StrategySubject, case: Case) -> None:
    whole, strategy, journal = subject.trace(case).sound(), subject.fresh(), ScoreCache()
    budget = _budget_for(whole, case)
    part = subject.trace(case, strategy, max_evaluations=budget, journal=journal)
    rest = subject.trace(case, strategy, journal=journal)
    if difference := whole.difference(attrs.evolve(rest, scored=part.scored + rest.scored)):
        raise Broken(f"Stopped after {budget} subsets and resumed, it differs: {difference}.")


def _takes_negative_scores(subject: StrategySubject, case: Case) -> None:
    _copes(subject, case)
    # A strategy may weigh scores by their size. But if it is blind to a shift among positive
    # scores, and under every seed sees the shift below zero, then it takes 0 for the worst score.
    lowest, is_worse = min(case.landscape.scores), False
    shifted = [Landscape(x - lowest + by for x in case.landscape.scores) for by in (1, 100)]
    for seed in range(case.seed, case.seed + _SEEDS_TO_BE_SURE):
        negative, low, high = (
            subject.trace(attrs.evolve(case, landscape=each, seed=seed))
            for each in (case.landscape, *shifted)
        )
        if low.difference(high) or not (difference := low.difference(negative)):
            return
        if low.answer and negative.answer:
            is_worse |= case.landscape(negative.answer) < case.landscape(low.answer)
    if is_worse:
        raise Broken(
            "It finds less than it does when the same scores are shifted above zero. Run on those "
            f"and on these, {difference}."
        )


def _below_zero(landscape: Landscape) -> Landscape:
    return landscape.without_ties().rescaled(lambda rank: rank - len(landscape.scores) - 1)


def _declares_truly(subject: StrategySubject, case: Case) -> None:
    trace = subject.trace(case)
    if trace.result is None or not trace.result.optimal:
        raise Excused("It never says that its answer is optimal.")
    assert_optimum(trace, case)


_RULES = (
    Rule(
        "ends",
        "end by itself",
        "stop when there is nothing new to try: count the steps, or skip what `search.seen`.",
        lambda subject, case: _lacks("stall", subject, case),
        _plain,
        basic=True,
    ),
    Rule(
        "runs",
        "score a subset, and return a State or None",
        "score subsets through `search`, and return one of its states or nothing. Mind that "
        "expand gives no children once none are left. To refuse a problem, raise ss.OptionError.",
        _runs,
        _plain,
        basic=True,
        vital=True,
    ),
    Rule(
        "stays-in-space",
        "ask only for positions that exist",
        "take positions from range(search.n_features), which ends one below n_features.",
        lambda subject, case: _lacks("outside", subject, case),
        _plain,
        basic=True,
    ),
    Rule(
        "keeps-nothing",
        "keep nothing between runs",
        "hold all that a run learns in local variables of `run`, not in the object, its class or "
        "its module; and make no generator of your own, but draw from search.rng.",
        _keeps_nothing,
        # What a class or module remembers from other checks cannot cover a size that they lack.
        lambda subject: subject.stages(
            reshape=Landscape.without_ties, sizes=((2, 3), (4, 6), (7, 7))
        ),
        basic=True,
    ),
    Rule(
        "repeats",
        "repeat itself under one seed",
        "draw from search.rng alone, never from `random`, `numpy.random` or the clock.",
        _repeats,
        _plain,
        basic=True,
    ),
    Rule(
        "budget",
        "let a spent budget end it",
        "write `except Exception:`, not a bare `except:` or `except BaseException:`, and do not "
        "return from `finally`.",
        _lets_budget_through,
        _plain,
    ),
    Rule(
        "resumes",
        "take the same path when it is stopped and resumed",
        "let the path depend on scores and search.rng alone. A stop skips the rest of `run`, so "
        "keep nothing outside it that needs tidying up.",
        _resumes,
        _plain,
    ),
    Rule(
        "one-feature",
        "cope with a single feature",
        "there may be nothing to swap, remove or cross over; test for that, and return.",
        _copes,
        lambda subject: subject.stages("monotone", reshape=Landscape.without_ties, sizes=((1, 1),)),
    ),
    Rule(
        "ties",
        "cope with equal scores",
        "move only to a strictly higher score, or remember where you have been; and do not divide "
        "by a spread of scores, or sort on (score, anything that has no order).",
        _copes,
        lambda subject: subject.stages(
            "flat",
            "parity",
            "rugged",
            reshape=lambda each: each.rescaled(lambda x: 1 + (x + 5) // 6),
        ),
    ),
    Rule(
        "negative-scores",
        "cope with negative scores",
        "start the best score at -math.inf, not 0; and use ranks or differences, not the scores "
        "themselves, as weights and in ratios.",
        _takes_negative_scores,
        lambda subject: subject.stages(reshape=_below_zero),
    ),
    Rule(
        "tight-bounds",
        "cope with any min_size and max_size",
        "expand gives no children past search.max_size or below search.min_size, so test for an "
        "empty sequence; and the two may be equal.",
        _copes,
        lambda subject: subject.stages(keywords=drawing.bounds, reshape=Landscape.without_ties),
    ),
    Rule(
        "constraints",
        "cope with required, excluded and grouped features, a start and accept",
        "with required features search.min_size may be 0, and the empty subset has a score. "
        "search.start may have any size, and search.best is None until an answer is scored.",
        _copes,
        lambda subject: subject.stages(
            keywords=drawing.constraints, reshape=Landscape.without_ties
        ),
    ),
    Rule(
        "honest-optimum",
        "be right when it says that its answer is optimal",
        "call search.declare_optimal() only when no unscored subset can beat search.best.",
        _declares_truly,
        lambda subject: subject.stages(keywords=drawing.constraints),
    ),
)


def strategy_checks(
    strategy: Any,
    *,
    claims: str | Iterable[str] = (),
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float = _TIMEOUT,
    case: Case | None = None,
) -> list[Check]:
    """The checks of `check_strategy` one by one, as parameters for pytest."""
    subject = StrategySubject(strategy, timeout)
    rules = [*_RULES, *rules_of_claims(subject.plugin, claims)]
    return checks_of(subject, rules, only, examples, case)


def check_strategy(
    strategy: Any,
    *,
    claims: str | Iterable[str] = (),
    only: str | Iterable[str] | None = None,
    examples: int | None = None,
    timeout: float = _TIMEOUT,
    case: Case | None = None,
) -> list[Outcome]:
    """Check that a strategy keeps the contract, and whatever more it claims.

    Args:
        strategy: A strategy, its class or its spec.
        claims: Claims to check, besides those in the strategy's attribute `claims`: any of
            `CLAIMS`.
        only: The names of the checks to make; by default all.
        examples: Cases for each check. By default up to 120, and fewer for a slow strategy.
        timeout: Seconds after which one run, on at most seven features, counts as hung.
        case: Try this case alone.

    Raises:
        AssertionError: For each check that fails, it says what went wrong and what to change, and
            gives the smallest case found, with code that reproduces it.

    Examples:
        >>> check_strategy("sfs", only="ties", examples=30)[0].status
        'passed'
    """
    __tracebackhide__ = True
    return assert_passes(
        strategy_checks(
            strategy, claims=claims, only=only, examples=examples, timeout=timeout, case=case
        )
    )
