"""Scoring subsets on the rows that whatever chose them never saw."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.analysis.assess.predictions import Prediction, predict_by_model
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import HeldOutError
from statesearch.evaluators.models import Baseline
from statesearch.machine.deadline import checkpoint
from statesearch.output.waiting import waiting
from statesearch.resampling.estimates import Estimate, count_units
from statesearch.resampling.folds import Split, units_of
from statesearch.resampling.metrics import Metric, make_metric
from statesearch.resampling.outer_folds import OuterSplits

# These are taken over all held-out rows at once, and any other as the mean over the folds.
_POOLED = ("accuracy", "balanced_accuracy", "r2")
_BLOCKS_IN_ALL = 40


class Entry(NamedTuple):
    """A subset, and the learner that predicts with it. The empty subset is the baseline."""

    learner: Any
    subset: Subset


@attrs.frozen(eq=False)
class HeldOutScore:
    """The score of one entry for each split.

    Attributes:
        failures: For each split whose rows the learner could not use, why not.
    """

    estimate: Estimate
    predictions: list[Prediction]
    failures: dict[int, str]


class HeldOut:
    """Fits entries on their splits' training rows, and scores them on the test rows.

    An entry that fails counts as the baseline. Leaving it out would drop the hardest rows.

    Args:
        metric: A built-in metric; by default, that of the first entry's learner.
        probing: Whether a scoring that is a closed box gets an error from within each split.

    Examples:
        >>> import statesearch as ss
        >>> from statesearch.resampling.outer_folds import outer_splits
        >>> held_out = HeldOut(outer_splits(ss.load("iris"), 5, seed=0))
        >>> found = held_out.score([Entry(ss.make_evaluator("knn"), Subset([2, 3]))] * 5)
        >>> found.estimate.score > 0.9, len(held_out.fold_scores(found))
        (True, 5)
    """

    def __init__(self, outer: OuterSplits, metric: str | None = None, probing: bool = True) -> None:
        self.outer = outer
        self.metric = metric
        self._n_blocks = max(_BLOCKS_IN_ALL // len(outer.splits), 2) if probing else 0
        self._rows = np.concatenate([test for _, test in outer.splits])
        self._metric: Metric | None = None
        self._made: dict[tuple[int, int, Subset], Prediction | str] = {}
        self._learners: dict[int, Any] = {}  # Kept, so that no other object takes one's id.

    def predict(self, rounds: Sequence[Sequence[Entry]], title: str = "predicting") -> None:
        """Fit each round's entry in each split, with one split's rows in memory at a time."""
        with waiting(title, total=len(rounds) * len(self.outer.splits)) as wait:
            for index, (train, test) in enumerate(self.outer.splits):
                tables = None
                for entry in (entries[index] for entries in rounds):
                    if (key := (index, id(entry.learner), entry.subset)) not in self._made:
                        checkpoint()
                        tables = tables or (
                            self.outer.known.take_rows(train),
                            self.outer.unseen.take_rows(test),
                        )
                        self._learners[id(entry.learner)] = entry.learner
                        self._made[key] = self._predict(entry, *tables)
                    wait.advance()

    def score(self, entries: Sequence[Entry]) -> HeldOutScore:
        """The score of one entry for each split.

        Raises:
            HeldOutError: None of them can be scored.
        """
        made = self._look_up(entries)
        failures = {at: each for at, each in enumerate(made) if isinstance(each, str)}
        if failures and all(at in failures or not each.subset for at, each in enumerate(entries)):
            raise HeldOutError(failures[min(failures)])
        if failures:
            floors = self._look_up([Entry(entry.learner, Subset()) for entry in entries])
            made = [floors[at] if at in failures else each for at, each in enumerate(made)]
        predictions = [each for each in made if isinstance(each, Prediction)]
        if len(predictions) < len(made):
            raise HeldOutError(failures[min(failures)])
        return HeldOutScore(self._estimate(predictions), predictions, failures)

    def fold_scores(self, found: HeldOutScore) -> list[float]:
        """The score in each split; NaN where its rows allow none."""
        return list(map(self._score_in, self.outer.splits, found.predictions))

    def score_alone(self, entry: Entry) -> float:
        """The entry's score in the only split; NaN if its rows allow none.

        Raises:
            HeldOutError: The learner cannot use the rows.
        """
        (made,), (split,) = self._look_up([entry]), self.outer.splits
        if isinstance(made, str):
            raise HeldOutError(made)
        return self._score_in(split, made)

    def recall(self, found: HeldOutScore) -> dict[str, float]:
        """For each class that was held out, the share of its rows that were predicted right."""
        data = self.outer.unseen
        if not data.classes:
            return {}
        y = data.y[self._rows]
        weights = np.ones(len(y)) if data.weights is None else data.weights[self._rows]
        credit = np.concatenate([np.asarray(each.credit) for each in found.predictions])
        earned, sizes = np.bincount(y, credit * weights), np.bincount(y, weights)
        return {data.classes[c]: float(earned[c] / sizes[c]) for c in np.flatnonzero(sizes)}

    def beats_guessing(self, found: HeldOutScore) -> bool:
        """Whether the score is clearly above what needs no features, given the test rows' classes.

        That is the best constant guess. Under a closed box it is the score with the target
        shuffled, since guessing at random earns more F1, say, than the commonest class does.
        """
        if self._metric is not None:
            return (found.estimate - self._metric.estimate(self._metric.best_constant())).exceeds(0)
        return found.estimate.exceeds(*self.by_chance(found))

    def by_chance(self, found: HeldOutScore) -> tuple[float, float]:
        """A closed box's mean score with the target shuffled, and that score's deviation."""
        tries = [each.shuffled[np.isfinite(each.shuffled)] for each in found.predictions]
        if not (tries := [each for each in tries if len(each) > 1]):
            return math.nan, 0.0
        variance = sum(each.var(ddof=1) * (1 + 1 / len(each)) for each in tries)
        return float(np.mean([each.mean() for each in tries])), math.sqrt(variance) / len(tries)

    def _score_in(self, split: Split, made: Prediction) -> float:
        if made.said is None:
            return made.score
        return float(make_metric(made.metric, self.outer.unseen, [split]).score(made.said))

    def _look_up(self, entries: Sequence[Entry]) -> list[Prediction | str]:
        self.predict([entries])
        return [self._made[at, id(each.learner), each.subset] for at, each in enumerate(entries)]

    def _predict(self, entry: Entry, train: Dataset, test: Dataset) -> Prediction | str:
        learner, subset = entry
        try:
            made = predict_by_model(learner.fit(train, subset), test, self.metric, self._n_blocks)
        except Exception as error:  # An estimator has its own ways of refusing rows.
            if subset or self._is_closed_box():
                return str(error)
            return predict_by_model(Baseline.fit(train), test, self.metric, 0)
        self.metric = made.metric
        return made

    def _is_closed_box(self) -> bool:
        made = (each for each in self._made.values() if isinstance(each, Prediction))
        return all(each.said is None for each in made)

    def _estimate(self, predictions: list[Prediction]) -> Estimate:
        name = predictions[0].metric
        if any(each.said is None for each in predictions):
            return self._jackknife(predictions)
        if self._metric is None:
            unseen, splits = self.outer.unseen, self.outer.splits
            self._metric = make_metric(name, unseen, splits, pooled=name in _POOLED)
        if not self._metric.is_defined:
            raise HeldOutError(f"they all have one target value, so {name} is undefined")
        return self._metric.estimate(np.concatenate([np.asarray(p.said) for p in predictions]))

    def _jackknife(self, predictions: list[Prediction]) -> Estimate:
        """The mean over the folds, with each block's influence from the score without it."""
        scores = np.array([each.score for each in predictions])
        known = np.isfinite(scores)
        if not known.any():
            raise HeldOutError(f"{predictions[0].metric} is undefined in every fold; use fewer")
        mean = float(scores[known].mean())
        influence = np.zeros((len(scores), self._n_blocks or 1))
        for at in np.flatnonzero(known):
            influence[at] = (scores[at] - mean) / influence.shape[1]
            without = predictions[at].without_block
            if len(blocks := np.flatnonzero(np.isfinite(without))) > 1:
                spread = without[blocks].mean() - without[blocks]
                influence[at, blocks] += spread * (1 - 1 / len(without))
        data, (fold, _) = self.outer.unseen, np.indices(influence.shape)
        n_units = count_units(data.y[self._rows], units_of(data)[self._rows], len(data.classes))
        groupings = (fold.ravel(), np.arange(fold.size))
        return Estimate(mean, influence.ravel() / known.sum(), groupings, min(n_units, fold.size))
