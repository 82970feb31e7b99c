"""Whether a good held-out score is owed to a column that gives the target away."""

import contextlib
from collections.abc import Callable

import attrs
import numpy as np

from statesearch.analysis.assess.leaks.groupings import in_order_of, ranked_target
from statesearch.analysis.assess.scoreboard import Scoreboard
from statesearch.core.subset import Subset
from statesearch.data.codes import representatives
from statesearch.data.dataset import Dataset
from statesearch.data.messages import setting
from statesearch.errors import HeldOutError, OptionError, SearchError
from statesearch.notices import Notice
from statesearch.output.text import first_few, score_label
from statesearch.resampling.folds import units_of

# Shares of the loss of guessing at random. Below the first, a column is named whatever the others
# can do; below the second, only if they cannot do much.
_FIXES = 0.04
_NEARLY_FIXES = 0.15
_SQUARED_LOSS_SCALE = 4  # So that those are an R^2 of 0.99 and of about 0.96.
_MOST_ROWS = 2000
# Where the other columns keep this share of the lead over the baseline, the table is just easy.
_KEPT_BY_AN_EASY_TABLE = 1 / 3
_MANY_LABELS = 10

Rescoring = Callable[[Subset], float | None]


@attrs.frozen
class Leak:
    """Features that each all but fix the target.

    Attributes:
        without: The held-out score without them; None if there is none.
        whose: What that is the score of, to go before the word "held-out".
    """

    names: list[str]
    without: float | None
    whose: str

    def describe(self, metric: str) -> Notice:
        names, is_one = first_few([f'"{name}"' for name in self.names]), len(self.names) == 1
        subject, them = (f"{names} alone", "it") if is_one else (f"each of {names}", "them")
        text = f"Possible leak: {subject} all but fixes the target."
        if self.without is not None:
            score = f"held-out {score_label(metric)} is {self.without:z.3f}"
            text += f" Without {them}, {self.whose} {score}."
        advice = f"If new rows will lack {them}, name {them} in {setting('ignore')}."
        return Notice(f"{text} {advice}", "leak")


def find_leak(
    board: Scoreboard, answer: Subset, usable: Subset, reselect: Rescoring, refit: Rescoring
) -> Leak | None:
    """The giveaways, if the answer holds one.

    Args:
        reselect: The held-out score of selecting again without these features, or None.
        refit: That of the learner on all the other features, which is quicker, or None.
    """
    if board.finding == "no_better_than_baseline":
        return None
    data = board.held_out.outer.known
    if not (chosen := _suspects(data, answer)):
        return None
    # Without one giveaway, a search would only find the next.
    rest = _suspects(data, usable - answer)
    suspects = Subset([*chosen, *(at for at, left in rest.items() if left <= _FIXES)])
    # Where most columns fix the target, that alone is no sign of a leak.
    are_many = len(suspects) > max(1, len(usable) / 2)
    # Many labels may be the subjects' names, which the other columns would only tell apart too.
    has_labels = any(len(data.features[at].categories) > _MANY_LABELS for at in chosen)
    is_certain = has_labels or (min(chosen.values()) <= _FIXES and not are_many)
    if not is_certain and (suspects == usable or _is_easy(board, refit(suspects))):
        return None
    names = [data.feature_names[at] for at in suspects]
    if suspects == usable:
        return Leak(names, board.baseline_score, "no feature is left, and the baseline's")
    leak = None
    with contextlib.suppress(HeldOutError, OptionError, SearchError):
        leak = Leak(names, reselect(suspects), "the")
    if leak is None or leak.without is None:
        leak = Leak(names, refit(suspects), "the other features'")
    return leak if is_certain or not _is_easy(board, leak.without) else None


def _is_easy(board: Scoreboard, without: float | None) -> bool:
    floor, score = board.baseline_score, board.selection.estimate.score
    return without is not None and without - floor >= _KEPT_BY_AN_EASY_TABLE * (score - floor)


def _suspects(data: Dataset, features: Subset) -> dict[int, float]:
    """The features that leave under `_NEARLY_FIXES` of the loss of guessing, and what they leave.

    Each row is predicted from an equal one, or else from the one before it in the feature's order.
    A group gives one row.
    """
    rows = np.random.RandomState(0).permutation(representatives(units_of(data)))[:_MOST_ROWS]
    y = ranked_target(part := data.take_rows(rows))
    counts = np.unique(y, return_counts=True)[1]
    # The rows in which a column is zero all get one prediction, which suits few of them.
    is_filled = 2 * part.store.count_nonzero() >= len(y) - counts.max()
    asked = [at for at in features if is_filled[at]] if len(counts) > 1 else []
    found: dict[int, float] = {}
    for positions, likeness, is_next in in_order_of(part, asked, y):
        likeness[is_next & data.categorical[positions, None]] = 0  # Labels have no order.
        has_equal_next = is_next[:, :-1] & ~is_next[:, 1:]
        likeness[:, :-1][has_equal_next] = likeness[:, 1:][has_equal_next]
        left = (1 - likeness.mean(axis=1)) * (1 if data.classes else _SQUARED_LOSS_SCALE)
        found |= zip(positions.tolist(), left.tolist(), strict=True)
    return {at: left for at, left in found.items() if left <= _NEARLY_FIXES}
