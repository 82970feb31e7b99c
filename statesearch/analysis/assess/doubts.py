"""Reasons not to believe a good held-out score."""

import contextlib
from collections.abc import Callable

from statesearch.analysis.assess.giveaways import FIXES, Screen
from statesearch.analysis.assess.standing import Standing
from statesearch.core.subset import Subset
from statesearch.errors import HeldOutError, OptionError, SearchError
from statesearch.notices import Notice
from statesearch.text import first_few, score_label

# Where the other columns keep this share of the lead over the baseline, the table is just easy.
_KEPT_BY_AN_EASY_TABLE = 1 / 3

Rescoring = Callable[[Subset], float | None]


def find_doubts(
    standing: Standing, answer: Subset, usable: Subset, reselect: Rescoring, refit: Rescoring
) -> list[Notice]:
    """A notice if one of the answer's features all but fixes the target.

    Args:
        reselect: The held-out score of selecting again without these features, or None.
        refit: That of the learner on all the other features, which is quicker, or None.
    """
    if standing.finding == "no_better_than_baseline":
        return []
    outer = standing.held_out.outer
    screen = Screen(outer)
    if not (chosen := screen.suspects(answer)):
        return []
    others = refit(Subset(chosen)) if min(chosen.values()) > FIXES else None
    if others is not None and _is_easy(standing, others):
        return []
    # Without one giveaway, a search would only find the next.
    rest = screen.suspects(usable - answer)
    suspects = Subset([*chosen, *(at for at, left in rest.items() if left <= FIXES)])
    score, how = standing.baseline_score, "no feature is left, and the baseline's"
    if suspects != usable:
        without, how = None, "the"
        with contextlib.suppress(HeldOutError, OptionError, SearchError):
            without = reselect(suspects)
        if without is None:
            without, how = refit(suspects), "the other features'"
        if without is None:
            return [_notice(standing, suspects, "")]
        if min(chosen.values()) > FIXES and _is_easy(standing, without):
            return []
        score = without
    metric = score_label(str(standing.held_out.metric))
    them = "it" if len(suspects) == 1 else "them"
    return [
        _notice(standing, suspects, f" Without {them}, {how} held-out {metric} is {score:z.3f}.")
    ]


def _is_easy(standing: Standing, score: float) -> bool:
    lead = standing.selection.estimate.score - standing.baseline_score
    return score - standing.baseline_score >= _KEPT_BY_AN_EASY_TABLE * lead


def _notice(standing: Standing, suspects: Subset, without: str) -> Notice:
    names = first_few([f'"{standing.held_out.outer.known.feature_names[at]}"' for at in suspects])
    subject = f"{names} alone" if len(suspects) == 1 else f"each of {names}"
    return Notice(f"Possible leak: {subject} all but fixes the target.{without}", "leak")
