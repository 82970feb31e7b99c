"""Bayesian optimization: for when each score is dear."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

import statesearch as ss
from statesearch_strategies.gaussian_process import Floats, GaussianProcess
from statesearch_strategies.random_moves import random_subset

_STEPS_A_FEATURE, _MOST_STEPS = 5, 100
_FOUNDERS, _SIZES_OF_FOUNDERS = 8, 64
_MOST_STATES = 256  # The model's time grows with the cube of their number.
_STARTS, _CLIMBS, _MOVES = 2, 3, 100
_MOST_LEARNING_STEPS = 4  # There is one for each new score.
_DRAWS = 200  # Random subsets in a row that are known or out of bounds, before it gives up.


@attrs.frozen(kw_only=True)
class Bayesian:
    """Model the scores so far, and score the subset whose expected improvement is highest.

    It also learns from what other searches left in the journal, and reports each feature's effect.
    Source: Jones, Schonlau and Welch 1998; for batches, Ginsbourger, Le Riche and Carraro 2010.
    """

    steps: int | None = ss.option(
        None, "Subsets to score. By default max_evaluations, or 5 a feature, up to 100.", at_least=1
    )
    patience: int | None = ss.option(
        200, "Subsets without a new best before it stops; none for no limit.", at_least=1
    )
    batch: int = ss.option(1, "Subsets asked for at once; at first, at least 8.", at_least=1)
    helper: str | Any = ss.option(
        "extra-trees", "With a table, a quick evaluator whose ranking it starts from; or none."
    )

    claims = ("reaches-bounds", "takes-feasible")

    def run(self, search: ss.Search) -> None:
        steps = self.steps or search.evaluations_left
        if steps == math.inf:
            steps = min(_STEPS_A_FEATURE * search.n_features, _MOST_STEPS)
        guess = self._guess(search)
        model, recalled = GaussianProcess(guess), search.recall()
        known, stale = {state.subset: state for state in recalled}, 0
        proposals = _founders(search, guess, recalled, max(_FOUNDERS, self.batch))
        while proposals := proposals[: int(min(steps - len(search.history), len(proposals)))]:
            best = search.best
            search.evaluate_many(proposals)
            stale = stale + len(proposals) if search.best == best else 0
            if search.covered or stale >= (self.patience or math.inf):
                return
            n_before = len(known)
            known |= {state.subset: state for state in search.history}
            proposals = self._propose(
                search, model, known, min(len(known) - n_before, _MOST_LEARNING_STEPS)
            )

    def _guess(self, search: ss.Search) -> Floats:
        """How much each feature matters to the helper: its importance, or else its score alone."""
        if search.data is None or self.helper in (None, "none"):
            return np.zeros(search.n_features)
        try:
            helper = search.helper(self.helper)
        except ss.DataError:  # The table is one that only the user's own estimator can read.
            return np.zeros(search.n_features)
        merits = helper.details(search.full).importances
        if merits is None:
            merits = _finite(np.array(helper.many([at] for at in search.full)))
        guess: Floats = np.sqrt(merits - merits.min())
        return guess

    def _propose(
        self,
        search: ss.Search,
        model: GaussianProcess,
        known: dict[ss.Subset, ss.State],
        n_new: int,
    ) -> list[ss.Subset]:
        states = list(known.values())
        if len(states) > _MOST_STATES:  # The best, and the latest.
            half = _MOST_STATES // 2
            states = sorted(states[:-half], reverse=True)[:half] + states[-half:]
        masks = np.array([state.subset.mask(search.n_features) for state in states], float)
        raw = _finite(np.array([state.score for state in states]))
        scores = _standardized(_standardized(raw) + _standardized(_ranks(raw)))
        model.learn(masks, scores, max(n_new, 1))
        effects = model.effects(masks[scores.argmax()], raw)
        search.report(effects=dict(zip(search.names, effects.tolist(), strict=True)))

        # Idle features hide the gains of others, so each costs a little, by a new draw each time.
        sizes, believed = masks.sum(axis=1), model.predict(masks)[0]
        cost = search.rng.exponential() / max(sizes[believed.argmax()], 1)
        # It climbs from the states that the model believes best, so that noise misleads it less.
        merits = believed - cost * sizes
        order = np.argsort(-merits, kind="stable").tolist()
        starts = list(
            itertools.islice((i for i in order if search.within_bounds(states[i])), _STARTS)
        )
        improvement = functools.partial(_expected_improvement, model, cost, merits.max())
        taken, proposals = set(known), list[ss.Subset]()
        while len(proposals) < self.batch:
            climbs = (_climb(search, improvement, masks[at], model.weights, taken) for at in starts)
            _, subset = max(itertools.chain(*climbs), key=lambda it: it[0], default=(0, None))
            if subset is None and (subset := next(_new_at_random(search, taken), None)) is None:
                break
            taken.add(subset)
            proposals.append(subset)
            if len(proposals) < self.batch:  # Suppose that it scores as expected, and no better.
                masks = np.vstack([masks, subset.mask(search.n_features)])
                scores = np.append(scores, min(model.predict(masks[-1:])[0][0], believed.max()))
                model.condition(masks, scores)
        return proposals


def _founders(
    search: ss.Search, guess: Floats, recalled: list[ss.State], count: int
) -> list[ss.Subset]:
    """The user's start, the journal's best, the helper's favourites, and then random subsets."""
    subsets = [search.repair(search.start)] if search.start else []
    subsets += [state.subset for state in sorted(filter(search.within_bounds, recalled))[-1:]]
    if guess.any():
        sizes = np.geomspace(max(search.min_size, min(2, search.max_size)), search.max_size, 6)
        favourites = np.argsort(-guess, kind="stable").tolist()
        subsets += [search.repair(favourites[: round(size)]) for size in sizes]
    subsets = list(dict.fromkeys(filter(search.within_bounds, subsets)))
    fresh = _new_at_random(search, {*subsets, *(state.subset for state in recalled)})
    subsets += itertools.islice(fresh, max(count - len(subsets) - len(recalled), 0))
    return subsets or [search.repair(search.start)]


def _new_at_random(search: ss.Search, taken: set[ss.Subset]) -> Iterator[ss.Subset]:
    misses = 0
    while (misses := misses + 1) < _DRAWS:
        subset = search.repair(random_subset(search, _SIZES_OF_FOUNDERS))
        if subset not in taken and search.within_bounds(subset):
            taken, misses = taken | {subset}, 0
            yield subset


def _expected_improvement(
    model: GaussianProcess, cost: float, best: float, masks: Floats
) -> Floats:
    """s (z Phi(z) + phi(z)), where z is the expected lead over `best` in deviations s."""
    mean, deviation = model.predict(masks)
    z = (mean - cost * masks.sum(axis=1) - best) / deviation
    below = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in z.tolist()])
    gains: Floats = deviation * (z * below + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))
    return gains


def _climb(
    search: ss.Search,
    improvement: Callable[[Floats], Floats],
    mask: Floats,
    weights: Floats,
    taken: set[ss.Subset],
) -> Iterator[tuple[float, ss.Subset]]:
    """New subsets within bounds, each a move from the last, and of higher expected improvement."""
    reached = -math.inf
    for _ in range(_CLIMBS):
        moves = _moves(search, mask, weights)
        gains = improvement(moves)
        ranked = ((at, ss.Subset.from_mask(moves[at] > 0)) for at in np.argsort(-gains))
        fresh = ((at, it) for at, it in ranked if it not in taken and search.within_bounds(it))
        at, subset = next(fresh, (None, None))
        if at is None or subset is None or gains[at] <= reached:
            return
        mask, reached = moves[at], gains[at]
        yield reached, subset


def _moves(search: ss.Search, mask: Floats, weights: Floats) -> Floats:
    """Masks: each removal, the additions that matter most, and some swaps."""
    rng, inside, outside = search.rng, np.flatnonzero(mask), np.flatnonzero(mask == 0)
    favoured = outside[np.argsort(rng.exponential(1 / weights[outside]))[:_MOVES]]
    first = np.concatenate([rng.permutation(inside)[:_MOVES], favoured])
    n_swaps = min(_MOVES, len(inside) * len(outside))
    moves = np.tile(mask, (len(first) + n_swaps, 1))
    moves[np.arange(len(first)), first] = 1 - mask[first]
    if n_swaps:
        swaps = np.arange(len(first), len(moves))
        moves[swaps, rng.choice(inside, n_swaps)] = 0
        moves[swaps, rng.choice(favoured, n_swaps)] = 1
    return moves


def _finite(scores: Floats) -> Floats:
    """A subset that failed counts as the worst that did not."""
    finite = scores[np.isfinite(scores)]
    return scores.clip(finite.min(), finite.max()) if len(finite) else np.zeros(len(scores))


def _ranks(scores: Floats) -> Floats:
    ordered = np.sort(scores)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / 2


def _standardized(values: Floats) -> Floats:
    shifted = values / 2 - values.min() / 2  # Halved and scaled, so that nothing overflows.
    shifted /= shifted.max() or 1
    standardized: Floats = (shifted - shifted.mean()) / (shifted.std() or 1)
    return standardized
