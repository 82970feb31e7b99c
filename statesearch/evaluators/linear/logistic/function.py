"""One logistic regression on all the rows, as a linear function of a subset's columns."""

from collections.abc import Sequence

import numpy as np

from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.linear.columns.blocks import Blocks
from statesearch.evaluators.linear.logistic.folds import Design, as_logits
from statesearch.evaluators.linear.logistic.solving import fit_folds
from statesearch.evaluators.linear.model import Function


def fit_logits(
    data: Dataset, subset: Sequence[int], ridge: float, *, balanced: bool
) -> tuple[Blocks, Function]:
    """The subset's columns, and the logits' function of them."""
    design = Design(data, ridge, balanced=balanced, features=subset)
    picks = np.array(design.picks(range(len(subset))))
    (fits,) = fit_folds(design, picks[None], Subset(), [0])
    classes = fits.fold.classes
    # The logits where every column is 0, and what a unit of each adds to them.
    odds = fits.solutions + np.append(0, np.ones(len(picks) - 1)) * fits.solutions[..., :1]
    logits = as_logits(odds, classes, design.n_classes)[0]
    if design.n_classes > 2:
        logits[classes] -= logits[classes].mean(axis=0)
    slopes = logits - logits[:, :1]
    effects = {
        feature: np.pad(slopes[:, np.isin(picks, design.of_feature[feature])], ((0, 0), (0, 1)))
        for feature in design.blocks.labels
    }
    is_dense = (picks > 0) & (picks < design.n_dense)
    return design.blocks, Function(picks[is_dense], slopes[:, is_dense], logits[:, 0], effects)
