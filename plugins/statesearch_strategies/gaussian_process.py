"""A Gaussian process over subsets, which learns how much each feature matters.

With x and z as masks, m the mean mask, w a weight for each feature and h a prior guess of effects,

    k(x, z) = a exp(-sum_j w_j |x_j - z_j|)          alike subsets score alike
            + b sum_j w_j (x_j - m_j)(z_j - m_j)     each feature has an effect of its own
            + c exp(-(log(1 + |x|) - log(1 + |z|))^2)    so has the size
            + t (h . (x - m))(h . (z - m))           the guess is right, up to a factor
            + 1 + e [x is z]                         the mean, and noise

The logarithms of w, a, b, c, t and e have normal priors, and climb the marginal likelihood.
Source: Rasmussen and Williams 2006, equations 2.25, 2.26 and 5.9.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_FIRST_SCALES = (1.0, 1.0, 0.3, 0.3, 0.05)  # a, b, c, t and e, for scores of variance 1.
_PRIOR_DEVIATION = 1.5
_STEP = 0.3
_MOST_THAT_MATTER = 60  # Of more features, most are in none of the subsets that were scored.


class GaussianProcess:
    """Each `learn` takes one step from the last weights, since little is new each time."""

    def __init__(self, guess: Floats) -> None:
        self._n = n = len(guess)
        self._guess = guess / (np.linalg.norm(guess) or 1)
        weights = (1 + n * self._guess**2) / (1 + self._guess @ self._guess)
        self._prior = np.log([*(2 * weights / min(n, _MOST_THAT_MATTER)), *_FIRST_SCALES])
        self._logs = self._prior.copy()

    @property
    def weights(self) -> Floats:
        return np.exp(self._logs[: self._n])

    def learn(self, masks: Floats, scores: Floats, n_steps: int = 1) -> None:
        """Improve the weights on these scores, and then predict from them."""
        self._mean = masks.mean(axis=0)
        for _ in range(n_steps):
            self._logs += _STEP * np.tanh(self._gradient(masks, scores))
        self.condition(masks, scores)

    def condition(self, masks: Floats, scores: Floats) -> None:
        """Predict from these scores, under the present weights."""
        self._masks = masks
        self._own = self._sums(masks)
        self._parts = self._kernels(self._own)
        covariance = sum(self._parts) + 1 + np.exp(self._logs[-1]) * np.eye(len(masks))
        self._inverse = np.linalg.inv(covariance)
        self._alpha = self._inverse @ scores

    def predict(self, masks: Floats) -> tuple[Floats, Floats]:
        """Each subset's expected score, and the standard deviation of that."""
        a, b, c, t, _ = np.exp(self._logs[self._n :])
        centred, k = masks - self._mean, sum(self._kernels(self._sums(masks))) + 1
        own = a + b * (centred**2 @ self.weights) + c + t * (centred @ self._guess) ** 2 + 1
        variance = own - np.sum((k @ self._inverse) * k, axis=1)
        return k @ self._alpha, np.sqrt(variance.clip(min=1e-12))

    def effects(self, mask: Floats, scores: Floats) -> Floats:
        """What each feature adds at this subset, if the subsets had these scores."""
        w, signs = self.weights, 1 - 2 * mask
        # Each sum is linear in the mask, so a flip moves it by the feature's own term.
        terms = np.vstack([w, w * self._mean, np.ones(self._n), self._guess, w * self._masks]).T
        own = self._sums(mask[None])
        k = sum(self._kernels(np.vstack([own + signs[:, None] * terms, own])))
        expected = k @ (self._inverse @ (scores - scores.mean()))
        effects: Floats = (expected[:-1] - expected[-1]) * signs
        return effects

    def _sums(self, x: Floats) -> Floats:
        """All that the kernel needs of each mask: four sums, and one with each scored mask."""
        w, m = self.weights, self._mean
        four = x @ w, x @ (w * m), x.sum(axis=1), (x - m) @ self._guess
        return np.column_stack([*four, (x * w) @ self._masks.T])

    def _kernels(self, sums: Floats) -> list[Floats]:
        """The four parts, between the masks of these sums and those that were scored."""
        (a, b, c, t, _), m = np.exp(self._logs[self._n :]), self._mean
        shared, x, z = sums[:, 4:], sums.T[:4, :, None], self._own.T[:4]
        return [
            a * np.exp(2 * shared - (x[0] + z[0])),
            b * (shared - (x[1] + z[1]) + m @ (self.weights * m)),
            c * np.exp(-((np.log1p(x[2]) - np.log1p(z[2])) ** 2)),
            t * (x[3] * z[3]),
        ]

    def _gradient(self, masks: Floats, scores: Floats) -> Floats:
        """Of the log posterior: tr((alpha alpha' - K^-1) dK) / 2, and the prior's."""
        self.condition(masks, scores)
        (_, b, _, _, e), centred = np.exp(self._logs[self._n :]), masks - self._mean
        outer = np.outer(self._alpha, self._alpha) - self._inverse
        near = outer * self._parts[0]
        of_distances = 2 * (np.sum((near @ masks) * masks, axis=0) - near.sum(axis=1) @ masks)
        of_effects = b * np.sum((outer @ centred) * centred, axis=0)
        of_scales = [*(np.vdot(outer, part) for part in self._parts), e * np.trace(outer)]
        likelihood = np.concatenate([self.weights * (of_distances + of_effects), of_scales]) / 2
        deviations = self._logs - self._prior
        deviations[: self._n] -= 0.8 * deviations[: self._n].mean()  # They may rise together.
        gradient: Floats = likelihood - deviations / _PRIOR_DEVIATION**2
        return gradient
