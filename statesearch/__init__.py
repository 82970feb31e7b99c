"""Feature selection as a search through a space of subsets."""

from statesearch.analysis.assessing import assess
from statesearch.analysis.assessment import Assessment
from statesearch.analysis.comparing import compare
from statesearch.analysis.comparison import Comparison
from statesearch.analysis.relevance import relevance
from statesearch.api import maximize, scorer, select
from statesearch.data.dataset import Dataset, Feature
from statesearch.data.loading import load
from statesearch.engine.operators import Add, Operator, Remove, Swap
from statesearch.engine.ranked import Frontier
from statesearch.engine.result import Result
from statesearch.engine.running import Interrupted
from statesearch.engine.scorers import (
    AnswerRule,
    BatchScorer,
    ChildScorer,
    PruningScorer,
    Scorer,
    ThreadedScorer,
    Tolerance,
    Traits,
)
from statesearch.engine.search import Search, Strategy
from statesearch.engine.settings import Settings
from statesearch.engine.state import State
from statesearch.engine.subset import Subset
from statesearch.errors import (
    DataError,
    EvaluatorError,
    FileError,
    HeldOutError,
    OptionError,
    PluginError,
    ScoreError,
    SearchError,
    StateSearchError,
)
from statesearch.evaluators.estimators import Wrapper
from statesearch.evaluators.protocols import Evaluator, Learner, Trial
from statesearch.options import option
from statesearch.specs import make_evaluator, make_operators, make_strategy

__all__ = [
    "Add",
    "AnswerRule",
    "Assessment",
    "BatchScorer",
    "ChildScorer",
    "Comparison",
    "DataError",
    "Dataset",
    "Evaluator",
    "EvaluatorError",
    "Feature",
    "FileError",
    "Frontier",
    "HeldOutError",
    "Interrupted",
    "Learner",
    "Operator",
    "OptionError",
    "PluginError",
    "PruningScorer",
    "Remove",
    "Result",
    "ScoreError",
    "Scorer",
    "Search",
    "SearchError",
    "Settings",
    "State",
    "StateSearchError",
    "Strategy",
    "Subset",
    "Swap",
    "ThreadedScorer",
    "Tolerance",
    "Traits",
    "Trial",
    "Wrapper",
    "assess",
    "compare",
    "load",
    "make_evaluator",
    "make_operators",
    "make_strategy",
    "maximize",
    "option",
    "relevance",
    "scorer",
    "select",
]
