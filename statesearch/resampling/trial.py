"""How a learner did on held-out rows."""

import attrs
import numpy as np
from numpy.typing import NDArray


@attrs.frozen(eq=False)
class Trial:
    """How a learner did on rows that it was not trained on.

    Attributes:
        score: The metric over the test rows.
        metric: The metric's name.
        outcomes: For each test row: with classes, its credit (1 if right, 0 if wrong, 1/t in a
            tie of t classes that includes its own); with a numeric target, the prediction.
    """

    score: float
    metric: str
    outcomes: NDArray[np.float64]
