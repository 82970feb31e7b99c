"""The searches that `auto` may run. Each gives an answer, and the loss to expect of it."""

import contextlib
import functools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from statesearch.auto.losses import PRICE, choose_size
from statesearch.auto.searches import Candidate, Searches
from statesearch.core.subset import Subset
from statesearch.engine.answer import answered_at
from statesearch.engine.result.result import Result
from statesearch.engine.search import make_strategy
from statesearch.errors import DataError, OutOfTimeError
from statesearch.evaluators.blend.members import (
    QUICK_RATE,
    WIDE,
    count_columns,
    suits_additive,
    suits_ridge,
)
from statesearch.machine.deadline import deadline, seconds_left
from statesearch.plugins.specs import spec_of

SAMPLE = 10_000  # Rows. The forest and least squares gain little from more.
MOST_ROWS = 250_000  # Of a search or a fold. A loss's standard error is then under half the PRICE.
FEW = 20  # Features.
_POOL = 300  # Columns of a quick fit by least squares, or features in a quick step.


def eliminate_with_trees(searches: Searches) -> list[Candidate]:
    """Each weak feature dilutes a small forest, so ridge has a say in the size."""
    shape, learners = searches.shape, searches.learners
    kept = max(round(WIDE * (WIDE / shape.n_rows) ** 2), WIDE)
    first = f",first={kept}" if kept < 0.75 * len(searches.usable) else ""
    step = 0.25 if shape.n_features > FEW else 0.2  # Of few, it must skip hardly any size.
    result = searches.run(f"rfe:step={step},memory=0.5{first}", learners.trees, part=0.5)
    if result is None or not (own := searches.own_losses(result)):
        return []
    of_ridge = {
        size: searches.loss(learners.ridge, subset)
        for size in ([] if searches.is_over else sorted(own))
        if len(subset := result.by_size[size].subset) <= searches.data.n_rows / 5
        and count_columns(searches.data, subset) <= _POOL
    }
    weight = min(min(own.values()) / max(min(of_ridge.values(), default=1), 1e-9), 1) ** 2
    last = of_ridge[max(of_ridge)] if of_ridge else 0
    least = min(of_ridge.values(), default=0)
    excess = {size: weight * (of_ridge.get(size, last) - least) for size in own}
    return [sized(searches, result, own, excess)]


def eliminate_with_boosting(searches: Searches) -> Candidate | None:
    first = f",first={_POOL // 3}" if len(searches.usable) > _POOL / 2 else ""
    with contextlib.suppress(OutOfTimeError, DataError), deadline(seconds_left() / 2, firm=True):
        result = searches.run(f"rfe:step=0.3{first}", quick_booster(searches))
        if result is not None and (own := searches.own_losses(result)):
            return sized(searches, result, own)
    return None


def lacks_features(searches: Searches, answer: Subset) -> bool:
    """Whether boosting gets more from all the features, by the price of e times as many."""
    loss = functools.partial(searches.loss, quick_booster(searches))
    with contextlib.suppress(OutOfTimeError, DataError), deadline(seconds_left() / 2, firm=True):
        own, of_all = searches.each(loss, [answer, searches.usable])
        return bool(own > of_all + PRICE)
    return False


def quick_booster(searches: Searches) -> str:
    return f"{searches.learners.boosted},rate={QUICK_RATE}"


def add_with_least_squares(searches: Searches, trees: Candidate | None) -> list[Candidate]:
    """Forward selection with ridge, or additive if it gets more from the trees' answer."""
    shape, learners = searches.shape, searches.learners
    evaluator = learners.ridge
    if trees is not None:
        straight = bent = searches.loss(learners.ridge, trees.result.subset)
        if suits_additive(searches.data, searches.usable):
            bent = searches.loss(learners.additive, trees.result.subset)
        if bent < straight - shape.error(straight) / 2:
            evaluator = learners.additive
        if min(straight, bent) > trees.loss + 2 * shape.error(trees.loss):
            return []
    pool = f",pool={_POOL}" if shape.n_features > 2 * _POOL else ""
    result = searches.run(f"forward:gain={shape.chance_gain:.2g}{pool}", evaluator, part=0.7)
    if result is None:
        return []
    return [Candidate(result, shape.after_adding(1 - result.score, result.size - searches.n_fixed))]


def eliminate_with_ridge(searches: Searches, ridges: list[str], to_beat: float) -> list[Candidate]:
    """Where many features each matter a little, ridge on all of them beats any short list."""
    shape = searches.shape
    if min(shape.n_features, searches.sizes[-1]) <= FEW or searches.is_over:
        return []
    if not suits_ridge(searches.data, searches.usable):
        return eliminate_with_lasso(searches, to_beat)
    loss, ridge = min((searches.loss(each, searches.usable), each) for each in ridges)
    if loss + shape.error(loss) / 2 > min(to_beat, 1):
        return []
    result = searches.run("rfe:step=0.3", ridge, part=0.3)
    # Its own scores fall with every step, whatever is dropped, so they cannot tell the size.
    if not (losses := result and searches.nested_losses(result, searches.own_losses(result))):
        return []
    size = choose_size(losses, shape.error(min(losses.values())))
    shortfall = losses[size] - losses[max(losses)]
    return [Candidate(_answering(searches, result, size), loss + max(shortfall, 0))]


def eliminate_with_lasso(searches: Searches, to_beat: float = 1.0) -> list[Candidate]:
    """The features that it gives slopes. Its loss on all features is that of choosing them."""
    lasso = searches.learners.lasso
    try:
        loss = searches.loss(lasso, searches.usable)
    except DataError:  # No rows can be held out.
        return []
    if loss >= to_beat or not searches.shape.is_signal(loss):
        return []
    importances = searches.scorer(lasso).details(searches.usable).importances
    size = searches.count(Subset(np.array(searches.usable.positions)[importances > 0]))
    # Among correlated columns a few proximal steps leave many small slopes, which tell little.
    size = min(size, searches.data.n_rows // 2, len(searches.usable) // 2)
    size = min(max(size, searches.sizes[0], searches.n_fixed + 1), searches.sizes[-1])
    free = size - searches.n_fixed
    step = min(max(math.floor(10 - 10 * size / len(searches.usable)), 1), 9) / 10  # Not past it.
    result = searches.run(f"rfe:step={step},first={max(free, 1)},answer={free}", lasso, part=0.5)
    return [] if result is None else [Candidate(result, max(loss, 1 - result.score))]


def eliminate_by_scoring(
    searches: Searches, blend: Any, found: list[Candidate]
) -> Candidate | None:
    """The answers, and as many features again, are narrowed down under the user's scoring."""
    kept, most = found[0].result.subset, max(2 * found[0].result.size, FEW // 3)
    for each in found:
        if sizes := [size for size in each.result.by_size if size <= most]:
            kept |= each.result.by_size[max(sizes)].subset
    searches = searches.among(kept)
    searches.shape = attrs.evolve(searches.shape, n_features=len(kept))
    result = searches.run("rfe:step=0.25,memory=0.5", blend)
    if result is None:
        return None
    perfect, baseline = blend.range_on(searches.data)
    own = searches.own_losses(result)
    own = {size: (perfect - 1 + it) / (abs(perfect - baseline) or 1) for size, it in own.items()}
    if own and np.isfinite(list(own.values())).all():
        # The user's score is the noisier, so a larger size than before must gain an error.
        before = min(own, key=lambda size: abs(size - found[0].result.size))
        bar = own[before] - searches.shape.error(own[before])
        losses = {size: loss for size, loss in own.items() if size <= before or loss < bar}
        result = sized(searches, result, losses).result
    return Candidate(result, 1 - result.score)


def sized(
    searches: Searches,
    result: Result,
    losses: Mapping[int, float],
    excess: Mapping[int, float] | None = None,
) -> Candidate:
    """An elimination's answer. The `excess` counts towards its size, but not towards its loss."""
    shape = searches.shape
    expected = {size: shape.after_eliminating(loss, size) for size, loss in losses.items()}
    curve = {size: loss + (excess[size] if excess else 0) for size, loss in expected.items()}
    size = choose_size(curve, shape.error(min(losses.values())))
    return Candidate(_answering(searches, result, size), expected[size])


def _answering(searches: Searches, result: Result, size: int) -> Result:
    """The same search with its answer at this size, under a spec that gives that answer."""
    if len(searches.sizes) == 1:
        return result
    strategy = attrs.evolve(make_strategy(result.strategy), answer=size - searches.n_fixed)  # type: ignore[misc]
    return attrs.evolve(answered_at(result, size), strategy=spec_of("strategy", strategy))
