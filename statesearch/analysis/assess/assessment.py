"""What `assess` found: the held-out scores, and how far the subset can be trusted."""

import functools
import math
from collections import Counter, defaultdict
from typing import Any

import attrs

from statesearch.analysis.assess import stability
from statesearch.analysis.assess.answer import Answer, Chosen, Figure, Tone, early_stop
from statesearch.analysis.assess.confirmation import confirmed
from statesearch.analysis.assess.leaks.stricter_folds import Collapse
from statesearch.analysis.assess.leaks.verdict import Leak
from statesearch.analysis.assess.model import FinalModel, fit_final
from statesearch.analysis.assess.reasons import Reason, find_reasons, unit_labels
from statesearch.analysis.assess.scoreboard import Finding, Scoreboard
from statesearch.analysis.assess.searches import Fold
from statesearch.analysis.assess.sizes import SizeCurve, SizeScore, find_sizes
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.notices import Notice
from statesearch.output.markup import tag
from statesearch.output.strict_json import json_values
from statesearch.output.text import as_one, first_few, printable, score_label
from statesearch.output.waiting import showing, waiting
from statesearch.plugins.specs import spec_of, split_spec
from statesearch.procedure import Procedure, reading_of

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
_MOST_CLASSES = 5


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
    _collapse: Collapse | None
    _board: Scoreboard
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
    def interval(self) -> tuple[float, float]:
        """The 95% interval for the final model's score on new rows."""
        return self._board.interval

    @property
    def auc(self) -> float | None:
        """The held-out ROC AUC, if the target has classes and the learner ranks the rows."""
        return self._board.auc.score if self._board.auc else None

    @property
    def all_features(self) -> float:
        """The same learner's score with all but the excluded features; NaN if it has none."""
        everything = self._board.all_features
        return math.nan if everything is None else everything.estimate.score

    @property
    def difference(self) -> tuple[float, float]:
        """The 95% interval for the selection's score less that of all features; or two NaN."""
        return self._board.difference_interval

    @property
    def baseline(self) -> float:
        """The score of one guess for all rows; or of the last known value, if higher."""
        return self._board.baseline_score

    @property
    def last_value(self) -> float | None:
        """For a number under time order, the score of predicting the last known value."""
        return self._board.last_value.estimate.score if self._board.last_value else None

    @property
    def learner(self) -> str:
        """The spec of what predicted the held-out rows."""
        return spec_of("evaluator", self._board.learner)

    @property
    def learners(self) -> list[str]:
        """The same, as a list."""
        return [self.learner]

    @property
    def all_features_learner(self) -> str | None:
        """The same, if all features have a score."""
        return self.learner if self._board.all_features else None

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
        if finding == "no_better_than_baseline":
            return finding
        if self._collapse:
            return "doubtful"
        return "as_good" if self.keeps_everything and self._board.has_signal else finding

    @property
    def doubts(self) -> list[Notice]:
        """Sentences on why a good score may mislead, such as a column that fixes the target."""
        found = [self._collapse.doubt] if self._collapse and self.finding == "doubtful" else []
        return found + ([self._leak.describe(self.metric)] if self._leak else [])

    @property
    def suspects(self) -> list[str]:
        """The features that the doubts name."""
        causes = [self._collapse if self.finding == "doubtful" else None, self._leak]
        return list(dict.fromkeys(name for each in causes if each for name in each.names))

    @property
    def keeps_everything(self) -> bool:
        """Whether the answer is all the features that are not excluded."""
        return self.result.subset == self._procedure.usable(self.data.feature_names)

    @property
    def verdict(self) -> str:
        """Any doubts and early stop, and then the comparison."""
        return " ".join([*self.doubts, *early_stop(self.result), self.comparison]).strip()

    @property
    def comparison(self) -> str:
        """The finding in words. Under a doubt or an early stop it is empty, if it would praise."""
        board, label = self._board, score_label(self.metric)
        if not self.result.subset:
            return "No feature was chosen, since none was shown to help."
        if self._tone == "doubtful" and "worse" not in self.finding:
            return ""
        if self.finding == "no_better_than_baseline":
            if board.has_signal or (board.by_blend and board.by_blend.has_signal):
                return (
                    "The selection beats the mean, but not the last known value by a clear margin, "
                    "so it is no gain to a forecast of the next step."
                )
            return _VERDICTS[self.finding]
        if not board.has_signal and (other := board.by_blend):
            score = other.auc or other.selection.estimate
            name = "AUC" if other.auc else score_label(other.selection.predictions[0].metric)
            return (
                f"These features beat the baseline with the default's learners ({name} "
                f"{score.score:.3f}), but not with {self.learner}; name another learner."
            )
        sentence = _VERDICTS[self.finding]
        if self.keeps_everything:
            sentence = "The search kept every feature, and together they beat the baseline."
        if not board.beats_constant:
            sentence += f" Its lead over the baseline shows in the AUC, not in {label}."
        if self.misses_rare_class:
            sentence += " It misses most rows of a rare class."
        return sentence

    @functools.cached_property
    def answer(self) -> Answer:
        """All that is shown, with each feature confirmed or not. Computed when first asked for."""
        result, size, units = self.result, self.recommended_size, defaultdict(list)
        for at, name in zip(result.subset, result.names_of(result.subset), strict=True):
            units[self._labels.get(at, "")].append(name)
        features = [Chosen(name, "required") for name in units.pop("", [])]
        features += [Chosen(key, members=[] if its == [key] else its) for key, its in units.items()]
        metric = ("weighted " if self.is_weighted else "") + score_label(self.metric)
        learner = split_spec(self.learner)[0]
        learner = "your estimator" if learner == "Wrapper" else learner
        answer = attrs.evolve(
            Answer.of_search(result),
            verdict=self.verdict,
            tone=self._tone,
            features=features,
            confirmation="Nothing can be confirmed until the doubt is settled.",
            tested=f"Held-out {metric} on {self.tested_on}, by {learner}",
            figures=self._figures(),
            remark=self._remark(),
            other_features=result.names_of(result.by_size[size].subset) if size else [],
            other_score={it.size: it.score for it in self.by_size}[size] if size else None,
        )
        seconds = self._seconds_for_reasons / 2
        return answer if self.doubts else confirmed(answer, self.data, self._procedure, seconds)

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
    def sufficient_size(self) -> int:
        """The smallest size whose held-out score is within one paired error of the best."""
        return self._sizes.sufficient

    @property
    def recommended_size(self) -> int | None:
        """The sufficient size, if it is not the answer's and its own figures support it.

        `result.by_size` holds its features. Their own score must be about the answer's, as the
        folds' were, or else the search on all rows did not find what the folds' searches did.
        """
        if self._tone in ("doubtful", "poor") or not self._board.has_signal:
            return None
        size, result, settings = self.sufficient_size, self.result, self._procedure.settings
        # A larger size often leads by luck, so it counts only where the answer loses.
        most = (settings.size or settings.max_size or math.inf) if "worse" in self.finding else 0
        is_allowed = (settings.size or settings.min_size or 1) <= size <= max(most, result.size)
        leader = max((it for it in self.by_size if it.size <= size), key=lambda it: it.score)
        is_other = size != result.size and size in result.by_size
        if not (is_allowed and is_other and leader.size == size):
            return None
        gaps = [
            it.score - it.by_size[size].score for it in self._tested if it and size in it.by_size
        ]
        own = result.score - result.by_size[size].score
        is_like_the_folds = own <= max(gaps, default=-math.inf) + (self.error or 0)
        return size if is_like_the_folds and len(gaps) == len(self._tested) else None

    @functools.cached_property
    def reasons(self) -> list[Reason]:
        """What each chosen feature adds, and its stand-ins. Computed when first asked for."""
        seconds = self._seconds_for_reasons / 2  # The other half is for the confirmation.
        if not self.result.subset:
            return []
        return find_reasons(self._searched, self.result, self._procedure, seconds)

    @functools.cached_property
    def model(self) -> FinalModel:
        """The learner, fitted on all rows and the chosen features when first asked for."""
        shown = self._procedure.settings.progress
        with waiting("fitting the model", shown=shown), self._procedure.resources():
            return fit_final(self._board, self.data, self.result.subset)

    def explain_trust(self) -> list[str]:
        """Sentences on how far the folds agree, and on how many features are enough."""
        lines = [self.answer.on_other_size()] if self.recommended_size else []
        if (index := self.stability) is not None:
            scale = f"{stability.in_words(index)} (1 is the same subset each time, 0 is chance)"
            lines.insert(0, f"Stability across folds: {index:.2f}, {scale}.")
        return lines

    def summary(self) -> dict[str, Any]:
        """Everything but the search on all rows, as strict JSON values."""
        scores = ("score", "error", "auc", "all_features", "baseline", "last_value")
        facts = (
            *("metric", "learner", "all_features_learner", "tested_on", "finding", "verdict"),
            *("doubts", "notices", "recall", "stability", "frequencies"),
            *("sufficient_size", "recommended_size"),
        )
        return {
            **{name: _known(getattr(self, name)) for name in scores},
            **{name: getattr(self, name) for name in facts},
            "interval": list(map(_known, self.interval)),
            "difference": list(map(_known, self.difference)),
            "confirmation": {each.name: each.mark for each in self.answer.features},
            "fold_scores": list(map(_known, self.fold_scores)),
            "fold_features": [
                fold.result and fold.result.names_of(fold.result.subset) for fold in self.folds
            ],
            "by_size": {
                str(point.size): attrs.asdict(point, filter=attrs.filters.exclude("size"))
                for point in self.by_size
            },
            "reasons": json_values(map(attrs.asdict, self.reasons)),
        }

    def __repr__(self) -> str:
        notes = [*reading_of(self.data).explain(), *(f"Note: {it}." for it in self.notices)]
        return "\n".join([*self.answer.lines(), "", *map(printable, notes)])

    def _repr_html_(self) -> str:
        lines = (tag("div", line or " ") for line in repr(self).split("\n"))
        return tag("div", *lines, style="white-space: pre-wrap; font-family: monospace")

    @functools.cached_property
    def _sizes(self) -> SizeCurve:
        with showing(self._procedure.settings.progress):
            return find_sizes(self._board, self._tested, self.result.size, self._seconds_for_sizes)

    @property
    def _tone(self) -> Tone:
        if self.finding == "no_better_than_baseline" or not self.result.subset:
            return "poor"
        if self.doubts or early_stop(self.result):
            return "doubtful"
        is_clear = self._board.has_signal and self._board.beats_constant
        falls_short = "worse" in self.finding or self.misses_rare_class
        return "good" if is_clear and not falls_short else "mixed"

    def _figures(self) -> list[Figure]:
        # Under F1 or a cost, the constant that is guessed may be the rare class.
        label = "the commonest class" if self.metric == "accuracy" else "one guess for all rows"
        guess = label if self.data.classes else "the mean"
        if self.baseline == self.last_value:
            guess = "the last known value"
        but = "but the excluded ones" if self._procedure.settings.excluded else ""
        figures = [
            Figure("selection", self.score, self.interval),
            Figure("all features", self.all_features, remark=but),
            Figure("difference", self.score - self.all_features, self.difference),
            Figure("baseline", self.baseline, remark=guess),
        ]
        return [each for each in figures if not math.isnan(each.score)]

    def _remark(self) -> str:
        lowest = sorted(self.recall, key=self.recall.__getitem__)
        shares = [f"{self.recall[name]:.2f} for {as_one(name)}" for name in lowest]
        auc = "" if self.auc is None or "auc" in self.metric else f"AUC {self.auc:.3f}. "
        return f"{auc}Recall: {first_few(shares, _MOST_CLASSES)}." if shares else ""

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
