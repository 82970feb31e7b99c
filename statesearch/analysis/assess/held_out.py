"""Scoring subsets on the rows that whatever chose them never saw."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from statesearch.analysis.assess.predictions import Prediction, auc_of, predict_by_model
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.errors import HeldOutError
from statesearch.evaluators.models import Baseline
from statesearch.machine.cores import share_fits
from statesearch.machine.workers import spread
from statesearch.output.waiting import waiting
from statesearch.plugins.specs import maker_of
from statesearch.resampling.estimates import Estimate, count_units
from statesearch.resampling.folds import Split, units_of
from statesearch.resampling.metrics import Metric, make_metric
from statesearch.resampling.outer_folds import OuterSplits

# These are taken over all held-out rows at once, and any other as the mean over the folds.
_POOLED = ("accuracy", "balanced_accuracy", "r2")
_BLOCKS_IN_ALL = 40
_WIDE = 10  # With more rows to a feature, the folds find what all the rows do.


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
        probing: Whether there is an AUC, and a closed box gets an error from within each split.
        n_jobs: For a learner that is not built in.

    Examples:
        >>> import statesearch as ss
        >>> from statesearch.resampling.outer_folds import outer_splits
        >>> held_out = HeldOut(outer_splits(ss.load("iris"), 5, seed=0))
        >>> found = held_out.score([Entry(ss.make_evaluator("knn"), Subset([2, 3]))] * 5)
        >>> found.estimate.score > 0.9, len(held_out.fold_scores(found))
        (True, 5)
    """

    def __init__(
        self,
        outer: OuterSplits,
        metric: str | None = None,
        probing: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.outer, self.metric, self.n_jobs = outer, metric, n_jobs
        self._n_blocks = max(_BLOCKS_IN_ALL // len(outer.splits), 2) if probing else 0
        self.rows = np.concatenate([test for _, test in outer.splits])
        self.is_wide = _WIDE * outer.known.n_features > outer.known.n_rows
        self._metric: Metric | None = None
        self._made: dict[tuple[int, int, Subset], Prediction | str] = {}
        self._learners: dict[int, Any] = {}  # Kept, so that no other object takes one's id.

    def predict(
        self, rounds: Sequence[Sequence[Entry]], title: str = "predicting", *, brief: bool = False
    ) -> None:
        """Fit each round's entry in each split. If `brief`, the folds alone give the errors."""
        new = {
            (at, id(entry.learner), entry.subset): entry
            for entries in rounds
            for at, entry in enumerate(entries)
            if (at, id(entry.learner), entry.subset) not in self._made
        }
        self._learners |= {id(entry.learner): entry.learner for entry in new.values()}
        keys = {at: [key for key in new if key[0] == at] for at in sorted({key[0] for key in new})}
        tasks = [(self.outer.splits[at], [new[key] for key in keys[at]]) for at in keys]
        n_blocks = 0 if brief and len(self.outer.splits) > 1 else self._n_blocks
        work = functools.partial(_predict_split, self.outer, self.metric, n_blocks)
        maker, known = maker_of(*(entry.learner for entry in new.values())), self.outer.known
        with waiting(title, total=len(tasks)) as wait:
            found = spread(work, tasks, known, maker, self.n_jobs, lambda *_: wait.advance())
        for own, made in zip(keys.values(), found, strict=True):
            self._made.update(zip(own, made, strict=True))
        so_far = [each for each in self._made.values() if isinstance(each, Prediction)]
        self.metric = so_far[0].metric if so_far else self.metric
        if any(each.said is not None for each in so_far):
            # A learner need not take the empty subset, since the baseline is the same for all.
            for key in (key for key in new if not key[2] and isinstance(self._made[key], str)):
                train, test = _tables(self.outer, self.outer.splits[key[0]])
                self._made[key] = predict_by_model(Baseline.fit(train), test, self.metric, n_blocks)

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
        y = data.y[self.rows]
        weights = np.ones(len(y)) if data.weights is None else data.weights[self.rows]
        credit = np.concatenate([np.asarray(each.credit) for each in found.predictions])
        earned, sizes = np.bincount(y, credit * weights), np.bincount(y, weights)
        return {data.classes[c]: float(earned[c] / sizes[c]) for c in np.flatnonzero(sizes)}

    def auc(self, found: HeldOutScore) -> Estimate | None:
        """The area under the ROC curve, if the learner ranks the rows."""
        rankings = [each.ranking for each in found.predictions if each.ranking is not None]
        if len(rankings) < len(found.predictions):
            return None
        metric = make_metric(auc_of(self.outer.unseen), self.outer.unseen, self.outer.splits)
        return metric.estimate(np.concatenate(rankings)) if metric.is_defined else None

    def interval(self, estimate: Estimate) -> tuple[float, float]:
        """The 95% interval of a score, in the shape that its scale calls for."""
        name, score = str(self.metric), estimate.score
        if name == "r2" or "d2_" in name or name == "explained_variance":
            return estimate.interval_below(1.0)
        if name.startswith("neg_") and score <= 0:
            return estimate.interval_below(0.0)
        is_share = self.outer.unseen.classes and name != "custom score" and 0 <= score <= 1
        return estimate.interval_of_share() if is_share else estimate.interval()

    def difference(self, first: HeldOutScore, second: HeldOutScore) -> Estimate:
        """The first score less the second, paired row by row or else fold by fold."""
        pair = [first.predictions, second.predictions]
        if len({len(each.without_block) > 0 for each in (pair[0][0], pair[1][0])}) == 1:
            return first.estimate - second.estimate
        brief = [[attrs.evolve(it, without_block=np.empty(0)) for it in each] for each in pair]
        return self._jackknife(brief[0]) - self._jackknife(brief[1])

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
        n_units = count_units(data.y[self.rows], units_of(data)[self.rows], len(data.classes))
        groupings = (fold.ravel(), np.arange(fold.size))
        return Estimate(mean, influence.ravel() / known.sum(), groupings, n_units)


def _tables(outer: OuterSplits, split: Split) -> tuple[Dataset, Dataset]:
    return outer.known.take_rows(split.train), outer.unseen.take_rows(split.test)


def _predict_split(
    outer: OuterSplits,
    metric: str | None,
    n_blocks: int,
    task: tuple[Split, list[Entry]],
    n_jobs: int | None,
) -> list[Prediction | str]:
    """What each entry makes of one split, or why it cannot."""
    (train, test), entries = _tables(outer, task[0]), task[1]

    def predict(entry: Entry) -> Prediction | str:
        try:
            return predict_by_model(entry.learner.fit(train, entry.subset), test, metric, n_blocks)
        except Exception as error:  # An estimator has its own ways of refusing rows.
            return str(error)

    is_built_in = maker_of(*(entry.learner for entry in entries)) == "built-in"
    return share_fits(train, predict, entries, is_built_in)
