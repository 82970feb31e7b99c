"""Everything that turns a table into a subset, as one value that can be run on any rows."""

import hashlib
import os
from collections.abc import Iterable
from typing import Any

import attrs

from statesearch import api
from statesearch.core.subset import Subset
from statesearch.data.dataset import Dataset
from statesearch.engine.result.result import Result
from statesearch.engine.search import Strategy
from statesearch.engine.space.constraints import build_space
from statesearch.engine.space.feature_map import FeatureMap
from statesearch.engine.space.settings import Settings
from statesearch.evaluators.protocols import Evaluator, Learner
from statesearch.specs import make_evaluator, spec_of

_NEIGHBOURS_FOR_FILTERS = 5


@attrs.frozen
class Procedure:
    strategy: Strategy
    evaluator: Evaluator
    settings: Settings
    preselect: Any = None
    keep: int | None = None

    def run(self, data: Dataset) -> Result:
        keywords = attrs.asdict(self.settings, recurse=False)
        return api.select(
            data,
            self.strategy,
            self.evaluator,
            preselect=self.preselect,
            keep=self.keep,
            **keywords,
        )

    def run_on_fold(self, train: Dataset, label: str) -> Result:
        """Run on training rows, whose scores must never mix with those of other rows."""
        journal, sibling = self.settings.journal, None
        if isinstance(journal, str | os.PathLike):
            # Named for what it holds, so that other folds or another seed get files of their own.
            owner = f"{train.fingerprint} {type(self.evaluator).__name__}"
            sibling = f"{os.fspath(journal)}.fold-{hashlib.sha256(owner.encode()).hexdigest()[:10]}"
        progress = bool(self.settings.progress) and label
        settings = attrs.evolve(self.settings, journal=sibling, progress=progress)
        return attrs.evolve(self, settings=settings).run(train)

    def feature_map(self, names: Iterable[str]) -> FeatureMap:
        """The features and groups that the user left open, before any preselection."""
        return build_space(tuple(names), self.settings).feature_map

    def usable(self, names: Iterable[str]) -> Subset:
        """All but the excluded features."""
        feature_map = self.feature_map(names)
        return Subset(feature_map.unfold(tuple(range(len(feature_map.units)))))

    def learner(self, fewest_rows: int) -> tuple[Learner, str]:
        """What predicts held-out rows, and its spec."""
        learner = self.evaluator
        if not isinstance(learner, Learner):
            learner = make_evaluator(f"knn:k={min(_NEIGHBOURS_FOR_FILTERS, fewest_rows)}")
        assert isinstance(learner, Learner)
        return learner, spec_of("evaluator", learner)
