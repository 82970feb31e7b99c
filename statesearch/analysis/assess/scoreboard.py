"""How the selection stands against the baseline and against all features."""

import contextlib
from collections.abc import Sequence
from typing import Literal

import attrs

from statesearch.analysis.assess.held_out import HeldOut, HeldOutScore
from statesearch.analysis.assess.judges import Judges
from statesearch.core.subset import Subset
from statesearch.errors import HeldOutError, OutOfTimeError
from statesearch.machine.deadline import deadline, seconds_left
from statesearch.notices import Notice
from statesearch.resampling.estimates import ROUNDING
from statesearch.resampling.outer_folds import OuterSplits

Finding = Literal[
    "no_better_than_baseline", "beats_baseline", "worse", "slightly_worse", "as_good", "better"
]


@attrs.frozen(eq=False)
class Scoreboard:
    """The three held-out scores, on the same rows.

    Attributes:
        baseline: None if the learner has none for this target.
        all_features: None if no learner can use them all.
        rival: The spec of the learner behind `all_features`.
    """

    held_out: HeldOut
    selection: HeldOutScore
    baseline: HeldOutScore | None
    all_features: HeldOutScore | None
    rival: str | None
    notices: list[Notice]

    @property
    def baseline_score(self) -> float:
        if self.baseline is None:
            return self.held_out.by_chance(self.selection)[0]
        return self.baseline.estimate.score

    @property
    def beats_baseline(self) -> bool:
        if self.baseline is None:
            return self.held_out.beats_guessing(self.selection)
        return (self.selection.estimate - self.baseline.estimate).exceeds(0)

    @property
    def finding(self) -> Finding:
        # Holding rows out can make the baseline worse than a guess, and so easy to beat.
        if not (self.beats_baseline and self.held_out.beats_guessing(self.selection)):
            return "no_better_than_baseline"
        if self.all_features is None:
            return "beats_baseline"
        chosen, everything = self.selection.estimate, self.all_features.estimate
        gap = everything.score - chosen.score
        looks_level = round(everything.score, 3) == round(chosen.score, 3)  # As they are shown.
        if gap > ROUNDING and not (looks_level and gap < (chosen.error or 0)):
            return "worse" if (everything - chosen).exceeds(0) else "slightly_worse"
        return "better" if (chosen - everything).exceeds(0) else "as_good"


def fill_scoreboard(
    outer: OuterSplits,
    judges: Judges,
    answers: Sequence[Subset],
    usable: Subset | None,
    seed: int,
) -> Scoreboard:
    """Score each split's answer, and all features unless `usable` is None."""
    held_out = HeldOut(outer.sampled(judges.most_rows, seed), judges.metric)
    board = _compare(held_out, judges, answers, usable)
    if judges.most_rows < outer.most_rows:
        text = f"the held-out scores are from samples of {judges.most_rows:,} training rows"
        board.notices.append(Notice(f"{text}; for more, name a judge", "sampled"))
    return board


def _compare(
    held_out: HeldOut,
    judges: Judges,
    answers: Sequence[Subset],
    usable: Subset | None,
) -> Scoreboard:
    chosen, nothing = judges.entries(answers), judges.entries([Subset()] * len(answers))
    rivals = {} if usable is None else judges.with_all(usable)

    held_out.predict([chosen, nothing], "predicting the held-out rows")
    try:
        selection = held_out.score(chosen)
    except HeldOutError as error:
        raise HeldOutError(f"the held-out rows cannot be predicted: {error}") from error
    baseline = None
    with contextlib.suppress(HeldOutError):
        baseline = held_out.score(nothing)

    scores, why = {}, None
    for spec, entries in rivals.items():
        try:
            # They may take only half of what is left, since the selection matters more.
            with deadline(seconds_left(to_cut_off=True) / 2, firm=True):
                held_out.predict([entries], f"all features, by {spec}")
            scores[spec] = held_out.score(entries)
        except (HeldOutError, OutOfTimeError) as error:
            why = str(error)
    if not scores:
        notices = [Notice(f"all features have no score: {why}", "all_features")] if why else []
        return Scoreboard(held_out, selection, baseline, None, None, notices)
    rival = max(scores, key=lambda spec: scores[spec].estimate.score)
    refusals, notices = scores[rival].failures, []
    if any(answers[at] and at not in selection.failures for at in refusals):
        text = (
            f"all features count as the baseline in {len(refusals)} of {len(answers)} folds: "
            f"{refusals[min(refusals)]}"
        )
        notices.append(Notice(text, "all_features"))
    return Scoreboard(held_out, selection, baseline, scores[rival], rival, notices)
