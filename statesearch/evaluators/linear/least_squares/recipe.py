"""What sets the learners that rest on least squares apart."""

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.least_squares.discriminant import degrees_of_freedom
from statesearch.evaluators.linear.outputs import balancing


@attrs.frozen(kw_only=True)
class Recipe:
    """A least-squares learner's settings.

    Attributes:
        alpha: The penalty on each column. For a discriminant, it is added to each variance.
        knots: As `Blocks` takes them.
        balanced: Whether the classes count alike in the fit.
        discriminant: Whether the fitted indicators are turned into a discriminant's logits.
    """

    alpha: float
    knots: int = 0
    balanced: bool = False
    discriminant: bool = False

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

    def most_columns(self, n_rows: int) -> int:
        """Up to how many columns their Gram matrix is the accurate and quick way to a fit."""
        return max(n_rows - 1, 500) if self.is_penalised else 3 * n_rows // 4

    def takes_children(self, widths: Ints, n_rows: int, sign: int) -> bool:
        """Whether a fit from the rows gives accurate children that add (1) or remove (-1) a block.

        Without a penalty it does not, near as many columns as rows. With fewer columns than rows,
        a removal loses its digits.
        """
        is_wide = widths.sum() - widths.max() >= (1 if self.is_penalised else 1.5) * n_rows
        is_narrow = self.is_penalised or widths.sum() < n_rows / 4
        return bool(is_wide or (sign > 0 and is_narrow))


def class_sizes(data: Dataset) -> Floats:
    """Each class's weight; nothing for a numeric target."""
    if not data.classes:
        return np.zeros(0)
    return np.bincount(data.y, data.weights, len(data.classes)).astype(np.float64)
