"""What `assess` found: the held-out scores, and how far the subset can be trusted."""

import functools
import html
import math
from collections import Counter
from typing import Any, Literal

import attrs

from statesearch.analysis.assess import stability
from statesearch.analysis.assess.held_out import HeldOut, SizeScore
from statesearch.analysis.assess.reasons import Reason, find_reasons, unit_labels
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.procedure import Procedure
from statesearch.resampling.estimates import Estimate
from statesearch.resampling.splits import Rows
from statesearch.strict_json import json_score
from statesearch.text import printable, score_label

Finding = Literal[
    "no_better_than_baseline", "beats_baseline", "worse", "slightly_worse", "as_good", "better"
]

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
_ROUNDING = 1e-12


@attrs.frozen(eq=False, repr=False)
class Fold:
    """The rows of one outer fold, and the search on its training rows; None if that failed."""

    train: Rows
    test: Rows
    result: Result | None


@attrs.frozen(kw_only=True, eq=False, repr=False, slots=False)
class Assessment:
    """How a whole selection procedure does on rows that it never saw.

    Attributes:
        data: The table.
        result: The search on all rows. Its subset is the one to use.
        folds: The searches on the outer folds.
        score: The held-out score of the selection.
        error: Its standard error; None if it cannot be estimated.
        all_features: The held-out score of all but the excluded features; NaN if the learner
            cannot use them.
        baseline: The held-out score of predicting the commonest class or the mean.
        learner: The spec of what predicted the held-out rows.
        notices: Where the assessment differs from what was asked for.
    """

    data: Dataset
    result: Result
    folds: list[Fold]
    score: float
    error: float | None
    all_features: float
    baseline: float
    learner: str
    notices: list[str]
    _held_out: HeldOut
    _procedure: Procedure

    @property
    def metric(self) -> str:
        """The name of the held-out scores."""
        return self._held_out.selection[0].metric

    @property
    def tested_on(self) -> str:
        """What was held out, such as "5 folds"."""
        return self._held_out.plan.description

    @property
    def fold_scores(self) -> list[float]:
        """The selection's score in each fold, or its one score on a test table."""
        return [trial.score for trial in self._held_out.selection]

    @property
    def recall(self) -> dict[str, float]:
        """For each class, the share of its held-out rows that the selection got right."""
        return self._held_out.pool.recall(self._held_out.selection)

    @property
    def finding(self) -> Finding:
        """How the selection compares. A lead counts if it is over two standard errors."""
        trials, pool = self._held_out, self._held_out.pool
        selection = pool.estimate(trials.selection)
        # Holding rows out can make the baseline worse than a constant guess, and so easy to beat.
        floors = (self._baseline, pool.best_constant(self.metric))
        if not all(self._leads(floor) for floor in floors if floor is not None):
            return "no_better_than_baseline"
        if trials.all_features is None:
            return "beats_baseline"
        everything = pool.estimate(trials.all_features)
        if self.all_features > self.score + _ROUNDING:
            return "worse" if _is_clear(everything - selection) else "slightly_worse"
        return "better" if _is_clear(selection - everything) else "as_good"

    @property
    def verdict(self) -> str:
        """The finding in words, with a warning if a rare class is mostly missed."""
        if self.finding == "no_better_than_baseline" and self._leads(self._baseline):
            return _VERDICTS[self.finding].replace("the baseline", "the best constant guess")
        if self.misses_rare_class and self.finding != "no_better_than_baseline":
            return f"{_VERDICTS[self.finding]} It misses most rows of a rare class."
        return _VERDICTS[self.finding]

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

    @functools.cached_property
    def by_size(self) -> list[SizeScore]:
        """The held-out score of the best subsets of each size. Computed when first asked for."""
        return self._held_out.by_size(self.result.size)

    @property
    def sufficient_size(self) -> int | None:
        """The smallest size whose held-out score is within one standard error of the best."""
        if not self.by_size:
            return None
        best = max(self.by_size, key=lambda point: point.score)
        floor = best.score - (best.error or 0) - _ROUNDING
        return next(point.size for point in self.by_size if point.score >= floor)

    @functools.cached_property
    def reasons(self) -> list[Reason]:
        """What each chosen feature adds, and its stand-ins. Computed when first asked for."""
        return find_reasons(self.data, self.result, self._procedure)

    def explain_trust(self) -> list[str]:
        """Sentences on how far the folds agree, and on how many features are enough."""
        lines = []
        if (index := self.stability) is not None:
            lines.append(
                f"Stability across folds: {index:.2f}, {stability.in_words(index)} "
                "(1 is the same subset each time, 0 is chance)."
            )
        if len(self.by_size) > 1 and self.finding != "no_better_than_baseline":
            lines.append(
                "Smallest size within one standard error of the best held-out score: "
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
            "fold_scores": list(map(_known, self.fold_scores)),
            "fold_features": [fold.result and fold.result.features for fold in self.folds],
            "by_size": {
                str(point.size): {"score": point.score, "error": point.error}
                for point in self.by_size
            },
            "reasons": [
                {
                    "feature": each.feature,
                    "loss": each.loss and json_score(each.loss),
                    "stand_ins": {name: json_score(loss) for name, loss in each.stand_ins.items()},
                }
                for each in self.reasons
            ],
            "notices": self.notices,
        }

    def __repr__(self) -> str:
        return "\n".join([*map(printable, self._lines()), repr(self.result)])

    def _repr_html_(self) -> str:
        return f"<p>{'<br>'.join(map(html.escape, self._lines()))}</p>{self.result._repr_html_()}"

    @property
    def _baseline(self) -> Estimate:
        return self._held_out.pool.estimate(self._held_out.baseline)

    def _leads(self, other: Estimate) -> bool:
        return _is_clear(self._held_out.pool.estimate(self._held_out.selection) - other)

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


def _is_clear(lead: Estimate) -> bool:
    return lead.score > 2 * (lead.error or 0) + _ROUNDING
