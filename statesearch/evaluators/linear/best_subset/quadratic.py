"""Scores made of quadratic forms and determinants, by every route. `rss` and `distance` are two.

For each of some symmetric matrices C, and each of its vectors v, a subset of the columns has the
form v' C^-1 v and the determinant of C. Its value is a weighted sum of those forms, or of their
roots, and of the logarithms of those determinants. Adding a column never lowers it.
"""

import abc
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints, Mask
from statesearch.core.scorers import Branch, Explored
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.errors import DataError
from statesearch.evaluators.linear.factoring import inverse_factor
from statesearch.machine.deadline import checkpoint

MOST_COLUMNS = 2000  # In one subset, since a factorisation costs their cube.
LEAST_PIVOT = 1e-11  # A column adds nothing once less than this share of its variance is its own.
_MOST_ENTRIES = 1 << 23
_RIDGE = 1e-9  # Gives collinear columns an inverse, for bounds only.
# Inflations that leave a value ten digits, and the six that a proof promises.
_MOST_INFLATION, _MOST_IN_A_PROOF = 1e6, 1e10
_EPSILON = float(np.finfo(np.float64).eps)


class Matrices:
    """Some mixtures of the Gram matrices of groups of rows, each with its vectors.

    Args:
        groups: For each group, columns by rows.
        mixing: Matrices by groups.
        vectors: Matrices by columns by vectors.
        ridges: What is added to each column's place on the diagonals.
    """

    def __init__(
        self, groups: Sequence[Any], mixing: Floats, vectors: Floats, ridges: Floats
    ) -> None:
        self._groups, self._mixing = groups, mixing
        self.vectors, self.ridges = vectors, ridges
        self._whole: Floats | None = None
        self.room = len(mixing) * sum(group.shape[1] for group in groups)  # For a column.
        if len(mixing) * len(self.ridges) ** 2 <= _MOST_ENTRIES:
            self._whole = self._mix([(every := group[:]) @ every.T for group in self._groups])
            self._groups, self.room = [], 0

    def between(self, a: Ints, b: Ints) -> Floats:
        """The entries of columns `a` with columns `b`, ridges aside. Leading axes broadcast."""
        if self._whole is not None:
            return self._whole[:, a[..., :, None], b[..., None, :]]
        return self._mix([group[a] @ group[b].mT for group in self._groups])

    def among(self, columns: Ints) -> Floats:
        """The matrices of each row of distinct columns."""
        ridges = self.ridges[columns][..., None] * np.eye(columns.shape[-1])
        return self.between(columns, columns) + ridges

    def _mix(self, grams: list[Floats]) -> Floats:
        return np.tensordot(self._mixing, np.array(grams), 1)


@attrs.frozen(eq=False)
class Terms:
    """The weights in a value: of the forms, as matrices by vectors, and of the determinants."""

    forms: Floats
    determinants: Floats
    takes_roots: bool = False


class Fit(NamedTuple):
    """Of some subsets. Forms are matrices by subsets by vectors.

    An inflation is the trace of the first matrix's inverse. Rounding errors grow by about that.
    """

    forms: Floats
    log_determinants: Floats
    ranks: Ints
    inflations: Floats

    @classmethod
    def of(cls, factor: Floats, vectors: Floats) -> "Fit":
        pivots = factor.diagonal(axis1=-2, axis2=-1)
        logs = -2 * np.log(np.where(pivots > 0, pivots, 1.0)).sum(axis=-1)
        ranks = np.count_nonzero(pivots[0], axis=-1)
        inflations = np.einsum("sij,sij->s", factor[0], factor[0])
        return cls(np.square(factor @ vectors).sum(axis=-2), logs, ranks, inflations)


class QuadraticScorer(abc.ABC):
    """Every route to a score that rises with the value, and may fall with the rank.

    Attributes:
        perfect: The value is at most 1 less this.
        most_rank: That of the rows, if the scorer can `measure_exactly`. It is then asked wherever
            the matrices, which square the columns' condition, would lose too many digits.
        apart: Features that only that can measure.
    """

    perfect = -math.inf
    most_rank: int | None = None
    apart: frozenset[int] = frozenset()

    def __init__(self, matrices: Matrices, terms: Terms, of_feature: list[list[int]]) -> None:
        """`of_feature` lists each feature's columns. Features may share them."""
        self.matrices, self.terms, self.of_feature = matrices, terms, of_feature

    @abc.abstractmethod
    def scores(self, values: Floats, ranks: Ints) -> Floats:
        """The rounded scores."""

    def loss_at(self, score: float) -> float:
        """The loss that gives this score: 1 less the value, times the price of the rank."""
        return 1 - score

    def prices(self, ranks: Ints) -> Floats:
        return np.ones(len(ranks))

    def __call__(self, subset: Subset) -> float:
        return float(self.score_many([subset])[0])

    def score_many(self, subsets: Sequence[Subset]) -> Floats:
        return self.scores(*self.measure(subsets))

    def measure(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        """The subsets' values and ranks."""
        values, ranks, is_unsure = self.measure_quickly(subsets)
        if self.most_rank is not None and len(at := np.flatnonzero(is_unsure)):
            values[at], ranks[at] = self.measure_exactly([subsets[each] for each in at.tolist()])
        return values, ranks

    def measure_quickly(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints, Mask]:
        """The same from the matrices, and where that is not to be trusted."""
        values, ranks = np.empty(len(subsets)), np.empty(len(subsets), np.intp)
        is_unsure = np.array([not self.apart.isdisjoint(each) for each in subsets], dtype=bool)
        for at, columns in self._batches([self.columns(subset) for subset in subsets]):
            fit = self.factor(columns)[1]
            values[at], ranks[at] = self.values(fit), fit.ranks
            is_unsure[at] |= (fit.ranks < columns.shape[1]) | (fit.inflations > _MOST_INFLATION)
        return values, ranks, is_unsure

    def measure_exactly(self, subsets: Sequence[Subset]) -> tuple[Floats, Ints]:
        raise NotImplementedError

    def _is_sure(self, subset: Subset, fit: Fit, most: float = _MOST_INFLATION) -> bool:
        """Whether the fit kept its digits, and left out only columns that truly add nothing."""
        if self.most_rank is None:
            return True
        if fit.inflations[0] > most or not self.apart.isdisjoint(subset):
            return False
        is_full = fit.ranks[0] == len(self.columns(subset))
        return bool(is_full or fit.ranks[0] == self.measure_exactly([subset])[1][0])

    def score_added(self, base: Subset, features: Ints) -> Floats:
        """By the part of each candidate that the base does not explain."""
        kept = self.columns(base)
        inside, old = set(kept), np.array([kept], np.intp)
        factor, parent = self.factor(old)
        solved = factor @ self.matrices.vectors[:, old]
        blocks = [self.of_feature[feature] for feature in features.tolist()]
        blocks = [it if inside.isdisjoint(it) else sorted(set(it) - inside) for it in blocks]
        scores = np.empty(len(features))
        is_unsure = np.isin(features, list(self.apart)) | (not self._is_sure(base, parent))
        for at, new in self._batches(blocks, len(kept)):
            shared = self.matrices.between(new, old) @ factor.mT
            own = self.matrices.among(new)
            rest = inverse_factor(own - shared @ shared.mT, own.diagonal(0, -2, -1), LEAST_PIVOT)
            gain = Fit.of(rest, self.matrices.vectors[:, new] - shared @ solved)
            fit = Fit(*map(np.add, parent, gain))
            scores[at] = self.scores(self.values(fit), fit.ranks)
            if self.most_rank is not None:
                inflations = fit.inflations + np.square(rest @ shared @ factor).sum(axis=(0, 2, 3))
                is_unsure[at] |= (gain.ranks < new.shape[1]) | (inflations > _MOST_INFLATION)
        unsure = features[is_unsure].tolist()
        scores[is_unsure] = self.score_many([base | {each} for each in unsure])
        return scores

    def score_removed(self, base: Subset, features: Ints) -> Floats:
        """By the base's inverse, except where others stand in for a column or digits cancel."""
        kept = self.columns(base)
        old = np.array([kept], np.intp)
        factor, parent = self.factor(old)
        inverse = (factor.mT @ factor)[:, 0]
        slopes = inverse @ self.matrices.vectors[:, old[0]]
        is_redundant = factor[0, 0].diagonal() == 0
        recipes = inverse[0] @ self.matrices.between(old[0], old[0, is_redundant])[0]
        noise = 100 * _EPSILON * parent.inflations[0] if self.most_rank is not None else 1e-9
        uses = np.bincount([each for feature in base for each in self.of_feature[feature]] or [0])
        is_needed = ~is_redundant & (np.abs(recipes) < noise).all(axis=1) & (uses[old[0]] == 1)
        places = {column: at for at, column in enumerate(kept)}
        blocks = [[places[each] for each in self.of_feature[f]] for f in features.tolist()]
        scores, is_done = np.empty(len(features)), np.zeros(len(features), bool)
        for at, gone in self._batches(blocks):
            own = inverse[:, gone[:, :, None], gone[:, None, :]]
            loss = Fit.of(inverse_factor(own), slopes[:, gone])
            logs = parent.log_determinants + loss.log_determinants
            fit = Fit(parent.forms - loss.forms, logs, parent.ranks - loss.ranks, parent.inflations)
            scores[at] = self.scores(self.values(fit), fit.ranks)
            is_done[at] = is_needed[gone].all(axis=1) & (loss.ranks == gone.shape[1])
            is_done[at] &= (fit.forms >= 0.01 * parent.forms).all(axis=(0, 2))
        # Columns that span the rows stand in for each other, however little they have of their own.
        spans_rows = is_redundant.any() and parent.ranks[0] == self.most_rank
        is_done &= self._is_sure(base, parent) and not spans_rows
        scores[~is_done] = self.score_many([base - {each} for each in features[~is_done].tolist()])
        return scores

    @property
    def can_explore(self) -> bool:
        n_columns = sum(map(len, self.of_feature))
        has_room = self.terms.forms.size * n_columns**2 <= _MOST_ENTRIES
        return not self.apart and n_columns <= MOST_COLUMNS and has_room

    def explore(
        self, base: Subset, free: Sequence[Subset], floors: Mapping[int, float], most: int
    ) -> Explored:
        from statesearch.evaluators.linear.best_subset import leaps

        blocks = [self.columns(each) for each in (base, *free)]
        problem, fits, bounds, is_sure = self._prepare(blocks, base | itertools.chain(*free))
        losses = np.full(max(floors) + 2, -math.inf)
        for count, floor in floors.items():
            loss = self.loss_at(floor)
            losses[count + 1] = loss + 1e-9 * abs(loss) + 1e-10  # The floor was rounded.
        members = np.zeros((len(losses), len(blocks)), bool)
        leaders = leaps.Leaders(losses, members, np.empty(len(losses)))
        left = np.zeros((len(blocks), len(blocks)), np.int8)
        path = leaps.Path.of(len(blocks))
        n_opened, n_left = leaps.explore(problem, fits, bounds, leaders, path, left, most)
        members[1, 0] = 0 in floors
        found = [
            base | [each for at in np.flatnonzero(row[1:]).tolist() for each in free[at]]
            for row in members[members[:, 0]]
        ]
        branches = [
            Branch(*(np.flatnonzero(row == role).tolist() for role in (leaps.FIXED, leaps.FREE)))
            for row in left[:n_left, 1:]
        ]
        best = list(map(State, found, self.score_many(found).tolist()))
        return Explored(best, branches, n_opened, is_sure and not path.met_doubt[0])

    def _prepare(self, blocks: list[list[int]], subset: Subset) -> tuple[Any, Any, Any, bool]:
        """The kernel's problem, its factors for fits and bounds, and whether to trust them."""
        from statesearch.evaluators.linear.best_subset import leaps

        matrices, terms = self.matrices, self.terms
        columns: Ints = np.array([each for block in blocks for each in block], np.intp)
        n, vectors = len(columns), matrices.vectors[:, columns]
        whole = matrices.between(columns, columns)
        whole += (columns[:, None] == columns) * matrices.ridges[columns]
        factor = inverse_factor(whole, floor=LEAST_PIVOT)
        fit = Fit.of(factor[:, None], vectors[:, None])
        lowest, nullity, slack = 1 - self.values(fit)[0], n - int(fit.ranks[0]), 0.0
        # Columns that span the rows say nothing of small subsets, so the kernel watches those.
        spans_rows = self.most_rank is not None and fit.ranks[0] >= self.most_rank
        is_sure = spans_rows or self._is_sure(subset, fit, _MOST_IN_A_PROOF)
        noise = 10 * _EPSILON * (1 if spans_rows else fit.inflations[0])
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

        def factor_of(
            squares: Floats, own: Floats, forms: Floats, logs: Floats, sign: float
        ) -> Any:
            own, spread = own.mT.reshape(terms.forms.size, n), float(terms.determinants @ logs)
            squares = squares.repeat(n_vectors, axis=0)
            return leaps.Factor.of(squares, own, forms.ravel(), spread, sign)

        widths = list(map(len, blocks))
        problem = leaps.Problem(
            starts=np.cumsum([0, *widths]),
            form_weights=terms.forms.ravel(),
            determinant_weights=terms.determinants.repeat(n_vectors) / n_vectors,
            takes_roots=terms.takes_roots,
            least_pivot=LEAST_PIVOT if is_sure else 100 * LEAST_PIVOT,
            doubtful=(float(noise), 0.0 if self.most_rank is None else 10 / _MOST_IN_A_PROOF),
            prices=self.prices(np.arange(n + 1)),
            fewest=np.cumsum([0, *sorted(widths[1:])]),
            nullity=nullity,
            slack=float(slack),
            perfect=self.perfect,
            lowest=float(lowest),
        )
        forms, logs = fit.forms[:, 0], fit.log_determinants[:, 0]
        fits = factor_of(whole, vectors, 0 * forms, 0 * logs, 1.0)
        return problem, fits, factor_of(inverse, inverse @ vectors, forms, logs, -1.0), is_sure

    def columns(self, subset: Subset) -> list[int]:
        return sorted({each for feature in subset for each in self.of_feature[feature]})

    def factor(self, columns: Ints) -> tuple[Floats, Fit]:
        """For each row of columns, the inverses of the Cholesky factors, and the fit."""
        if columns.shape[1] > MOST_COLUMNS:
            raise DataError(
                f"this evaluator takes subsets of at most {MOST_COLUMNS:,} columns, and one has "
                f"{columns.shape[1]:,}; search forward with a max_size, or preselect"
            )
        factor = inverse_factor(self.matrices.among(columns), floor=LEAST_PIVOT)
        return factor, Fit.of(factor, self.matrices.vectors[:, columns])

    def values(self, fit: Fit) -> Floats:
        forms = np.sqrt(np.maximum(fit.forms, 0)) if self.terms.takes_roots else fit.forms
        values: Floats = np.einsum("msv,mv->s", forms, self.terms.forms)
        return np.minimum(values + self.terms.determinants @ fit.log_determinants, 1 - self.perfect)

    def _batches(self, lists: list[list[int]], n_others: int = 0) -> Iterator[tuple[Ints, Ints]]:
        """Lists of one length as a matrix, a bounded amount at a time, with their positions."""
        lengths = np.fromiter(map(len, lists), np.intp, len(lists))
        for length in np.unique(lengths).tolist():
            at = np.flatnonzero(lengths == length)
            each = length * (self.terms.forms.size * (length + n_others) + self.matrices.room)
            for some in np.array_split(at, min(1 + 8 * len(at) * each // _MOST_ENTRIES, len(at))):
                checkpoint()
                yield some, np.array([lists[i] for i in some.tolist()], np.intp)
