"""The ways in which features can enter a model: as lines, curves and levels, and their products."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.codes import mid_ranks
from statesearch.data.dataset import Dataset
from statesearch.evaluators.filters.columns import shares_of_range
from statesearch.machine.cores import fixed_pieces, share

Term = tuple[int, ...]  # The product of these shapes, in ascending order.
_Block = tuple[NDArray[np.float32], Ints, Floats, Mask]  # As the attributes of `Shapes`.

_MOST_CELLS = 10_000_000  # For curves, and for levels. Lines have twice as many.
_MOST_LEVELS = 256
_MOST_FACTORS = 6
# Prior odds against a feature's line: of its first cosine, and of all its products of one order.
_CURVE_ODDS, _PRODUCT_ODDS = 0.1, 0.05
# Multiplications for a scan of the pairs, and for one of each higher order.
_WORK_FOR_PAIRS, _WORK_FOR_MORE = 2e9, 5e7
_MOST_PRODUCTS = 4_000_000


class Shapes:
    """Functions of single features, each with mean 0 and variance 1.

    A number has its line, the cosines cos(k pi u), and an indicator of where it is missing. Here u
    runs from 0 to 1 with its value and, for a quarter, with its rank. A category has an indicator
    for each level.

    Attributes:
        values: Shapes by rows.
        owners: Each shape's feature.
        odds: Each shape's prior odds of being in the model, once its feature is.
        is_plain: Whether it is no cosine.
        n_examined: How many of the free features there was room for.
        strata: For each row, a code: 0 for the 16 farthest from the centre, 1 for the next 32...
    """

    def __init__(self, data: Dataset, free: Ints, required: Ints, residuals: Floats) -> None:
        """Where there is no room for all, it takes the features that follow `residuals`."""
        room = _MOST_CELLS // data.n_rows
        # More rows can show finer curves.
        n_curves = min(round(0.75 * data.n_rows ** (1 / 3)), max(room // len(free), 4), 16)
        if len(free) * n_curves > room:
            free = free[np.argsort(-_screen(data, free, residuals), kind="stable")[: 2 * room]]
        positions = np.concatenate([required, free])
        is_curved = np.arange(len(positions)) < len(required) + room // n_curves
        n_levels = int(np.clip(room // max(data.categorical[positions].sum(), 1), 3, _MOST_LEVELS))

        def of_some(some: slice) -> list[_Block]:
            own = positions[some]
            columns, is_number = np.ascontiguousarray(data.columns(own).T), ~data.categorical[own]
            levels = (_levels(columns[at], own[at], n_levels) for at in np.flatnonzero(~is_number))
            numbers = columns[is_number], own[is_number], n_curves * is_curved[some][is_number]
            return [*_shapes_of_numbers(*numbers), *levels]

        cycles = 100.0 * data.n_rows * (len(positions) + is_curved.sum())
        blocks = itertools.chain(*share(of_some, fixed_pieces(len(positions), cycles)))
        self.values, self.owners, self.odds, self.is_plain = map(
            np.concatenate, zip(*blocks, strict=True)
        )
        self.n_examined = len(free)
        distances = np.abs(self.values[np.flatnonzero(self.is_plain)[:500]]).sum(axis=0)
        self.strata: Ints = np.log2(np.argsort(np.argsort(-distances)) // 16 + 1).astype(np.intp)

    def columns(self, terms: Sequence[Term]) -> NDArray[np.float32]:
        """Terms by rows."""
        columns: NDArray[np.float32] = self.values[[term[0] for term in terms]]
        for column, term in zip(columns, terms, strict=True):
            for shape in term[1:]:
                column *= self.values[shape]
        return columns

    def features(self, term: Term) -> set[int]:
        return {int(self.owners[shape]) for shape in term}

    def log_odds(self, terms: Sequence[Term], n_features_in: int) -> Floats:
        """Each term's prior odds. The more features are in, the more products there could be."""
        others = np.array([len(term) - 1 for term in terms])
        crowding = math.log(_PRODUCT_ODDS) - others * math.log(max(n_features_in, 4))
        own = np.log([math.prod(self.odds[shape] for shape in term) for term in terms])
        return np.asarray(own + crowding * (others > 0))

    def products(self, residuals: Floats, known: list[Term], ranked: Ints) -> Iterator[list[Term]]:
        """For each order from 2, products that follow the residuals, the closest first.

        All are tried while that is cheap. Beyond that it extends the `known` terms and, up to
        triples, the best of the order below, which for pairs are the first shapes of `ranked`.
        """
        plain = ranked[self.is_plain[ranked]][: _MOST_CELLS // residuals.shape[1]].tolist()
        found: list[Term] = [(shape,) for shape in plain]
        factors = self.values[plain]
        squares, scatter = factors**2, _scatter(residuals).astype(np.float32)

        def best_factors(stems: list[Term]) -> list[tuple[float, Term]]:
            columns = self.columns(stems)
            gains = sum(((columns * each) @ factors.T) ** 2 for each in residuals.astype("f4"))
            gains = gains / ((columns**2 * scatter) @ squares.T + 1e-3 * scatter.sum() + 1e-30)
            best = zip(stems, np.argmax(gains, axis=1), np.max(gains, axis=1), strict=True)
            return [(-gain, tuple(sorted((*stem, plain[at])))) for stem, at, gain in best]

        cost = len(residuals) * residuals.shape[1] * max(len(plain), 100)
        for order in range(2, _MOST_FACTORS + 1):
            work = _WORK_FOR_PAIRS if order == 2 else _WORK_FOR_MORE
            room = int(min(work // cost, _MOST_PRODUCTS // len(plain)))
            stems = [term for term in known if len(term) == order - 1][:32]
            if math.comb(len(plain), order - 1) <= room:
                stems += itertools.combinations(plain, order - 1)
            elif order <= 3:
                stems += found[: max(room, 8)]
            if not stems:
                return
            parts = [stems[some] for some in fixed_pieces(len(stems), len(stems) * cost / 4, 32)]
            closest = sorted(itertools.chain(*share(best_factors, parts)))
            yield (found := list(dict.fromkeys(term for _, term in closest)))

    def variants(self, terms: list[Term]) -> Iterator[Term]:
        """These products with a factor left out, or replaced by a shape that resembles it."""
        factors = sorted({shape for term in terms for shape in term})
        likeness = np.abs(self.values[factors] @ self.values.T) / self.values.shape[1]
        # A line comes before the curves that resemble it.
        closest = np.argsort(-likeness * self.odds**0.05, axis=1, kind="stable")[:, :8]
        for term in terms:
            for at, row in enumerate(map(factors.index, term)):
                yield (rest := term[:at] + term[at + 1 :])
                alike = closest[row, likeness[row, closest[row]] > 0.5].tolist()
                yield from (tuple(sorted((*rest, shape))) for shape in alike)

    def likeness(self, features: Ints) -> tuple[Floats, Floats]:
        """For pairs of these ascending features, how well the second matches the first's shapes.

        Returns:
            The correlation of the best match, and that of the worst.
        """
        own = np.flatnonzero(self.is_plain & np.isin(self.owners, features))
        own = own[np.argsort(self.owners[own], kind="stable")]
        values, starts = self.values[own], np.searchsorted(self.owners[own], features)
        matches = np.maximum.reduceat(np.abs(values @ values.T) / values.shape[1], starts, axis=1)
        return np.maximum.reduceat(matches, starts), np.minimum.reduceat(matches, starts)


def _levels(column: Floats, position: int, most: int) -> _Block:
    codes = np.nan_to_num(column + 1).astype(np.intp)
    counts = np.bincount(codes)
    n_levels = np.count_nonzero(counts)
    common = np.argsort(-counts, kind="stable")[: 1 if n_levels == 2 else min(n_levels, most)]
    return _block(codes == common[:, None], np.full(len(common), position), 1 / len(common))


def _shapes_of_numbers(columns: Floats, positions: Ints, n_curves: Ints) -> Iterator[_Block]:
    missing = np.isnan(columns)
    has_gaps = np.asarray(missing.any(axis=1))
    lines, own = _filled(shares_of_range(columns), missing), np.flatnonzero(n_curves)
    yield _block(lines, positions, 1.0)
    yield _block(missing[has_gaps], positions[has_gaps], 0.5)
    ranks = mid_ranks(lines[own])
    n_values = 1 + np.count_nonzero(np.diff(np.sort(ranks)), axis=1) - has_gaps[own]
    low, high = np.quantile(lines[own], [0.02, 0.98], axis=1, keepdims=True)
    values = ((lines[own] - low) / (high - low).clip(1e-300)).clip(0, 1)
    angles = (np.pi * (3 * values + ranks / ranks.shape[1]) / 4).astype(np.float32)
    for k in range(1, n_curves.max(initial=0) + 1):
        has = n_values > max(k, 2)
        yield _block(np.cos(k * angles[has]), positions[own[has]], _CURVE_ODDS / k, is_plain=False)


def _filled(columns: NDArray[Any], missing: Mask) -> NDArray[Any]:
    if not missing.any():
        return columns
    means = columns.sum(axis=1, where=~missing) / (~missing).sum(axis=1).clip(1)
    return np.where(missing, means[:, None], columns)


def _block(columns: NDArray[Any], owners: Ints, odds: float, *, is_plain: bool = True) -> _Block:
    centred = columns - columns.mean(axis=1, keepdims=True)
    spread = np.sqrt(np.einsum("ij,ij->i", centred, centred) / columns.shape[1])
    varies = spread > 1e-6
    values = (centred[varies] / spread[varies, None]).astype(np.float32, copy=False)
    return values, owners[varies], np.full(len(values), odds), np.full(len(values), is_plain)


def _scatter(residuals: Floats) -> Floats:
    """A variance for each row, by which a few outlying rows cannot lift a column up a ranking."""
    squares = (residuals**2).sum(axis=0)
    return np.asarray(squares + squares.mean())


def _screen(data: Dataset, positions: Ints, residuals: Floats) -> Floats:
    """How closely each feature, or its distance from its mean, follows the residuals."""
    centred, scatter = (residuals - residuals.mean(axis=1, keepdims=True)).T, _scatter(residuals)

    def gains(rows: Any) -> Any:
        """The features are centred implicitly, so they may be sparse."""
        squares = (rows * rows) @ scatter - (rows @ scatter) ** 2 / scatter.sum()
        return ((rows @ centred) ** 2).sum(axis=1) / squares.clip(1e-12)

    def of_dense(some: slice) -> Any:
        columns = data.columns(positions[some]).T
        columns = _filled(shares_of_range(columns), np.isnan(columns))
        return np.maximum(gains(columns), gains(np.abs(columns - columns.mean(axis=1)[:, None])))

    if data.store.is_sparse:
        found = np.nan_to_num(gains(data.store.matrix.T)[positions])
    else:
        cycles = 100.0 * data.n_rows * len(positions)
        found = np.concatenate(share(of_dense, fixed_pieces(len(positions), cycles)))
    # Those two measures cannot judge a category of more levels.
    has_many = np.array([len(data.features[at].categories) > 3 for at in positions])
    return np.asarray(found + found.max() * has_many)
