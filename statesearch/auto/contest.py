"""Which searches `auto` runs, and which of them wins."""

import math
from typing import Any

import attrs

from statesearch.auto.learners import Learners, count_columns, suits_additive
from statesearch.auto.optimism import PRICE_BETWEEN_SEARCHES, choose_size
from statesearch.auto.searches import Candidate, Searches
from statesearch.engine.answer import answered_at
from statesearch.engine.result.result import Result
from statesearch.specs import make_strategy, spec_of

_FEW_FEATURES = 20
# On this many rows, one forest tries each feature often enough to narrow them down to so few.
_ROWS_TO_SCREEN, _FEWEST_SCREENED = 1000, 1000
_MOST_EXHAUSTIVE = 8  # Features.
_MOST_NEIGHBOURS = 3000  # Rows; k-NN's time grows with their square.
# Ridge gives a second opinion on subsets of up to this many features, and a fifth of the rows.
_MOST_FOR_AN_OPINION, _MOST_COLUMNS_FOR_AN_OPINION = 100, 500
_POOL = 300  # The best single features, to which a forward search on a wide table keeps.
_WITHIN_REACH = 1.15  # A linear learner whose loss is higher, against the trees', is not searched.


@attrs.frozen
class Ruling:
    """The candidates, the winner first.

    Attributes:
        is_noise: Whether none of them beats the baseline.
        remark: Why there is only one.
    """

    candidates: list[Candidate]
    is_noise: bool = False
    remark: str = ""


def choose_everything(searches: Searches) -> Ruling:
    """Trees eliminate features, and linear learners challenge them where they come near."""
    shape = searches.shape
    learners = Learners.of(searches.data, searches.settings.seed, smooth=True)
    trees = _eliminate_with_trees(searches, learners)
    found = [] if trees is None else [trees]
    if not found or not searches.is_over:
        found += _add_with_a_linear_learner(searches, learners, trees)

    def cost(candidate: Candidate) -> float:
        # On real tables, the trees' features suit other models better, so a near tie is theirs.
        lead = shape.error(candidate.loss) / 2 if candidate is trees else 0
        return candidate.loss - lead + PRICE_BETWEEN_SEARCHES * math.log(candidate.result.size)

    if any(each is not trees for each in found):
        to_beat = min(map(cost, found)) - PRICE_BETWEEN_SEARCHES * math.log(shape.n_features / 2)
        found += _eliminate_with_ridge(searches, [learners.heavy_ridge], to_beat)
    if not found:
        return compare_as_they_are(searches, [("best-first", learners.ridge)])
    found.sort(key=cost)
    if any(_is_convincing(searches, each.result) for each in found):
        is_alone = found == [trees] and not searches.is_over
        return Ruling(found, remark="the linear learners fell well short" if is_alone else "")
    return _settle_in_inner_folds(searches, learners, found)


def _eliminate_with_trees(searches: Searches, learners: Learners) -> Candidate | None:
    shape = searches.shape
    step = 0.2 if shape.n_features <= _FEW_FEATURES else 0.25
    kept = max(round(_FEWEST_SCREENED * (_ROWS_TO_SCREEN / shape.n_rows) ** 2), _FEWEST_SCREENED)
    first = f",first={kept}" if kept < (1 - step) * shape.n_features else ""
    result = searches.run(f"rfe:step={step},memory=0.5{first}", learners.trees, share=0.6)
    if result is None:
        return None
    own = searches.own_losses(result)
    expected = {size: shape.after_eliminating(loss, size) for size, loss in own.items()}
    guide = expected
    if not searches.is_over:
        # Each weak feature dilutes a small forest, though other models gain by it.
        opinions = _opinions_of_ridge(searches, learners, result)
        trust = min(min(own.values()) / max(min(opinions.values(), default=1), 1e-9), 1) ** 2
        least = min(opinions.values(), default=0)
        last = opinions[max(opinions)] if opinions else 0
        guide = {size: expected[size] + trust * (opinions.get(size, last) - least) for size in own}
    size = choose_size(guide, shape.error(min(own.values())))
    return Candidate(_answering(searches, result, size), expected[size])


def _opinions_of_ridge(searches: Searches, learners: Learners, result: Result) -> dict[int, float]:
    most = min(_MOST_FOR_AN_OPINION, searches.data.n_rows // 5)
    states = {n: state for n, state in result.by_size.items() if n in searches.sizes}
    return {
        size: searches.loss(learners.ridge, state.subset)
        for size, state in states.items()
        if len(state.subset) <= most
        and count_columns(searches.data, state.subset) <= _MOST_COLUMNS_FOR_AN_OPINION
    }


def _add_with_a_linear_learner(
    searches: Searches, learners: Learners, trees: Candidate | None
) -> list[Candidate]:
    """Forward selection with ridge, or additive if it gets far more from the trees' answer."""
    shape, evaluator = searches.shape, learners.ridge
    if trees is not None:
        subset = trees.result.subset
        straight = bent = searches.loss(learners.ridge, subset)
        if suits_additive(searches.data, searches.usable):
            bent = searches.loss(learners.additive, subset)
        if bent < straight - shape.error(straight) / 2:
            evaluator = learners.additive
        if min(straight, bent) > _WITHIN_REACH * trees.loss:
            return []
    pool = f",pool={_POOL}" if shape.n_features > 2 * _POOL else ""
    result = searches.run(f"forward:gain={shape.chance_gain:.2g}{pool}", evaluator, share=0.7)
    if result is None:
        return []
    return [Candidate(result, shape.after_adding(1 - result.score, result.size - searches.n_fixed))]


def _eliminate_with_ridge(searches: Searches, ridges: list[str], to_beat: float) -> list[Candidate]:
    """Where many features each matter a little, ridge on all of them beats any short list."""
    shape = searches.shape
    if min(shape.n_features, searches.sizes[-1]) <= _FEW_FEATURES or searches.is_over:
        return []
    ridges = [each for each in ridges if searches.least_loss(each) < to_beat]
    if not ridges:
        return []
    loss, ridge = min((searches.loss(each, searches.usable), each) for each in ridges)
    if loss + shape.error(loss) / 2 > min(to_beat, 1):
        return []
    result = searches.run("rfe:step=0.3", ridge, share=0.3)
    # Its own scores fall with every step, whatever is dropped, so they cannot tell the size.
    if result is None or not (
        losses := searches.nested_losses(result, searches.own_losses(result))
    ):
        return []
    size = choose_size(losses, shape.error(min(losses.values())))
    shortfall = losses[size] - losses[max(losses)]
    return [Candidate(_answering(searches, result, size), loss + max(shortfall, 0))]


def _is_convincing(searches: Searches, result: Result) -> bool:
    beats = searches.shape.beats_baseline
    return any(beats(1 - state.score, size) for size, state in result.by_size.items())


def _settle_in_inner_folds(
    searches: Searches, learners: Learners, found: list[Candidate]
) -> Ruling:
    """The own scores could be chance, so each search is repeated with rows held out."""
    shape, settled = searches.shape, []
    for candidate in found:
        if not (losses := searches.nested_losses(candidate.result, [candidate.result.size])):
            return Ruling(found)
        settled.append(Candidate(candidate.result, losses[candidate.result.size]))
    ridges, to_beat = [learners.ridge, learners.heavy_ridge], min(each.loss for each in settled)
    settled += _eliminate_with_ridge(searches, ridges, to_beat)
    settled.sort(key=lambda candidate: candidate.loss)
    if settled[0].loss < 1 - 4 / shape.n_rows:  # Two standard errors, for a loss near 1.
        return Ruling(settled)
    # No feature can earn so much, so this stops at the smallest size within bounds.
    if smallest := searches.run("forward:gain=100", learners.ridge):
        settled.insert(0, Candidate(smallest, shape.after_adding(1 - smallest.score, 1)))
    return Ruling(settled, is_noise=True)


def _answering(searches: Searches, result: Result, size: int) -> Result:
    """The same search with its answer at this size, under a spec that gives that answer."""
    if len(searches.sizes) == 1:
        return result
    strategy = attrs.evolve(make_strategy(result.strategy), answer=size - searches.n_fixed)  # type: ignore[misc]
    return attrs.evolve(answered_at(result, size), strategy=spec_of("strategy", strategy))


def pairs_to_compare(searches: Searches, strategy: Any, evaluator: Any) -> list[tuple[Any, Any]]:
    """The searches to try when something is named, or a setting speaks of the table's metric."""
    data, n_features = searches.data, searches.shape.n_features
    if evaluator is not None:
        if n_features <= _MOST_EXHAUSTIVE:
            return [("exhaustive", evaluator)]
        return [("best-first", evaluator), ("rfe:step=0.25", evaluator)]
    learners = Learners.of(data, searches.settings.seed, smooth=not speaks_of_scores(searches))
    linear = [learners.ridge]
    if suits_additive(data, searches.usable):
        linear.append(learners.additive)
    if strategy is None:
        forward = [("best-first", each) for each in linear]
        if n_features <= _FEW_FEATURES:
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
        if (result := searches.run(*pair, share=1 / (len(pairs) - done))) is not None:
            found.append(Candidate(result, 1 - result.score))
    if not found:
        raise searches.refusals[0]

    def cost(candidate: Candidate) -> tuple[bool, float, int]:
        return candidate.result.stopped != "target_score", candidate.loss, candidate.result.size

    return Ruling(sorted(found, key=cost))
