"""Sets up one branch of a quadratic score for the kernel in `leaps`, and reads what it found."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.scorers import Branch, Explored
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.evaluators.linear.best_subset import leaps
from statesearch.evaluators.linear.best_subset.quadratic import LEAST_PIVOT, Fit, QuadraticScorer
from statesearch.evaluators.linear.factoring import inverse_factor

_RIDGE = 1e-9  # Gives collinear columns an inverse, for bounds only.
_EPSILON = float(np.finfo(np.float64).eps)


def explore(
    scorer: QuadraticScorer,
    base: Subset,
    free: Sequence[Subset],
    floors: Mapping[int, float],
    most: int,
) -> Explored:
    blocks = [scorer.columns(each) for each in (base, *free)]
    problem, fits, bounds = _prepare(scorer, blocks)
    losses = np.full(max(floors) + 2, -math.inf)
    for count, floor in floors.items():
        loss = scorer.loss_at(floor)
        losses[count + 1] = loss + 1e-9 * abs(loss) + 1e-10  # The floor was rounded.
    members = np.zeros((len(losses), len(blocks)), bool)
    leaders = leaps.Leaders(losses, members, np.empty(len(losses)))
    left = np.zeros((len(blocks), len(blocks)), np.int8)
    n_opened, n_left = leaps.explore(
        problem, fits, bounds, leaders, leaps.Path.of(len(blocks)), left, most
    )
    members[1, 0] = 0 in floors
    found = [
        base | [each for at in np.flatnonzero(row[1:]).tolist() for each in free[at]]
        for row in members[members[:, 0]]
    ]
    branches = [
        Branch(*(np.flatnonzero(row[1:] == role).tolist() for role in (leaps.FIXED, leaps.FREE)))
        for row in left[:n_left]
    ]
    return Explored(list(map(State, found, scorer.score_many(found).tolist())), branches, n_opened)


def _prepare(
    scorer: QuadraticScorer, blocks: list[list[int]]
) -> tuple[leaps.Problem, leaps.Factor, leaps.Factor]:
    matrices, terms = scorer.matrices, scorer.terms
    columns: Ints = np.array([each for block in blocks for each in block], np.intp)
    n, vectors = len(columns), matrices.vectors[:, columns]
    whole = matrices.between(columns, columns)
    whole += (columns[:, None] == columns) * matrices.ridges[columns]
    factor = inverse_factor(whole, floor=LEAST_PIVOT)
    fit = Fit.of(factor[:, None], vectors[:, None])
    lowest, nullity, slack = 1 - scorer.values(fit)[0], n - int(fit.ranks[0]), 0.0
    if nullity:
        # A ridge takes its product with the squared slopes from a form.
        slack = 100 * _RIDGE * np.square(factor.mT @ factor @ vectors).sum()
        factor = inverse_factor(whole * (1 + _RIDGE * np.eye(n)))
        fit = Fit.of(factor[:, None], vectors[:, None])
    inverse = factor.mT @ factor
    inflation = (inverse * whole).diagonal(axis1=1, axis2=2).max(initial=1.0)
    slack += 4 * _EPSILON * n * inflation * max(1 - lowest, 1)

    # The kernel has one vector to a matrix, so a matrix of several is repeated.
    n_vectors = vectors.shape[2]

    def factor_of(squares: Floats, own: Floats, forms: Floats, logs: Floats, sign: float) -> Any:
        own, spread = own.mT.reshape(terms.forms.size, n), float(terms.determinants @ logs)
        return leaps.Factor.of(squares.repeat(n_vectors, axis=0), own, forms.ravel(), spread, sign)

    widths = list(map(len, blocks))
    problem = leaps.Problem(
        starts=np.cumsum([0, *widths]),
        form_weights=terms.forms.ravel(),
        determinant_weights=terms.determinants.repeat(n_vectors) / n_vectors,
        takes_roots=terms.takes_roots,
        least_pivot=LEAST_PIVOT,
        prices=scorer.prices(np.arange(n + 1)),
        fewest=np.cumsum([0, *sorted(widths[1:])]),
        nullity=nullity,
        slack=float(slack),
        perfect=scorer.perfect,
        lowest=float(lowest),
    )
    forms, logs = fit.forms[:, 0], fit.log_determinants[:, 0]
    fits = factor_of(whole, vectors, 0 * forms, 0 * logs, 1.0)
    return problem, fits, factor_of(inverse, inverse @ vectors, forms, logs, -1.0)
