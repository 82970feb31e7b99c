"""The model that `blend` fits."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.evaluators.blend.criterion import Criterion, Decision
from statesearch.evaluators.blend.stacking import Stack

_FLOOR = 0.01  # Shared among the classes, since a few trees often give one of them no vote.


def margins_of(model: Any, rows: Dataset) -> Floats:
    """Rows by outputs: the number, a linear model's outputs, or else log probabilities."""
    if not rows.classes:
        return np.asarray(model.predict(rows))[:, None]
    if not hasattr(model, "decision_function"):
        return np.asarray(np.log(model.predict_proba(rows) + _FLOOR / len(rows.classes)))
    margins = np.asarray(model.decision_function(rows))
    return margins if margins.ndim == 2 else margins[:, None] * [0, 1]


@attrs.frozen(eq=False, repr=False, getstate_setstate=False, slots=False)
class BlendedModel:
    """Several models, joined by a stack."""

    subset: Subset
    names: list[str]
    models: list[Any]
    stack: Stack
    decision: Decision
    metric: str
    criterion: Criterion

    def predict(self, data: Dataset) -> NDArray[Any]:
        return self.decision(self.predict_proba(data))

    def predict_proba(self, data: Dataset) -> Floats:
        rows = data.take_features(self.subset)
        return self.stack([margins_of(each, rows) for each in self.models], rows.n_rows)

    def score(self, data: Dataset) -> float:
        return self.score_means(data.take_features(self.subset), self.predict_proba(data))

    def score_means(self, rows: Dataset, means: Floats) -> float:
        return self.criterion.score(rows, means, self.decision)

    def recalibrated(self, chances: Floats, rows: Dataset) -> "BlendedModel":
        """No surer than the whole procedure's probabilities for held-out rows bear out.

        The inner folds flatter features that were chosen on all their rows, as on a wide table.
        """
        chances = chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])
        outer, own = Stack.fit(np.log(chances.clip(1e-12))[None], rows), self.stack
        if (slope := outer.weights[0]) >= 1:
            return self
        intercepts = slope * own.intercepts + outer.intercepts
        return attrs.evolve(
            self, stack=attrs.evolve(own, weights=slope * own.weights, intercepts=intercepts)
        )

    @property
    def weights(self) -> dict[str, float]:
        """Each learner's factor, by its name."""
        found: dict[str, float] = {}
        for name, weight in zip(self.names, self.stack.weights.tolist(), strict=True):
            found[name] = found.get(name, 0) + weight
        return found

    @property
    def threshold(self) -> float | None:
        """Of two classes, the second is predicted above this probability."""
        offsets = self.decision.offsets
        return float(1 / (1 + np.exp(offsets[1] - offsets[0]))) if len(offsets) == 2 else None

    @property
    def coefficients(self) -> dict[str, Any] | None:
        """Those of a linear learner that stands alone. For classes they give log odds."""
        if len(self.models) != 1 or not hasattr(self.models[0], "coefficients"):
            return None
        weight = float(self.stack.weights[0])
        return {name: weight * each for name, each in self.models[0].coefficients.items()}

    @property
    def intercept(self) -> Any:
        if self.coefficients is None:
            return None
        added: Any = self.stack.intercepts + (
            self.decision.offsets if len(self.decision.offsets) == 1 else 0
        )
        added = added if len(added) > 2 else float(added[-1] - added[:-1].sum())
        return float(self.stack.weights[0]) * self.models[0].intercept + added

    def __repr__(self) -> str:
        text = ", ".join(f"{weight:.2f} x {name}" for name, weight in self.weights.items())
        if self.threshold is not None:
            text += f"; the second class is predicted above a probability of {self.threshold:.3g}"
        return text if self.models else "a constant"

    def __getstate__(self) -> dict[str, Any]:
        """It predicts without the scorer, which may be a function that cannot be pickled."""
        is_custom = self.criterion and self.criterion.is_custom
        return vars(self) | ({"criterion": None} if is_custom else {})
