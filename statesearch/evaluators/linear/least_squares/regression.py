"""One ridge regression, in whichever form suits its shape, and the discriminant that it gives.

A row's distance from a class, under the pooled covariance of the columns, differs by a constant
from that of its fitted indicators from the class's own, under the residuals' scatter (Hastie,
Tibshirani and Buja 1994). So a discriminant is updated as a regression is.

`sizes` are the classes' weights, on the last axis, and `scatter` is that of the residuals.
"""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.evaluators.linear.columns.forms import dense, indicators, is_sparse, stacked
from statesearch.evaluators.linear.factoring import REDUNDANT, inverse_factor
from statesearch.evaluators.linear.scorer import IMPOSSIBLE, balancing
from statesearch.machine.deadline import checkpoint

MOST_LEVELS = 500
_MOST_SPARSE_COLUMNS = 500  # In a Gram matrix, which is dense.
# The cells that a direct solution from sparse columns takes: where it is the quicker, and at most.
_FEW_CELLS, _MOST_CELLS = 1 << 20, 1 << 26
_MOST_ITERATIONS = 5000


@attrs.frozen(kw_only=True)
class Recipe:
    """A least-squares learner's settings.

    Attributes:
        alpha: The penalty on each column. For a discriminant, it is added to each variance.
        knots: As `Blocks` takes them.
        balanced: Whether the classes count alike in the fit.
        discriminant: Whether the fitted indicators are turned into a discriminant's logits.
        is_sparse: Whether the table is.
    """

    alpha: float
    knots: int = 0
    balanced: bool = False
    discriminant: bool = False
    is_sparse: bool = False

    def penalty(self, sizes: Floats) -> Floats:
        """What is added to a column's sum of squares, given the sizes of the classes."""
        scale = degrees_of_freedom(sizes) if self.discriminant else np.ones(sizes.shape[:-1])
        return self.alpha * scale

    def weights(self, data: Dataset) -> Floats:
        """How much each row counts in a fit on them all."""
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        return weights * balancing(class_sizes(data))[data.y] if self.balanced else weights

    @property
    def is_penalised(self) -> bool:
        """Whether the penalty is enough to keep any fit well-conditioned."""
        return self.alpha >= 1e-3

    def room(self, widths: Ints, n_rows: int) -> int:
        """How many more columns leave their Gram matrix the accurate and quick way to a fit.

        It is negative if features of these widths are already too many, or one has labels.
        """
        most = max(n_rows - 1, 500) if self.is_penalised else 3 * n_rows // 4
        most = min(most, _MOST_SPARSE_COLUMNS) if self.is_sparse else most
        return most - int(widths.sum()) if widths.all() else -1

    def takes_children(self, widths: Ints, n_rows: int, sign: int) -> bool:
        """Whether a fit from the rows gives accurate children that add (1) or remove (-1) a block.

        Without a penalty it does not, near as many columns as rows. With fewer columns than rows,
        a removal loses its digits. Iteration leaves too few for either.
        """
        if self.is_sparse and min(widths.sum(), n_rows) * n_rows > _FEW_CELLS:
            return False
        is_wide = widths.sum() - widths.max() >= (1 if self.is_penalised else 1.5) * n_rows
        is_narrow = self.is_penalised or widths.sum() < n_rows / 4
        return bool(is_wide or (sign > 0 and is_narrow))


def class_sizes(data: Dataset) -> Floats:
    """Each class's weight; nothing for a numeric target."""
    if not data.classes:
        return np.zeros(0)
    return np.bincount(data.y, data.weights, len(data.classes)).astype(np.float64)


def roots_of(weights: Floats) -> Floats:
    """The factors that make weighted rows plain. None is 0, so that every row can be predicted."""
    return np.asarray(np.sqrt(np.maximum(weights, 1e-40 * weights.max())))


class Regression:
    """Penalised least squares with a free intercept.

    With more columns than rows, it works on the rows' inner products. The indicators of the
    feature with the most labels are never made: its levels' means are taken out of the rest.
    Any other feature in `labels` has indicators for its 500 commonest levels.

    Many sparse columns are solved by iteration, which gives no `residuals_of` or `complements`.

    Attributes:
        slopes: Outputs by columns.
        intercept: One for each output.
        effects: For each feature in `labels`, outputs by levels, and a last 0 for unseen ones.
        residuals: Outputs by rows, times the roots of the weights.
        scatter: The outputs' residual sums of squares and products, with the penalty.
    """

    def __init__(
        self,
        columns: Any,
        targets: Floats,
        weights: Floats,
        labels: Mapping[int, tuple[Ints, int]],
        penalty: Floats,
        label_penalty: float,
        directly: bool = False,
    ) -> None:
        """`labels` holds each row's level, and the number of levels, for some more features."""
        n_own, n_rows, self._roots = len(penalty), len(weights), roots_of(weights)
        by_size = sorted(labels, key=lambda feature: labels[feature][1])
        spelled = {each: _commonest(*labels[each], weights) for each in by_size[:-1]}
        absorbed = by_size[-1] if labels else None
        n_columns = n_own + sum(map(len, spelled.values()))
        n_cells = min(n_columns, n_rows) * n_rows if is_sparse(columns) else 0
        if directly and n_cells > _MOST_CELLS:
            raise DataError(
                f"cv=loo would make {n_columns:,} sparse columns of {n_rows:,} rows dense; "
                "give a number of folds"
            )
        is_iterated = n_cells > _FEW_CELLS and n_columns > 16 and not directly
        if absorbed is not None and (n_columns >= n_rows or is_iterated):
            spelled[absorbed], absorbed = np.arange(labels[absorbed][1]), None
        if spelled:
            parts = [columns, *(indicators(*labels[each])[kept] for each, kept in spelled.items())]
            columns = stacked(parts) if n_cells else np.vstack(list(map(dense, parts)))
            penalty = np.append(penalty, np.full(columns.shape[0] - n_own, label_penalty))
        shares = weights / weights.sum()
        centres, level = columns @ shares, targets @ shares
        Y = targets - level[:, None]
        self.effects: dict[int, Floats] = {}
        self._absorbed: tuple[Ints, Floats] | None = None
        self._is_dual = absorbed is None and len(penalty) >= n_rows
        if is_iterated:
            slopes = self._iterate(columns, centres, Y, penalty)
        elif self._is_dual:
            pulls = self._solve_dual(_inner_products(columns, shares, penalty), Y)
            slopes = (pulls @ columns.T - np.outer(pulls.sum(axis=1), centres)) / penalty
        else:
            X = np.ones((1 + len(penalty), n_rows))
            np.subtract(dense(columns), centres[:, None], out=X[1:])
            penalty = np.append(0, penalty)
            if absorbed is None:
                slopes = self._solve(X, Y, np.diag(penalty), 0)
            else:
                slopes, effects = self._absorb(X, Y, penalty, *labels[absorbed], label_penalty)
                self.effects[absorbed] = effects
            level, slopes = level + slopes[:, 0], slopes[:, 1:]
        self.slopes, self.intercept = slopes[:, :n_own], level - slopes @ centres
        self.scatter = (Y * self._roots) @ self.residuals.T
        if is_iterated:  # The same, in a form in which an error of the slopes counts squared.
            self.scatter = self.residuals @ self.residuals.T + slopes * penalty @ slopes.T
        for feature, levels in spelled.items():
            self.effects[feature] = np.zeros((len(slopes), labels[feature][1] + 1))
            self.effects[feature][:, levels] = slopes[:, n_own : n_own + len(levels)]
            n_own += len(levels)

    def residuals_of(self, scaled: Floats) -> Floats:
        """The `residuals` of other targets, given those times the roots of the weights."""
        if self._is_dual:
            roots = self._roots
            scaled = scaled - np.outer(scaled @ roots / (roots @ roots), roots)
            return scaled @ self._factor.T @ self._factor
        basis = self._factor @ self._scaled
        residuals: Floats = scaled - scaled @ basis.T @ basis
        if self._absorbed is not None:
            codes, shares = self._absorbed
            residuals -= [np.bincount(codes, row * shares)[codes] * shares for row in scaled]
        return residuals

    def complements(self, groups: list[Ints]) -> list[Floats]:
        """For each matrix of groups by rows, the groups' blocks of I less the hat matrix."""
        basis = self._factor if self._is_dual else self._factor @ self._scaled
        found = []
        for rows in groups:
            if self._is_dual:
                found.append(products(basis, rows) - products(self._constant, rows))
                continue
            blocks = np.eye(rows.shape[1]) - products(basis, rows)
            if self._absorbed is not None:
                codes, shares = (each[rows] for each in self._absorbed)
                blocks -= (codes[:, None] == codes[..., None]) * shares[:, None] * shares[..., None]
            found.append(blocks)
        return found

    def _solve(self, X: Floats, Y: Floats, prior: Floats, pull: Floats | int) -> Floats:
        X *= self._roots
        Y = Y * self._roots
        self._scaled, self._factor = X, inverse_factor(X @ X.T + prior)
        slopes: Floats = (Y @ X.T + pull) @ self._factor.T @ self._factor
        self.residuals = Y - slopes @ X
        return slopes

    def _absorb(
        self, X: Floats, Y: Floats, penalty: Floats, codes: Ints, n_levels: int, alpha: float
    ) -> tuple[Floats, Floats]:
        weights = self._roots**2
        sizes = np.bincount(codes, weights, n_levels + 1) + alpha
        x, y = (
            np.array([np.bincount(codes, row * weights, n_levels + 1) for row in rows]) / sizes
            for rows in (X, Y)
        )
        prior = np.diag(penalty) + alpha * (x @ x.T)
        X -= x.take(codes, axis=1)
        slopes = self._solve(X, Y - y[:, codes], prior, alpha * y @ x.T)
        self._absorbed = codes, self._roots / np.sqrt(sizes)[codes]
        return slopes, y - slopes @ x

    def _iterate(self, columns: Any, centres: Floats, Y: Floats, penalty: Floats) -> Floats:
        """The slopes by LSMR (Fong and Saunders 2011), with the centring done on the vectors."""
        from scipy.sparse.linalg import LinearOperator, lsmr

        roots, scales, by_row = self._roots, 1 / np.sqrt(penalty), columns.T

        def fitted(scaled: Floats) -> Floats:
            checkpoint()
            slopes = scaled * scales
            return np.asarray(roots * (by_row @ slopes - centres @ slopes))

        def pulls(residuals: Floats) -> Floats:
            weighted = roots * residuals
            return np.asarray(scales * (columns @ weighted - centres * weighted.sum()))

        design = LinearOperator(by_row.shape, fitted, pulls, dtype=np.float64)
        limits = {"atol": 1e-11, "btol": 1e-11, "conlim": 0, "maxiter": _MOST_ITERATIONS}
        found = np.array([lsmr(design, roots * y, damp=1, **limits)[0] for y in Y])
        self.residuals = Y * roots - np.array([fitted(each) for each in found])
        return np.asarray(found * scales)

    def _solve_dual(self, kernel: Floats, Y: Floats) -> Floats:
        """Each row's weighted residual, from the rows' inner products."""
        kernel *= self._roots
        kernel *= self._roots[:, None]
        # The centred rows say nothing along the constant, which would leave them ill-conditioned.
        constant, lift = self._roots / np.linalg.norm(self._roots), kernel.diagonal().mean()
        kernel += np.outer(lift * constant, constant)
        kernel[np.diag_indices_from(kernel)] += 1
        self._factor, self._constant = inverse_factor(kernel), constant[None] / np.sqrt(1 + lift)
        self.residuals = (Y * self._roots) @ self._factor.T @ self._factor
        return self.residuals * self._roots


def _inner_products(columns: Any, shares: Floats, penalty: Floats) -> Floats:
    """Rows by rows: the products of the columns, less their means, over their penalties."""
    scaled = columns * (1 / np.sqrt(penalty))[:, None]
    if not is_sparse(columns):
        scaled -= (scaled @ shares)[:, None]
    products = dense(scaled.T @ scaled)
    if is_sparse(columns):
        products -= shares @ products
        products -= (products @ shares)[:, None]
    return products


def _commonest(codes: Ints, n_levels: int, weights: Floats) -> Ints:
    sizes = np.bincount(codes, weights, n_levels)[:n_levels]
    return np.argsort(-sizes, kind="stable")[:MOST_LEVELS]


def products(basis: Floats, rows: Ints) -> Floats:
    """For a matrix of groups by rows, each group's block of `basis.T @ basis`."""
    if rows.shape[1] == 1:
        return np.asarray(np.einsum("kn,kn->n", basis, basis)[rows, None])
    within = basis.T[rows]
    return within @ within.mT


def degrees_of_freedom(sizes: Floats) -> Floats:
    """What the pooled scatter is divided by."""
    return np.asarray(np.maximum(sizes.sum(axis=-1) - np.count_nonzero(sizes, axis=-1), 1))


def to_logits(scatter: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The matrices and offsets that turn fitted indicators into logits."""
    freedom, offsets = degrees_of_freedom(sizes)[..., None], _offsets(sizes)
    if scatter.shape[-1] == 1:
        slope = freedom / np.maximum(scatter[..., 0], REDUNDANT * freedom)
        slope *= sizes.all(axis=-1, keepdims=True)
        return slope[..., None], offsets[..., 1:] - offsets[..., :1] - slope / 2
    matrix = freedom[..., None] * _inverse(scatter, sizes)
    return matrix, offsets - _own_distances(matrix) / 2


def left_out_logits(
    fitted: Floats, pulls: Floats, errors: Floats, scatter: Floats, sizes: Floats, others: Floats
) -> Floats:
    """Each row's logits under the discriminant of the other rows.

    Args:
        fitted: (..., outputs, rows): what the other rows' regression says of the row.
        pulls: The row's weight, times one less its leverage.
        errors: The row's indicators less `fitted`.
        scatter: That of all the rows.
        sizes: Those of all the rows.
        others: Rows by classes: the sizes without the row.
    """
    if scatter.shape[-1] == 1:
        rest = scatter[..., 0] - pulls * errors[..., 0, :] ** 2
        slope, offset = to_logits(rest[..., None, None], others)
        return slope[..., None, :, 0, 0] * fitted + offset[..., None, :, 0]
    inverse = _inverse(scatter, sizes)
    leaning = inverse @ errors
    left = np.maximum(1 - pulls * np.einsum("...cr,...cr->...r", errors, leaning), REDUNDANT)
    # Sherman and Morrison's correction of the distances, for the row's share of the scatter.
    along = np.einsum("...cr,...cr->...r", fitted, leaning)[..., None, :] - leaning
    distances = along**2 * (pulls / left)[..., None, :] - 2 * inverse @ fitted
    distances += _own_distances(inverse)[..., None]
    return np.asarray(_offsets(others).T - degrees_of_freedom(others) / 2 * distances)


def _own_distances(inverse: Floats) -> Floats:
    """The diagonal. It is huge where a column sets classes apart perfectly, and its rounding would
    then settle ties, so each class gets a little more than the one before."""
    own = inverse.diagonal(axis1=-2, axis2=-1)
    return np.asarray(own + 4e-15 * own.max(axis=-1, keepdims=True) * np.arange(own.shape[-1]))


def _offsets(sizes: Floats) -> Floats:
    present = np.where(sizes > 0, sizes, 1)
    offsets = np.log(present) + degrees_of_freedom(sizes)[..., None] / (2 * present)
    return np.where(sizes > 0, offsets, IMPOSSIBLE)


def _inverse(scatter: Floats, sizes: Floats) -> Floats:
    """Indicators add up to 1, so the scatter is singular until the sizes' products are added."""
    shares = sizes / sizes.sum(axis=-1, keepdims=True)
    floor = np.where(sizes > 0, REDUNDANT * sizes, 1)[..., None] * np.eye(sizes.shape[-1])
    factor = inverse_factor(scatter + sizes[..., None] * shares[..., None, :] + floor, floor=0)
    return factor.mT @ factor
