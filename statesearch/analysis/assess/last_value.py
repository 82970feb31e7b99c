"""Under time order, the forecast to beat is often the last known value."""

from typing import Any

import attrs
import numpy as np

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.codes import renumber
from statesearch.data.dataset import Dataset
from statesearch.evaluators.blend.criterion import Criterion, Decision


@attrs.frozen
class LastValue:
    """A learner that reads no feature. It predicts a row's group by the group's moment before."""

    scoring: Any

    def fit(self, data: Dataset, subset: Subset) -> "_Model":
        criterion = Criterion(self.scoring, data)
        return _Model(data, criterion, criterion.name)


@attrs.frozen(eq=False)
class _Model:
    _known: Dataset
    _criterion: Criterion
    metric: str

    def predict(self, data: Dataset) -> Floats:
        both = self._known, data
        y, time = (np.concatenate([getattr(it, name) for it in both]) for name in ("y", "time"))
        groups = np.zeros(len(y), np.intp)
        if all(each.row_groups is not None for each in both):
            groups = np.concatenate([np.asarray(each.row_groups) for each in both])
        # A cell is one group's rows at one moment. They are numbered by group, and then by time.
        cells = renumber(groups * len(y) + renumber(time))
        means, owners = np.bincount(cells, y) / np.bincount(cells), np.empty(cells.max() + 1)
        owners[cells] = groups
        before = np.where(np.diff(owners, prepend=-1) == 0, np.roll(means, 1), self._known.y.mean())
        return np.asarray(before[cells[self._known.n_rows :]])

    def score(self, data: Dataset) -> float:
        return self._criterion.score(data, self.predict(data)[:, None], Decision(np.zeros(1)))
