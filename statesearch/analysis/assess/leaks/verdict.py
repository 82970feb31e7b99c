"""Whether a good held-out score is owed to a column that gives the target away."""

import contextlib
from collections.abc import Callable

import attrs

from statesearch.analysis.assess.leaks.giveaways import FIXES, Screen
from statesearch.analysis.assess.scoreboard import Scoreboard
from statesearch.core.subset import Subset
from statesearch.errors import HeldOutError, OptionError, SearchError
from statesearch.notices import Notice
from statesearch.output.text import first_few, score_label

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
    screen = Screen(outer)
    if not (chosen := screen.suspects(answer)):
        return None
    # Without one giveaway, a search would only find the next.
    rest = screen.suspects(usable - answer)
    suspects = Subset([*chosen, *(at for at, left in rest.items() if left <= FIXES)])
    # Where most columns fix the target, that alone is no sign of a leak.
    are_many = len(suspects) > max(1, len(usable) / 2)
    # Many labels may be the subjects' names, which the other columns would only tell apart too.
    has_labels = any(len(outer.known.features[at].categories) > _MANY_LABELS for at in chosen)
    is_certain = has_labels or (min(chosen.values()) <= FIXES and not are_many)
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
