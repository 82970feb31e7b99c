"""Which searches `auto` runs, and which of them wins. docs/auto.md gives the rule."""

import math
from typing import Any

import attrs
import numpy as np

from statesearch.auto import candidates
from statesearch.auto.candidates import FEW, MOST_ROWS, SAMPLE
from statesearch.auto.learners import Learners
from statesearch.auto.losses import PRICE
from statesearch.auto.searches import Candidate, Searches
from statesearch.core.subset import Subset
from statesearch.evaluators.blend.members import WIDE, is_like_text, suits_additive, suits_boosting
from statesearch.machine.deadline import seconds_left

_MOST_EXHAUSTIVE = 8  # Features.
_MOST_NEIGHBOURS = 3000  # Rows; k-NN's time grows with their square.
_FEWEST_BOOSTED = 2500  # Rows. With fewer, the forest ranks features as well, and more steadily.
_MOST_BOOSTED_AT_FIRST = 3 * SAMPLE  # Rows. Of fewer, a sample would save too little.


@attrs.frozen
class Ruling:
    """The candidates, the winner first.

    Attributes:
        is_noise: Whether none of them beats the baseline.
    """

    candidates: list[Candidate]
    is_noise: bool = False


def choose_everything(whole: Searches) -> Ruling:
    """Trees eliminate features, and linear learners challenge them where they come near."""
    found, is_text = [], is_like_text(whole.data)
    if is_text:
        found = candidates.eliminate_with_lasso(whole)
        if found and not _trees_do_better(whole, found[0]):
            return Ruling(found)
        commonest = np.argsort(-whole.data.store.count_nonzero(), kind="stable")[:WIDE]
        whole = whole.among(Subset([*commonest, *(at for it in found for at in it.result.subset)]))
    ruling = _hold_contest(whole, found, is_text)
    is_sampled = whole.data.n_rows > _MOST_BOOSTED_AT_FIRST
    if not is_sampled or whole.is_over or not suits_boosting(whole.data):
        return ruling
    # A sample can hide a rare feature or an interaction. Two fits tell whether it did.
    tall = whole.on_sample(MOST_ROWS)
    if candidates.lacks_features(tall, ruling.candidates[0].result.subset):
        boosted = candidates.eliminate_with_boosting(tall)
        if boosted and _is_convincing(tall, boosted):
            return _settle_by_boosting(tall, boosted, ruling.candidates[:1])
    return ruling


def _hold_contest(whole: Searches, found: list[Candidate], is_text: bool) -> Ruling:
    searches = whole.on_sample(SAMPLE)
    boosting = whole if whole.data.n_rows <= _MOST_BOOSTED_AT_FIRST else searches

    def on_the_sample() -> list[Candidate]:
        trees = candidates.eliminate_with_trees(searches)
        if is_text or (trees and (searches.is_over or seconds_left() < trees[0].result.seconds)):
            return trees
        return trees + candidates.add_with_least_squares(searches, next(iter(trees), None))

    def by_boosting() -> Candidate | None:
        n_rows = max(whole.shape.n_rows, whole.data.n_rows / 4)  # However rare a class is.
        is_worth = n_rows >= _FEWEST_BOOSTED and suits_boosting(whole.data) and not whole.is_over
        return candidates.eliminate_with_boosting(boosting) if is_worth else None

    of_sample, boosted = whole.each(lambda work: work(), [on_the_sample, by_boosting])
    found += of_sample
    if len(of_sample) > 1:
        best = min(found, key=lambda each: _cost(searches, each))
        # Ridge tends to keep half of the features, and must pay for them.
        growth = searches.shape.n_features / 2 / max(best.result.size, 1)
        to_beat = best.loss - _price(searches, best) * math.log(growth)
        found += candidates.eliminate_with_ridge(searches, [searches.learners.heavy_ridge], to_beat)
    if not found:
        return compare_as_they_are(searches, [("best-first", searches.learners.ridge)])
    is_convincing = any(_is_convincing(searches, each) for each in found)
    if boosted and (is_convincing or _is_convincing(boosting, boosted)):
        return _settle_by_boosting(boosting, boosted, found)
    if is_convincing:
        return Ruling(sorted(found, key=lambda each: _cost(searches, each)))
    return _settle_in_inner_folds(searches, found)


def _trees_do_better(whole: Searches, lasso: Candidate) -> bool:
    """Whether a forest gets more from a few of the lasso's features than that gets from all."""
    searches, states = whole.on_sample(SAMPLE), lasso.result.by_size
    few = states[max((size for size in states if 0 < size <= 3 * FEW), default=min(states))].subset
    return not whole.is_over and searches.loss(searches.learners.trees, few) < lasso.loss


def _is_forest(candidate: Candidate) -> bool:
    return candidate.result.evaluator.startswith("extra-trees")


def _price(searches: Searches, candidate: Candidate) -> float:
    return PRICE + searches.shape.error(candidate.loss) / 2


def _cost(searches: Searches, candidate: Candidate) -> float:
    """A near tie goes to the forest, whose features suit other models best on real tables."""
    lead = _is_forest(candidate) * searches.shape.error(candidate.loss) / 2
    price = _price(searches, candidate) * math.log(candidate.result.size or 1)
    return candidate.loss - lead + price


def _is_convincing(searches: Searches, candidate: Candidate) -> bool:
    losses = searches.own_losses(candidate.result)
    return any(searches.shape.beats_baseline(loss, size) for size, loss in losses.items())


def _settle_by_boosting(searches: Searches, boosted: Candidate, others: list[Candidate]) -> Ruling:
    """The same learner on the same rows tells answers apart far better than their own losses."""
    found = []
    for each in reversed(others):
        loss, size = each.loss, each.result.size
        if not searches.is_over:
            own = math.inf if _is_forest(each) else loss  # A line may do what no trees can.
            loss = searches.loss(candidates.quick_booster(searches), each.result.subset)
            loss = min(searches.shape.after_eliminating(loss, size), own)
        found.append(Candidate(each.result, loss))
    found.append(boosted)  # Last, since in a tie a quicker learner serves better.
    smallest = min(each.result.size for each in found)

    def cost(it: Candidate) -> float:
        luck = (it.result.size > smallest) * searches.shape.error(it.loss) / 2
        return it.loss + luck + PRICE * math.log(it.result.size or 1)

    return Ruling(sorted(found, key=cost))


def _settle_in_inner_folds(searches: Searches, found: list[Candidate]) -> Ruling:
    """The own scores could be chance, so each search is repeated with rows held out."""
    learners, settled = searches.learners, []
    for candidate in found:
        if not (losses := searches.nested_losses(candidate.result, [candidate.result.size])):
            return Ruling(sorted(found, key=lambda each: _cost(searches, each)))
        settled.append(Candidate(candidate.result, losses[candidate.result.size]))
    ridges, to_beat = [learners.ridge, learners.heavy_ridge], min(each.loss for each in settled)
    settled += candidates.eliminate_with_ridge(searches, ridges, to_beat)
    settled.sort(key=lambda candidate: candidate.loss)
    if searches.shape.is_signal(settled[0].loss):
        return Ruling(settled)
    # No feature can earn so much, so this stops at the smallest size within bounds.
    if smallest := searches.run("forward:gain=100", learners.ridge):
        settled.insert(0, Candidate(smallest, searches.shape.after_adding(1 - smallest.score, 1)))
    return Ruling(settled, is_noise=True)


def pairs_to_compare(
    searches: Searches, strategy: Any, evaluator: Any, scoring: str
) -> list[tuple[Any, Any]]:
    """The searches to try when something is named, or a setting speaks of the table's metric."""
    data, n_features = searches.data, searches.shape.n_features
    if evaluator is not None:
        if n_features <= _MOST_EXHAUSTIVE:
            return [("exhaustive", evaluator)]
        return [("best-first", evaluator), ("rfe:step=0.25", evaluator)]
    learners = Learners.of(data, searches.settings.seed, scoring)
    linear = [learners.ridge]
    if suits_additive(data, searches.usable):
        linear.append(learners.additive)
    if strategy is None:
        forward = [("best-first", each) for each in linear]
        if n_features <= FEW:
            return [*forward, ("best-first", learners.trees), ("rfe:memory=0.5", learners.trees)]
        return [*forward, ("rfe:step=0.25,memory=0.5", learners.trees)]
    suits_knn = data.weights is None and data.n_rows <= _MOST_NEIGHBOURS
    return [(strategy, each) for each in (*linear, learners.knn if suits_knn else learners.trees)]


def speaks_of_scores(searches: Searches) -> bool:
    """Whether a setting gives an amount of the score, which is then in the usual metric."""
    settings = searches.settings
    return any(x is not None for x in (settings.penalty, settings.tolerance, settings.target_score))


def compare_as_they_are(searches: Searches, pairs: list[tuple[Any, Any]]) -> Ruling:
    """Each search keeps its own answer, and the best score wins."""
    found: list[Candidate] = []
    for done, pair in enumerate(pairs):
        if found and searches.is_over:
            break
        if (result := searches.run(*pair, part=1 / (len(pairs) - done))) is not None:
            found.append(Candidate(result, 1 - result.score))
    if not found:
        raise searches.refusals[0]

    def cost(candidate: Candidate) -> tuple[bool, float, int]:
        return candidate.result.stopped != "target_score", candidate.loss, candidate.result.size

    return Ruling(sorted(found, key=cost))
