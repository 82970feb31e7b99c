"""Regressions many subsets on fold after fold, each from the best start at hand.

A child starts from its parent's solution, and in later folds from its own in the fold before. No
fit depends on which others are made with it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.core.subset import Subset
from statesearch.evaluators.jit.switch import use_kernels
from statesearch.evaluators.linear.logistic.folds import Design, FoldColumns
from statesearch.evaluators.linear.logistic.likelihood import Likelihood
from statesearch.evaluators.linear.logistic.quasi_newton import (
    MOST_FOR_NEWTON,
    quasi_newton,
)
from statesearch.machine.cores import pieces, share
from statesearch.machine.deadline import checkpoint

_MOST_OUTPUTS = 1 << 23
_MOST_IN_CACHE = 1 << 16
_FEWEST_TO_PROJECT = 12  # With so many coefficients, the parent's Hessian repays its cost.
_DEAR_HESSIAN = 5e6  # In products. Removals then make do with the parent's.


class Regressions(NamedTuple):
    """Some subsets' regressions on one fold. `places` are their columns there."""

    fold: FoldColumns
    places: Ints
    solutions: Floats
    losses: Floats


def batches(design: Design, subsets: Sequence[Iterable[int]]) -> Iterator[tuple[Ints, Ints]]:
    """Subsets of one width, a bounded amount at a time: their positions, and their columns."""
    picks = [design.picks(subset) for subset in subsets]
    kinds: dict[tuple[int, bool], list[int]] = {}
    for at, columns in enumerate(picks):
        kinds.setdefault((len(columns), max(columns) < design.n_dense), []).append(at)
    at_once = max(_MOST_OUTPUTS // (design.n_rows * design.n_classes), 1)
    for alike in kinds.values():
        for start in range(0, len(alike), at_once):
            some = alike[start : start + at_once]
            yield np.array(some), np.array([picks[at] for at in some])


def fit_folds(
    design: Design, picks: Ints, parent: Subset, folds: Iterable[int]
) -> Iterator[Regressions]:
    """Fit subsets that each add to `parent`, or each take from it. It may be empty."""
    inherited = np.array([design.picks(parent)])
    numbers = np.union1d(picks, inherited)
    place_in_parent = np.full(numbers[-1] + 1, -1)
    place_in_parent[inherited] = np.arange(inherited.size)
    kept = place_in_parent[picks]
    own = shift = np.empty((0, 0, 0))
    for index in folds:
        checkpoint()
        fold = design.fold(index, numbers)
        rows, places, above = fold.train, fold.places(picks), fold.places(inherited)
        if own.shape[1] != rows.n_classes - 1 or not len(own):
            own = np.zeros((1, rows.n_classes - 1, inherited.size))
            shift = np.zeros((len(picks), rows.n_classes - 1, picks.shape[1]))
        if parent:
            _solve(rows, above, own)
        starts = np.where(kept[:, None] < 0, 0.0, own[0].T[kept].mT)
        removals = None
        can_project = own.size >= _FEWEST_TO_PROJECT and rows.affords_hessian(own.size)
        if can_project and picks.shape[1] < inherited.size:
            removals = _Removals.of(rows.hessian(above[0], own[0]), kept, inherited.size)
            starts = removals.project(np.tile(own.ravel(), (len(picks), 1))).reshape(starts.shape)
        solutions = np.ascontiguousarray(starts + shift)
        is_dear = own.size > MOST_FOR_NEWTON or len(rows.y) * own.size**2 > _DEAR_HESSIAN
        losses = _solve(rows, places, solutions, removals if is_dear else None)
        shift = solutions - starts
        yield Regressions(fold, places, solutions, losses)


@attrs.frozen(eq=False)
class _Removals:
    """The inverse of the parent's Hessian, as each child has it without some coefficients."""

    inverse: Floats
    kept: Ints
    gone: Ints
    blocks: Floats  # The inverse of the part of `inverse` that is gone.

    @classmethod
    def of(cls, hessian: Floats, columns: Ints, n_columns: int) -> "_Removals":
        is_kept = np.zeros((len(columns), n_columns), bool)
        np.put_along_axis(is_kept, columns, True, 1)
        is_kept = np.tile(is_kept, len(hessian) // n_columns)
        kept, gone = (np.nonzero(each)[1].reshape(len(columns), -1) for each in (is_kept, ~is_kept))
        inverse = np.asarray(np.linalg.inv(hessian), np.float64)
        blocks = np.asarray(np.linalg.inv(inverse[gone[:, :, None], gone[:, None]]), np.float64)
        return cls(inverse, kept, gone, blocks)

    def take(self, some: Ints | slice) -> "_Removals":
        return _Removals(self.inverse, self.kept[some], self.gone[some], self.blocks[some])

    def project(self, points: Floats) -> Floats:
        """The nearest points, by the Hessian, at which what is gone is 0."""
        rows, pulls = np.arange(len(points))[:, None], np.zeros(points.shape)
        pulls[rows, self.gone] = (self.blocks @ points[rows, self.gone, None])[..., 0]
        return np.asarray((points - pulls @ self.inverse)[rows, self.kept])

    def __call__(self, some: Ints, vectors: Floats) -> Floats:
        whole = np.zeros((len(some), len(self.inverse)))
        whole[np.arange(len(some))[:, None], self.kept[some]] = vectors
        return self.take(some).project(whole @ self.inverse)


def _solve(
    rows: Likelihood,
    picks: Ints,
    solutions: Floats,
    removals: _Removals | None = None,
) -> Floats:
    """Converge in place, and return the losses."""
    losses, size, n_odds = np.zeros(len(picks)), solutions[0].size, rows.n_classes - 1
    if not size:
        return losses
    cycles = len(picks) * len(rows.y) * (40 * n_odds + size * min(size, MOST_FOR_NEWTON) / 3)
    is_small = size <= MOST_FOR_NEWTON and not removals and isinstance(rows.columns, np.ndarray)
    if is_small and use_kernels(1.5e-4 * n_odds * len(picks) + 5e-9 * cycles):
        from statesearch.evaluators.linear.logistic.newton import newton

        labelled = rows.columns, rows.y.astype(np.float64), rows.weights

        def by_kernel(at: slice) -> None:
            newton(*labelled, picks[at], rows.ridge, rows.coupling, solutions[at], losses[at])

        share(by_kernel, pieces(len(picks), cycles))
        return losses

    def plainly(at: slice) -> None:
        used, places = np.unique(picks[at], return_inverse=True)
        some = attrs.evolve(rows, columns=rows.columns[used])
        losses[at] = quasi_newton(some, places, solutions[at], removals and removals.take(at))

    step = max(_MOST_IN_CACHE * (1 + size // 100) // (len(rows.y) * n_odds), 1)
    share(plainly, [slice(first, first + step) for first in range(0, len(picks), step)])
    return losses
