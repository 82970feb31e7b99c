"""What `assess` found: the held-out scores, and how far the subset can be trusted."""

import functools
import html
import math
from collections import Counter
from typing import Any

import attrs

from statesearch.analysis.assess import stability
from statesearch.analysis.assess.judges import Judges
from statesearch.analysis.assess.leaks.verdict import Leak
from statesearch.analysis.assess.model import FinalModel
from statesearch.analysis.assess.reasons import Reason, find_reasons, unit_labels
from statesearch.analysis.assess.scoreboard import Finding, Scoreboard
from statesearch.analysis.assess.searches import Fold
from statesearch.analysis.assess.sizes import SizeCurve, SizeScore, find_sizes
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.notices import Notice
from statesearch.output.strict_json import json_score
from statesearch.output.text import printable, score_label
from statesearch.output.waiting import waiting
from statesearch.procedure import Procedure

_VERDICTS: dict[Finding, str] = {
    "no_better_than_baseline": "The selection does not beat the baseline by a clear margin, "
    "so do not rely on these features.",
    "beats_baseline": "The selection beats the baseline.",
    "worse": "All features together do better than the selection.",
    "slightly_worse": "All features together do better than the selection, though the gap "
    "could be chance.",
    "as_good": "The selection beats the baseline, and does as well as all features.",
    "better": "The selection beats both the baseline and all features.",
}


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Assessment:
    """How a whole selection procedure does on rows that it never saw.

    Attributes:
        data: The table.
        result: The search on all rows. Its subset is the one to use.
        folds: The searches on the outer folds.
        notices: Where the assessment differs from what was asked for.
    """

    data: Dataset
    result: Result
    folds: list[Fold]
    notices: list[Notice]
    _leak: Leak | None
    _board: Scoreboard
    _judges: Judges
    _tested: list[Result | None]  # The search behind each split that was scored.
    _procedure: Procedure
    _searched: Dataset
    _seconds_for_sizes: float
    _seconds_for_reasons: float

    @property
    def score(self) -> float:
        """The held-out score of the selection."""
        return self._board.selection.estimate.score

    @property
    def error(self) -> float | None:
        """Its standard error; None if only one row or group was held out."""
        return self._board.selection.estimate.error

    @property
    def all_features(self) -> float:
        """The held-out score of all but the excluded features; NaN if they have none."""
        everything = self._board.all_features
        return math.nan if everything is None else everything.estimate.score

    @property
    def baseline(self) -> float:
        """The held-out score of predicting the commonest class or the mean."""
        return self._board.baseline_score

    @property
    def learner(self) -> str:
        """The spec of what predicted the held-out rows; several, if the folds chose differently."""
        return " or ".join(self.learners)

    @property
    def learners(self) -> list[str]:
        """The same, as a list."""
        return self._judges.specs

    @property
    def all_features_learner(self) -> str | None:
        """The spec of what predicted them from all features."""
        return self._board.rival

    @property
    def metric(self) -> str:
        """The name of the held-out scores."""
        return self._board.selection.predictions[0].metric

    @property
    def tested_on(self) -> str:
        """What was held out, such as "5 folds"."""
        return self._board.held_out.outer.description

    @property
    def is_weighted(self) -> bool:
        """Whether the held-out rows count by their weights."""
        return self._board.held_out.outer.unseen.weights is not None

    @functools.cached_property
    def fold_scores(self) -> list[float]:
        """The selection's score in each fold, or its one score on a test table."""
        return self._board.held_out.fold_scores(self._board.selection)

    @functools.cached_property
    def recall(self) -> dict[str, float]:
        """For each class, the share of its held-out rows that the selection got right."""
        return self._board.held_out.recall(self._board.selection)

    @functools.cached_property
    def finding(self) -> Finding:
        """How the selection compares. A lead counts if it is over two standard errors."""
        finding = self._board.finding
        if self.keeps_everything and finding != "no_better_than_baseline":
            return "as_good"
        return finding

    @property
    def doubts(self) -> list[Notice]:
        """Sentences on why a good score may mislead, such as a column that fixes the target."""
        return [] if self._leak is None else [self._leak.describe(self.metric)]

    @property
    def suspects(self) -> list[str]:
        """The features that the doubts name."""
        return [] if self._leak is None else self._leak.names

    @property
    def keeps_everything(self) -> bool:
        """Whether the answer is all the features that are not excluded."""
        return self.result.subset == self._procedure.usable(self.data.feature_names)

    @property
    def verdict(self) -> str:
        """The finding in words, then the doubts, and a warning if a rare class is mostly missed."""
        sentence = _VERDICTS[self.finding]
        if self.finding == "no_better_than_baseline":
            if self._board.beats_baseline:
                is_constant = self._board.selection.predictions[0].said is not None
                guess = "the best constant guess" if is_constant else "guessing at random"
                return sentence.replace("the baseline", guess)
            return sentence
        if self.keeps_everything:
            sentence = "The search kept every feature, and together they beat the baseline."
        if self.misses_rare_class:
            sentence += " It misses most rows of a rare class."
        return " ".join([sentence, *self.doubts])

    @property
    def misses_rare_class(self) -> bool:
        """Whether one class dominates the table, and another's recall is below a half."""
        return self.data.metric == "balanced_accuracy" and min(self.recall.values()) < 0.5

    @property
    def n_searches(self) -> int:
        """How many folds' searches gave an answer."""
        return len(self._choices)

    @property
    def frequencies(self) -> dict[str, int]:
        """How many folds chose each feature or group, commonest first; required ones aside."""
        counts = Counter(dict.fromkeys(self.chosen, 0))
        counts.update(label for choice in self._choices for label in choice)
        return dict(counts.most_common()) if self._choices else {}

    @property
    def stability(self) -> float | None:
        """Nogueira's index over the features left open: 1 if the folds agree, near 0 by chance."""
        return stability.stability_index(self._choices, len(set(self._labels.values())))

    @property
    def chosen(self) -> list[str]:
        """The keys of `frequencies` that the search on all rows chose."""
        return self._chosen(self.result)

    @property
    def by_size(self) -> list[SizeScore]:
        """The held-out score of the best subsets of each size. Computed when first asked for."""
        return self._sizes.points

    @property
    def sufficient_size(self) -> int | None:
        """The smallest size whose held-out score is within one standard error of the best."""
        return self._sizes.sufficient

    @functools.cached_property
    def reasons(self) -> list[Reason]:
        """What each chosen feature adds, and its stand-ins. Computed when first asked for."""
        return find_reasons(self._searched, self.result, self._procedure, self._seconds_for_reasons)

    @functools.cached_property
    def model(self) -> FinalModel:
        """The learner, fitted on all rows and the chosen features when first asked for."""
        with waiting("fitting the model", shown=self._procedure.settings.progress):
            return FinalModel(self._judges.final, self.data, self.result.subset)

    def explain_trust(self) -> list[str]:
        """Sentences on how far the folds agree, and on how many features are enough."""
        lines = []
        if (index := self.stability) is not None:
            lines.append(
                f"Stability across folds: {index:.2f}, {stability.in_words(index)} "
                "(1 is the same subset each time, 0 is chance)."
            )
        if len(self.by_size) > 1 and self.finding != "no_better_than_baseline":
            tried = " tried" if self._sizes.smaller_untried else ""
            lines.append(
                f"Smallest size{tried} within one standard error of the best held-out score: "
                f"{self.sufficient_size}."
            )
        return lines

    def summary(self) -> dict[str, Any]:
        """Everything but the search on all rows, as strict JSON values."""
        scores = ("score", "error", "all_features", "baseline")
        facts = ("metric", "learner", "tested_on", "finding", "verdict", "recall", "stability")
        return {
            **{name: _known(getattr(self, name)) for name in scores},
            **{name: getattr(self, name) for name in (*facts, "frequencies", "sufficient_size")},
            "all_features_learner": self.all_features_learner,
            "fold_scores": list(map(_known, self.fold_scores)),
            "fold_features": [
                fold.result and fold.result.names_of(fold.result.subset) for fold in self.folds
            ],
            "by_size": {
                str(point.size): {"score": point.score, "error": point.error}
                for point in self.by_size
            },
            "reasons": [
                {
                    "feature": each.feature,
                    "loss": each.loss and json_score(each.loss),
                    "stand_ins": {name: json_score(loss) for name, loss in each.stand_ins.items()},
                    "every_swap_tried": each.every_swap_tried,
                }
                for each in self.reasons
            ],
            "notices": self.notices,
            "doubts": self.doubts,
        }

    def __repr__(self) -> str:
        return "\n".join([*map(printable, self._lines()), repr(self.result)])

    def _repr_html_(self) -> str:
        return f"<p>{'<br>'.join(map(html.escape, self._lines()))}</p>{self.result._repr_html_()}"

    @functools.cached_property
    def _sizes(self) -> SizeCurve:
        settings, seconds = self._procedure.settings, self._seconds_for_sizes
        return find_sizes(
            self._board, self._judges, self._tested, self.result.size, settings, seconds
        )

    def _lines(self) -> list[str]:
        error = "" if self.error is None else f" ± {self.error:.3f}"
        return [
            f"Held-out {score_label(self.metric)} on {self.tested_on}: {self.score:.3f}{error}"
            f" (all features {self.all_features:.3f}, baseline {self.baseline:.3f}).",
            self.verdict,
            *(f"Note: {notice}." for notice in self.notices),
        ]

    @functools.cached_property
    def _labels(self) -> dict[int, str]:
        """For each feature that was left open, its own name or its group's."""
        feature_map = self._procedure.feature_map(self.data.feature_names)
        labels = unit_labels(feature_map, self._procedure.settings)
        return {
            at: name for name, unit in zip(labels, feature_map.units, strict=True) for at in unit
        }

    def _chosen(self, result: Result) -> list[str]:
        return list(dict.fromkeys(self._labels[at] for at in result.subset if at in self._labels))

    @functools.cached_property
    def _choices(self) -> list[list[str]]:
        return [self._chosen(fold.result) for fold in self.folds if fold.result is not None]


def _known(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None
