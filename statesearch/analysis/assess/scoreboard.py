"""How the selection stands against the baseline and against all features."""

import contextlib
import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Literal

import attrs

from statesearch.analysis.assess.held_out import Entry, HeldOut, HeldOutScore
from statesearch.analysis.assess.judges import Judges
from statesearch.analysis.assess.pacing import FEWEST_SAMPLED, GRACE_SECONDS, in_steps
from statesearch.core.subset import Subset
from statesearch.errors import HeldOutError, OutOfTimeError
from statesearch.machine.time_limit import within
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
    seconds: float,
) -> Scoreboard:
    """Score each split's answer, and all features unless `usable` is None.

    Where seconds are counted, a small sample of rows goes first, and each sample's time says how
    large the next can be, were the learner quadratic.
    """
    end = time.monotonic() + seconds

    def on_sample(n_rows: int) -> Scoreboard:
        held_out = HeldOut(outer.sampled(n_rows, seed), judges.metric)
        return _compare(held_out, judges, answers, usable, end)

    n_rows = judges.most_rows if math.isinf(seconds) else min(judges.most_rows, FEWEST_SAMPLED)
    began, board = time.monotonic(), on_sample(n_rows)
    with contextlib.suppress(OutOfTimeError):  # The smaller sample's scores stand.
        while n_rows < judges.most_rows:
            now = time.monotonic()
            affordable = n_rows * math.sqrt(max(end - now, 0) / max(now - began, 1e-3))
            if affordable < min(1.5 * n_rows, judges.most_rows):
                break
            more = int(min(affordable, judges.most_rows))
            board = within(end - now + GRACE_SECONDS, partial(on_sample, more))
            began, n_rows = now, more
    if n_rows < outer.most_rows:
        why = "name a judge" if n_rows == judges.most_rows else "raise max_seconds"
        text = f"the held-out scores are from samples of {n_rows:,} training rows; for more, {why}"
        board.notices.append(Notice(text, "sampled"))
    return board


def _compare(
    held_out: HeldOut,
    judges: Judges,
    answers: Sequence[Subset],
    usable: Subset | None,
    end: float,
) -> Scoreboard:
    chosen, nothing = judges.entries(answers), judges.entries([Subset()] * len(answers))
    rivals = {} if usable is None else judges.with_all(usable)

    def predict(title: str, rounds: list[list[Entry]], seconds: float) -> None:
        total = len(rounds) * len(answers)
        in_steps(title, total, seconds, partial(held_out.predict, rounds))

    predict("predicting the held-out rows", [chosen, nothing], math.inf)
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
            predict(f"all features, by {spec}", [entries], end - time.monotonic())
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
