"""From any target and any rows to a least-squares problem whose noise is even and independent."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.sparse
import scipy.special

from statesearch.analysis.relevance.terms import Term
from statesearch.arrays import Floats, Ints
from statesearch.data.codes import mid_ranks, renumber
from statesearch.data.dataset import Dataset
from statesearch.machine.deadline import checkpoint

Linear = Callable[[Any], Any]  # A linear map of columns, each of which is a row of the array.

_THRESHOLD = 4.0  # About the z-score at which a term is discovered.
_HUBER = 2.5  # Standard deviations, beyond which a residual counts no more.
_HUBER_STEPS = 8
_MOST_LAGS = 8


@attrs.frozen(eq=False)
class Problem:
    """A target as it looks near a pilot fit.

    Attributes:
        outputs: Outputs by rows, whitened, and without what the covariates explain.
        residuals: What the pilot leaves of them. Their variance is at most 1, the noise's.
        unexplained: The same, but weighted and not whitened, for scans of unwhitened columns.
        whiten: Does to any columns what was done to the outputs.
        fixed: An orthonormal basis of the whitened covariates.
        weights: The rows' weights, with mean 1.
        clusters: Matrices that sum the rows that may still depend on each other.
    """

    outputs: Floats
    residuals: Floats
    unexplained: Floats
    whiten: Linear
    fixed: Floats
    weights: Floats
    clusters: list[Any]

    def prepared(self, columns: Any) -> Floats:
        """Columns whitened, without what the covariates explain, and of length 1 or else 0."""
        white: Floats = self.whiten(columns.astype(np.float64))
        before = np.einsum("ij,ij->i", white, white)
        white -= white @ self.fixed.T @ self.fixed
        after = np.einsum("ij,ij->i", white, white)
        white *= ((after > 1e-9 * before) / np.sqrt(after.clip(1e-300)))[:, None]
        return white

    def inflation(
        self, columns: Floats, terms: list[Term], additive: Floats, strata: Ints
    ) -> Floats:
        """For each prepared column z, how many times too large its chi-square (z'r)^2 may be.

        The variance of z'r is taken as the largest of several estimates. Its skewness s moves a
        threshold t to t (1 + s t / 6) (Cornish and Fisher), which keeps a rare value in a few rows
        of a rare class from being a discovery.

        Args:
            additive: The residuals of a fit without products.
            strata: Codes of rows that may be alike in their noise.
        """
        residuals, squares = self.residuals, columns * columns
        cubes, fourths = squares * columns, np.einsum("ij,ij->i", squares, squares)
        slopes, scatter = columns @ residuals.T, (residuals**2).mean(axis=0)
        # Two of the estimates leave out what chance would add, which would only cost power.
        levels = np.bincount(strata, scatter) / np.bincount(strata, self.weights)
        levels = (levels - 2.5 * np.sqrt(2 / np.bincount(strata))).clip(1)
        by_chance = 1.5 * np.sqrt(fourths) * min(scatter.std(), 2)
        # The sandwich, sum(z^2 (r - slope z)^2), does not take a column's own effect for noise.
        own = (slopes**2 * fourths[:, None] - 2 * slopes * (cubes @ residuals.T)).mean(axis=1)
        estimates = [squares @ (levels[strata] * self.weights), squares @ scatter + own - by_chance]
        # A product can live in a few noisy rows and fit them, so there its effect does count.
        scatter, is_product = (additive**2).sum(axis=0), [len(term) > 1 for term in terms]
        estimates.append(squares @ scatter / (scatter.mean() or 1) * is_product)
        for sums in self.clusters:
            lengths, pairs = squares @ sums, zip(residuals, slopes.T, strict=True)
            scores = [(columns * r) @ sums - slope[:, None] * lengths for r, slope in pairs]
            estimates.append(np.var(scores, axis=2, ddof=1).mean(axis=0) * sums.shape[1])
        variance, roots = np.max(estimates, axis=0).clip(1e-9), np.sqrt(self.weights)
        thirds = np.outer(cubes @ roots**3, ((residuals / roots) ** 3).mean(axis=1))
        skewness = (thirds * np.sign(columns @ self.outputs.T)).max(axis=1).clip(0) / variance**1.5
        return np.asarray(variance * (1 + skewness * _THRESHOLD / 6) ** 2)


class Noise:
    """Makes the problems of one table, whose rows are in time order if it has any."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        weights = np.ones(data.n_rows) if data.weights is None else data.weights
        self._weights = weights / weights.max() / (weights / weights.max()).mean()
        self._groups = [] if data.outer_groups is None else [data.outer_groups]
        blocks = []
        if data.time is not None:
            n_moments = (moments := renumber(data.time)).max() + 1
            blocks.append(renumber(moments * max(math.isqrt(n_moments), 10) // n_moments))
            if 2 * n_moments <= data.n_rows:  # Rows of one moment are a group too.
                self._groups.append(moments)
        self._clusters = [sums_of(codes) for codes in (*self._groups, *blocks) if codes.max() > 1]

    def problem(self, covariates: Floats, terms: Any, n_features: int = 0) -> Problem:
        """Near the fit of these terms, of so many features. Covariate 0 is constant."""
        data, pilot = self._data, np.vstack([covariates, terms])
        roots = np.sqrt(self._weights)
        if data.classes or len(np.unique(data.y)) == 2:
            outputs, precision, implied = _linearized(pilot, data.y, self._weights)
            roots = roots * np.sqrt(precision)
        else:
            outputs, implied = _robust(pilot, data.y, roots), np.zeros((1, 1))
        weigh: Linear = functools.partial(_weighted, roots)
        whiten, given = weigh, outputs - _fitter(covariates, weigh)(outputs)
        # Least squares lets false terms soak up the dependence, so this looks at it again.
        for _ in range(3 if data.time is not None or self._groups else 0):
            whiten = self._whitener(weigh, outputs - _fitter(pilot, whiten)(outputs), given)
        unexplained = outputs - _fitter(pilot, whiten)(outputs)
        outputs, residuals, fixed = whiten(outputs), whiten(unexplained), basis(whiten(covariates))
        outputs = outputs - outputs @ fixed.T @ fixed
        variances, axes = np.linalg.eigh(residuals @ residuals.T / data.n_rows)
        # A fit that separates the classes leaves less noise than its own probabilities imply, and
        # each of its features would seem needed. With one feature, that is right.
        kept = (residuals**2).sum() / max((weigh(unexplained) ** 2).sum(), 1e-300)
        implied = implied * min(kept, 1) * (1 - 1 / max(n_features, 1))
        least = np.diag(axes.T @ implied @ axes) + 1e-10 * outputs.var() + 1e-20
        mix = (axes / np.sqrt(variances.clip(least))).T
        outputs, residuals, unexplained = (mix @ each for each in (outputs, residuals, unexplained))
        unexplained *= roots**2
        return Problem(
            outputs, residuals, unexplained, whiten, fixed, self._weights, self._clusters
        )

    def _whitener(self, weigh: Linear, residuals: Floats, given: Floats) -> Linear:
        """Generalized least squares: an autoregression, the weights, and an effect of each group.

        The groups' variance comes from what is `given`, the target before any term is fitted,
        since a few false terms can mimic a few groups.
        """
        data, steps = self._data, [weigh]

        def whiten(columns: Any) -> Any:
            return functools.reduce(lambda done, step: step(done), steps, columns)

        if data.time is not None:
            series = np.zeros(data.n_rows, np.intp) if data.row_groups is None else data.row_groups
            steps.insert(0, _autoregression(residuals, series))
        for codes in self._groups:
            ones = whiten(np.ones((1, data.n_rows)))[0]
            steps.append(_group_effects(codes, ones, whiten(residuals), whiten(given)))
        return whiten


def sums_of(codes: Ints, values: Floats | None = None) -> Any:
    """A sparse matrix of rows by codes."""
    values = np.ones(len(codes)) if values is None else values
    return scipy.sparse.csr_array((values, (np.arange(len(codes)), codes)))


def basis(columns: Floats) -> Floats:
    """Orthonormal columns with the same span."""
    return np.asarray(_orthonormalizer(columns) @ columns)


def _orthonormalizer(columns: Floats) -> Floats:
    variances, axes = np.linalg.eigh(columns @ columns.T)
    kept = variances > 1e-11 * variances[-1]
    return np.asarray((axes[:, kept] / np.sqrt(variances[kept])).T)


def _fitter(columns: Floats, whiten: Linear) -> Linear:
    """What gives the fit of any outputs to these columns, by least squares after whitening."""
    checkpoint()
    mix = _orthonormalizer(white := whiten(columns))
    return lambda outputs: whiten(outputs) @ white.T @ mix.T @ mix @ columns


def _weighted(roots: Floats, columns: Any) -> Any:
    return columns * roots.astype(columns.dtype)


def _normal_scores(values: Floats) -> Floats:
    return np.asarray(scipy.special.ndtri(mid_ranks(values) / values.shape[1]))


def _robust(pilot: Floats, y: Floats, roots: Floats) -> Floats:
    """Huber's pseudo-observations of y, its logarithm or its normal scores: what fits best."""
    y = y[None] / np.abs(y).max()
    scores = _normal_scores(y)
    if len(pilot) == 1:
        return scores
    fit = _fitter(pilot, functools.partial(_weighted, roots))
    scales = np.concatenate([y, scores, *([np.log(y)] if y.min() > 0 else [])])
    fitted = fit(np.clip(scales, *np.quantile(scales, [0.02, 0.98], axis=1, keepdims=True)))
    for _ in range(_HUBER_STEPS):
        sizes = np.abs(residuals := scales - fitted)
        middle, high = np.quantile(sizes, [0.5, 0.85], axis=1, keepdims=True)
        bound = np.maximum(_HUBER * middle / 0.6745, high)  # Half of the targets may be equal.
        slope = (sizes <= bound).mean(axis=1, keepdims=True)
        fitted = fit(outputs := fitted + residuals.clip(-bound, bound) / slope)
    misfits = ((_normal_scores(fitted) - scores) ** 2).sum(axis=1)
    misfits[0] *= 0.97  # The target's own scale wins a close call.
    return np.asarray(outputs[[np.argmin(misfits)]])


def _linearized(pilot: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Contrasts of the classes, with the bend of the pilot's logistic fit taken out.

    Other features would be needed to mimic that bend. With logits e and probabilities p, the
    classes' indicators y become H e + (y - p) / w, where H is the mean of dp/de. The rows' weights
    w are returned too. They follow p (1 - p) as in Newton's method, but have a floor: without one,
    the quadratic would be true only close to the pilot. Last comes H, the noise's covariance.
    """
    classes = (y == np.unique(y)[:, None]).astype(float)
    centred = pilot[1:] - pilot[1:].mean(axis=1, keepdims=True)
    centred = np.vstack([pilot[0], centred / centred.std(axis=1, keepdims=True).clip(1e-300)])
    # The ridge is stiffer for a column that lives in a few rows, as it could separate them.
    ridge = np.r_[1e-3, 0.25 * (np.square(centred[1:]) ** 2).mean(axis=1).clip(1)]
    # In these coordinates the loss is nearly round.
    mix = np.linalg.inv(np.linalg.cholesky((centred * weights) @ centred.T / 10 + np.diag(ridge)))
    columns, penalty = mix @ centred, (mix * ridge) @ mix.T

    def loss(flat: Floats) -> tuple[float, Floats]:
        checkpoint()
        slopes = flat.reshape(len(classes), -1)
        logs = scipy.special.log_softmax(slopes @ columns, axis=0)
        value = (slopes @ penalty * slopes).sum() / 2 - (logs * classes).sum(axis=0) @ weights
        return value, (((np.exp(logs) - classes) * weights) @ columns.T + slopes @ penalty).ravel()

    start, limits = np.zeros(len(classes) * len(pilot)), {"maxiter": 50, "ftol": 1e-6}
    found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=limits)
    logits = found.x.reshape(len(classes), -1) @ columns
    p = scipy.special.softmax(logits, axis=0)
    slope = (np.diag(p @ weights) - (p * weights) @ p.T) / len(weights)
    precision = (1 + (p * (1 - p)).sum(axis=0) / slope.trace()) / 2
    contrasts = scipy.linalg.helmert(len(classes))
    outputs = contrasts @ (slope @ logits + (classes - p) / precision)
    return outputs, precision, contrasts @ slope @ contrasts.T


def _group_effects(codes: Ints, ones: Floats, residuals: Floats, given: Floats) -> Linear:
    """What shrinks each group's mean until it is as noisy as a row. `ones` is the constant."""
    sizes = np.bincount(codes, ones**2).clip(1e-100)
    sums = sums_of(codes, ones / np.sqrt(sizes)[codes])
    n_within = max(len(codes) - len(sizes), 1)
    within = max((residuals**2).sum() - ((residuals @ sums) ** 2).sum(), 1e-100) / n_within
    excess = max(((given @ sums) ** 2).sum() - within * (len(sizes) - 1), 0)
    between = excess / (sizes.sum() - sizes @ sizes / sizes.sum()) if len(sizes) > 1 else 0
    taken = 1 - np.sqrt(within / (within + between * sizes))
    return lambda columns: columns - (columns @ sums * taken) @ sums.T


def _autoregression(residuals: Floats, series: Ints) -> Linear:
    """What takes from each row the part that the rows before it in its series foretell."""
    n_rows, order = len(series), np.argsort(series, kind="stable")
    n_before = np.arange(n_rows) - np.searchsorted(series[order], series[order])
    n_lags = sum(np.count_nonzero(n_before >= lag) >= 20 * lag for lag in range(1, _MOST_LAGS + 1))
    matrix = scipy.sparse.csr_array((n_rows, n_rows))
    for lag in range(n_lags + 1):
        windows = order[np.flatnonzero(n_before >= lag)[:, None] - np.arange(lag + 1)]
        values = residuals[:, windows].reshape(-1, lag + 1)
        taps = np.r_[1, -np.linalg.lstsq(values[:, 1:], values[:, 0])[0]]
        taps /= max(math.sqrt(np.mean((values @ taps) ** 2) / (np.mean(residuals**2) or 1)), 1e-3)
        # The first rows of a series have fewer before them, and a shorter filter.
        own = windows if lag == n_lags else windows[n_before[n_before >= lag] == lag]
        places = own.ravel(), np.repeat(own[:, 0], lag + 1)
        matrix += scipy.sparse.csr_array((np.tile(taps, len(own)), places), (n_rows, n_rows))
    return lambda columns: columns @ matrix
