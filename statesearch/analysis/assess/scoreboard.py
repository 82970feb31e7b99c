"""How the selection stands against the baseline and against all features."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import attrs

from statesearch.analysis.assess.held_out import Entry, HeldOut, HeldOutScore
from statesearch.analysis.assess.last_value import LastValue
from statesearch.analysis.assess.predictions import has_unfamiliar_target
from statesearch.core.subset import Subset
from statesearch.errors import HeldOutError, OutOfTimeError
from statesearch.evaluators.blend import Blend
from statesearch.machine.deadline import deadline, seconds_left
from statesearch.notices import Notice
from statesearch.resampling.estimates import ROUNDING, Estimate
from statesearch.resampling.metrics import FORMS

Finding = Literal[
    "no_better_than_baseline",
    "doubtful",
    "beats_baseline",
    "worse",
    "slightly_worse",
    "as_good",
    "better",
]


@attrs.frozen(eq=False, slots=False)
class Scoreboard:
    """One learner's held-out scores, on the same rows.

    Attributes:
        constant: The score of no features; None if the learner has none for this target.
        last_value: That of the last known value, for a number under time order.
        all_features: None if the learner cannot use them all.
        by_blend: The default's learners with the selection, if this learner showed nothing.
        with_hindsight: On a wide table, the score of the answer that was chosen on all rows.
    """

    held_out: HeldOut
    learner: Any
    selection: HeldOutScore
    constant: HeldOutScore | None
    last_value: HeldOutScore | None = None
    all_features: HeldOutScore | None = None
    by_blend: "Scoreboard | None" = None
    with_hindsight: HeldOutScore | None = None
    notices: list[Notice] = attrs.Factory(list)

    @property
    def baseline(self) -> HeldOutScore | None:
        """The better of those that need no features."""
        known = [each for each in (self.constant, self.last_value) if each is not None]
        return max(known, key=lambda each: each.estimate.score, default=None)

    @property
    def baseline_score(self) -> float:
        if self.baseline is None:
            return self.held_out.by_chance(self.selection)[0]
        return self.baseline.estimate.score

    @functools.cached_property
    def auc(self) -> Estimate | None:
        return self.held_out.auc(self.selection)

    @functools.cached_property
    def difference(self) -> Estimate | None:
        """The selection less all features."""
        other = self.all_features
        return None if other is None else self.held_out.difference(self.selection, other)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the final model's score on new rows."""
        low, high = self.held_out.interval(self.selection.estimate)
        return low, high + self._allowance

    @property
    def difference_interval(self) -> tuple[float, float]:
        """The same for the selection less all features; NaN if those have no score."""
        if self.difference is None or self.all_features is None:
            return math.nan, math.nan
        low, high = self.difference.interval(has_tails=not self.held_out.outer.known.classes)
        pairs = zip(self.selection.predictions, self.all_features.predictions, strict=True)
        if FORMS.get(str(self.held_out.metric)) == "credit" and any(a is not b for a, b in pairs):
            # Two models that agree on all the held-out rows may yet differ on one or two more.
            reach = math.hypot(self.difference.score - low, 2 / max(self.difference.n_units, 1))
            low, high = self.difference.score - reach, self.difference.score + reach
        return low, high + self._allowance

    @property
    def _allowance(self) -> float:
        """All the rows may reveal features that every fold missed, and score as hindsight does."""
        if self.with_hindsight is None:
            return 0
        own, interval = self.with_hindsight.estimate, self.held_out.interval
        reached = min(own.score + (own.error or 0), interval(own)[1])
        return max(reached - interval(self.selection.estimate)[1], 0)

    def leads(self, other: HeldOutScore | None) -> bool:
        """Whether the selection's score is clearly above the other, if there is one."""
        return other is None or self.held_out.difference(self.selection, other).exceeds(0)

    @property
    def beats_constant(self) -> bool:
        # Holding rows out can make the constant worse than a guess, and so easy to beat.
        return self.leads(self.constant) and self.held_out.beats_guessing(self.selection)

    @property
    def has_signal(self) -> bool:
        """For classes the AUC decides, since a count of errors may not move at any threshold."""
        return self.beats_constant if self.auc is None else self.auc.exceeds(0.5)

    @property
    def finding(self) -> Finding:
        if not self.has_signal and self.by_blend and self.by_blend.finding == "beats_baseline":
            return "beats_baseline"
        if not (self.has_signal and self.leads(self.last_value)):
            return "no_better_than_baseline"
        if self.difference is None:
            return "beats_baseline"
        (low, high), chosen = self.difference_interval, self.selection.estimate
        gap = -self.difference.score
        looks_level = round(chosen.score + gap, 3) == round(chosen.score, 3)  # As they are shown.
        if gap > ROUNDING and not (looks_level and gap < (chosen.error or 0)):
            return "worse" if high < 0 else "slightly_worse"
        return "better" if low > ROUNDING else "as_good"


def score_answers(held_out: HeldOut, learner: Any, answers: Sequence[Subset]) -> Scoreboard:
    """Score each split's answer, and the baselines."""
    chosen = [Entry(learner, answer) for answer in answers]
    nothing = [Entry(learner, Subset())] * len(answers)
    held_out.predict([chosen, nothing], "predicting the held-out rows")
    try:
        selection = held_out.score(chosen)
    except HeldOutError as error:
        raise HeldOutError(f"the held-out rows cannot be predicted: {error}") from error
    constant = last_value = None
    with contextlib.suppress(HeldOutError):
        constant = held_out.score(nothing)
    unseen = held_out.outer.unseen
    if unseen.time is not None and not unseen.classes and not has_unfamiliar_target(unseen):
        last = LastValue(getattr(learner, "scoring", None) or held_out.metric)
        with contextlib.suppress(HeldOutError):
            last_value = held_out.score([Entry(last, Subset([0]))] * len(answers))
    return Scoreboard(held_out, learner, selection, constant, last_value)


def fill_scoreboard(
    held_out: HeldOut, learner: Any, answers: Sequence[Subset], final: Subset, usable: Subset | None
) -> Scoreboard:
    """The same, with all features unless `usable` is None, and with a second learner if need be."""
    everything = [Entry(learner, usable or Subset())] * len(answers)
    board = score_answers(held_out, learner, answers)
    if not (board.has_signal or isinstance(learner, Blend)):
        with contextlib.suppress(HeldOutError, OutOfTimeError), half_of_the_time():
            if not has_unfamiliar_target(held_out.outer.known):
                by_blend = score_answers(HeldOut(held_out.outer), Blend(), answers)
                board = attrs.evolve(board, by_blend=by_blend)
    if held_out.is_wide:
        with contextlib.suppress(HeldOutError, OutOfTimeError), half_of_the_time():
            found = held_out.score([Entry(learner, final)] * len(answers))
            board = attrs.evolve(board, with_hindsight=found)
    try:
        if not usable:
            raise HeldOutError("feasible rejects them")
        with half_of_the_time():
            board = attrs.evolve(board, all_features=(found := held_out.score(everything)))
    except (HeldOutError, OutOfTimeError) as error:
        board.notices.append(Notice(f"all features have no score: {error}", "all_features"))
        return board
    if any(answers[at] and at not in board.selection.failures for at in found.failures):
        text = (
            f"all features count as the baseline in {len(found.failures)} of {len(answers)} folds: "
            f"{found.failures[min(found.failures)]}"
        )
        board.notices.append(Notice(text, "all_features"))
    return board


def half_of_the_time() -> contextlib.AbstractContextManager[None]:
    """For work that matters less than the selection's own score."""
    return deadline(seconds_left(to_cut_off=True) / 2, firm=True)
