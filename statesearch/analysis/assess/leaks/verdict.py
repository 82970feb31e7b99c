"""Whether a good held-out score is owed to a column that gives the target away."""

import contextlib
from collections.abc import Callable, Iterable

import attrs
import numpy as np

from statesearch.analysis.assess.predictions import has_unfamiliar_target
from statesearch.analysis.assess.scoreboard import Scoreboard
from statesearch.arrays import Floats
from statesearch.core.subset import Subset
from statesearch.errors import HeldOutError, OptionError, SearchError
from statesearch.machine.deadline import checkpoint
from statesearch.notices import Notice
from statesearch.output.text import first_few, score_label
from statesearch.resampling.outer_folds import OuterSplits

# Shares of the loss of guessing at random. Below the first, a column is named whatever the others
# can do; below the second, only if they cannot do much.
_FIXES = 0.04
_NEARLY_FIXES = 0.15
_SQUARED_LOSS_SCALE = 4  # So that those are an R^2 of 0.99 and of about 0.96.
_MOST_ROWS = 2000
_MOST_SPLITS = 10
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
        return Notice(text, "leak")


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
    outer = board.held_out.outer
    screen = _Screen(outer)
    if not (chosen := screen.suspects(answer)):
        return None
    # Without one giveaway, a search would only find the next.
    rest = screen.suspects(usable - answer)
    suspects = Subset([*chosen, *(at for at, left in rest.items() if left <= _FIXES)])
    # Where most columns fix the target, that alone is no sign of a leak.
    are_many = len(suspects) > max(1, len(usable) / 2)
    # Many labels may be the subjects' names, which the other columns would only tell apart too.
    has_labels = any(len(outer.known.features[at].categories) > _MANY_LABELS for at in chosen)
    is_certain = has_labels or (min(chosen.values()) <= _FIXES and not are_many)
    if not is_certain and (suspects == usable or _is_easy(board, refit(suspects))):
        return None
    names = [outer.known.feature_names[at] for at in suspects]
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


class _Screen:
    """Predicts each held-out row from the training row that is nearest in one column."""

    def __init__(self, outer: OuterSplits) -> None:
        self._outer = outer.sampled(_MOST_ROWS, seed=0)
        known, unseen = outer.known, outer.unseen
        self._has_classes = bool(known.classes)
        self._splits, self._by_chance = [], 0.0
        step = -(-len(outer.splits) // _MOST_SPLITS) if outer.most_rows > _MOST_ROWS else 1
        for train, test in self._outer.splits[::step]:
            taught, truth = known.y[train], unseen.y[test]
            if self._has_classes:
                shares = np.bincount(taught, minlength=len(unseen.classes)) / len(taught)
                guessing = 1 - shares[truth]
            else:
                # Ranks, since the few largest values of a skewed target have no near neighbours.
                order = np.sort(taught)
                taught, truth = (np.searchsorted(order, y) / len(order) for y in (taught, truth))
                guessing = (truth - taught.mean()) ** 2 + taught.var()
            self._splits.append((train, test, taught, truth, guessing))
            self._by_chance += float(guessing.sum())

    def suspects(self, features: Iterable[int]) -> dict[int, float]:
        """Those that leave under `_NEARLY_FIXES` of the loss of guessing, with what they leave."""
        if not self._by_chance or has_unfamiliar_target(self._outer.known):
            return {}
        # The rows in which a column is zero all get one prediction, which suits few of them.
        known = self._outer.known
        n_unlike = known.n_rows - np.unique(known.y, return_counts=True)[1].max()
        is_filled = 2 * known.store.count_nonzero() >= n_unlike
        features = (at for at in features if is_filled[at])
        return {at: left for at in features if (left := self._loss_left(at)) <= _NEARLY_FIXES}

    def _loss_left(self, feature: int) -> float:
        checkpoint()
        known, unseen = self._outer.known, self._outer.unseen
        of_known, of_unseen = (data.columns([feature])[:, 0] for data in (known, unseen))
        left = 0.0
        for train, test, taught, truth, guessing in self._splits:
            seen, asked = _filled(of_known[train]), _filled(of_unseen[test])
            order = np.argsort(seen, kind="stable")
            seen, taught = seen[order], taught[order]
            above = np.searchsorted(seen, asked).clip(max=len(seen) - 1)
            below = (above - 1).clip(min=0)
            nearest = np.where(asked - seen[below] < seen[above] - asked, below, above)
            # Spread over the rows of one value, so that no single odd row speaks for it.
            first, last = (np.searchsorted(seen, seen[nearest], side) for side in ("left", "right"))
            said = taught[first + np.arange(len(asked)) * 7919 % (last - first)]
            if self._has_classes:
                losses = said != truth
            else:
                losses = _SQUARED_LOSS_SCALE * (said - truth) ** 2
            if known.categorical[feature]:
                losses = np.where(seen[nearest] == asked, losses, guessing)
            left += losses.sum() / self._by_chance
            if left > _NEARLY_FIXES:
                break
        return left


def _filled(column: Floats) -> Floats:
    """Missing becomes a value of its own, since a gap can give the target away too."""
    return np.where(np.isnan(column), np.finfo(np.float64).max / 4, column)
