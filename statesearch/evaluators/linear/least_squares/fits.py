"""Several subsets' slopes in each fold, and what they say about the test rows."""

from collections.abc import Iterator

import attrs
import numpy as np

from statesearch.arrays import Floats, Ints
from statesearch.evaluators.linear.columns.blocks import Run
from statesearch.evaluators.linear.factoring import multiply
from statesearch.evaluators.linear.least_squares.discriminant import to_logits
from statesearch.evaluators.linear.least_squares.moments import Moments
from statesearch.evaluators.linear.scorer import CELLS


@attrs.frozen(eq=False)
class Fits:
    """The subsets draw on shared columns, and each may also have a block to itself.

    Attributes:
        columns: The head of `moments`, and the shared columns.
        gram: Their products.
        shared: Folds by subsets by outputs by those columns, the targets' apart.
        run: The subsets' own blocks, if they have any.
        own: Folds by subsets by outputs by the columns of such a block.
        own_targets: Likewise, the products of those columns with the targets in training.
    """

    moments: Moments
    columns: Ints
    gram: Floats
    shared: Floats
    run: Run | None = None
    own: Floats = attrs.Factory(lambda: np.zeros(0))
    own_targets: Floats = attrs.Factory(lambda: np.zeros(0))

    def squared_errors(self) -> Floats:
        """Folds by subsets, without a pass over the rows. For one output, and no own blocks."""
        gram, slopes = self.gram[len(self.shared) :], self.shared[:, :, 0]
        rest = slopes @ gram[:, 1:, 1:] - 2 * gram[:, :1, 1:]
        return np.asarray(gram[:, 0, :1] + np.vecdot(slopes, rest))

    def as_logits(self) -> "Fits":
        """The discriminants that these fits of indicators give."""
        n, _, m, _ = self.shared.shape
        scatter = self.gram[:n, None, :m, :m] - self.shared @ self.gram[:n, None, m:, :m]
        if self.run:
            scatter -= multiply(self.own, self.own_targets.mT)
        matrix, offset = to_logits(scatter, self.moments.sizes[:, None])
        shared = multiply(matrix, self.shared)
        shared[..., 0] += offset
        own = multiply(matrix, self.own) if self.run else self.own
        return attrs.evolve(self, shared=shared, own=own)

    def outputs(self) -> Iterator[Floats]:
        """Subsets by outputs by the test rows, fold after fold, for some subsets at a time."""
        moments, run, shared = self.moments, self.run, self.shared.copy()
        shared[..., 0] += moments.level
        _, count, m, _ = shared.shape
        tests = moments.strata.tests
        values = [moments.values(self.columns[m:], rows, fold) for fold, rows in enumerate(tests)]
        ends = np.cumsum([each.shape[1] for each in values]).tolist()
        step = max(CELLS // (m * ends[-1]), 8 // m, 1)
        for start in range(0, count, step):
            some = slice(start, min(start + step, count))
            outputs = np.empty((some.stop - start, m, ends[-1]))
            flat = outputs.reshape(-1, ends[-1])
            for fold, part in enumerate(map(slice, [0, *ends], ends)):
                slopes = shared[fold, some].reshape(len(flat), -1)
                np.matmul(slopes, values[fold], out=flat[:, part])
                if run:
                    first = run.columns.start
                    columns = slice(first + start * run.width, first + some.stop * run.width)
                    blocks = moments.values(columns, tests[fold], fold)
                    blocks = blocks.reshape(len(outputs), run.width, -1)
                    outputs[..., part] += multiply(self.own[fold, some], blocks)
            yield outputs
