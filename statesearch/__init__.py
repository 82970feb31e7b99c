"""Feature selection as a search through a space of subsets."""

from statesearch.analysis.assess.answer import Answer, Chosen, Figure
from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.assess.model import FinalModel
from statesearch.analysis.assess.reasons import Reason
from statesearch.analysis.assess.run import assess
from statesearch.analysis.assess.searches import Fold
from statesearch.analysis.assess.sizes import SizeScore
from statesearch.analysis.benchmark.outcome import Outcome, Place
from statesearch.analysis.benchmark.results import Benchmark
from statesearch.analysis.benchmark.run import BenchmarkInterrupted, benchmark
from statesearch.analysis.benchmark.significance import Friedman, PairTest
from statesearch.analysis.compare import Comparison, ComparisonInterrupted, Run, Standing, compare
from statesearch.analysis.relevance import Relevance, Witness, relevance
from statesearch.api import SubsetScorer, maximize, scorer, select
from statesearch.ask_tell import AskTell
from statesearch.core.operators import Add, Operator, Remove, Swap, make_operators
from statesearch.core.scorers import (
    AnswerRule,
    BatchScorer,
    BoundingScorer,
    Branch,
    ChildScorer,
    Details,
    DetailScorer,
    Explored,
    FoldScorer,
    PruningScorer,
    Scorer,
    ThreadedScorer,
    Tolerance,
    Traits,
)
from statesearch.core.state import State
from statesearch.core.subset import Subset
from statesearch.data.columns.target import NoTargetError
from statesearch.data.dataset import Dataset, Feature, LeftOut
from statesearch.data.load import load
from statesearch.data.origin import Origin, ReadOptions
from statesearch.data.schema import Schema
from statesearch.data.table import Source
from statesearch.engine.dispatch.cache import ScoreCache
from statesearch.engine.expansion import Frontier
from statesearch.engine.insight import Helper
from statesearch.engine.result.reading import Reading
from statesearch.engine.result.result import Result
from statesearch.engine.run import Interrupted
from statesearch.engine.search import Search, Strategy, make_strategy
from statesearch.engine.space.settings import Settings
from statesearch.errors import (
    DataError,
    EvaluatorError,
    FileError,
    HeldOutError,
    JournalError,
    MissingFileError,
    NoAnswerError,
    OptionError,
    OptionTypeError,
    OutOfTimeError,
    PluginError,
    PositionError,
    ScoreError,
    SearchError,
    StateSearchError,
    TooLargeError,
)
from statesearch.evaluators.protocols import Evaluator, Learner, Model, make_evaluator
from statesearch.evaluators.wrappers import Wrapper
from statesearch.notices import Notice
from statesearch.plugins.options import option
from statesearch.plugins.registry import PluginWarning
from statesearch.procedure import Procedure

__version__ = "0.3.0"
__all__ = [
    "Add",
    "Answer",
    "AnswerRule",
    "AskTell",
    "Assessment",
    "BatchScorer",
    "Benchmark",
    "BenchmarkInterrupted",
    "BoundingScorer",
    "Branch",
    "ChildScorer",
    "Chosen",
    "Comparison",
    "ComparisonInterrupted",
    "DataError",
    "Dataset",
    "DetailScorer",
    "Details",
    "Evaluator",
    "EvaluatorError",
    "Explored",
    "Feature",
    "Figure",
    "FileError",
    "FinalModel",
    "Fold",
    "FoldScorer",
    "Friedman",
    "Frontier",
    "HeldOutError",
    "Helper",
    "Interrupted",
    "JournalError",
    "Learner",
    "LeftOut",
    "MissingFileError",
    "Model",
    "NoAnswerError",
    "NoTargetError",
    "Notice",
    "Operator",
    "OptionError",
    "OptionTypeError",
    "Origin",
    "OutOfTimeError",
    "Outcome",
    "PairTest",
    "Place",
    "PluginError",
    "PluginWarning",
    "PositionError",
    "Procedure",
    "PruningScorer",
    "ReadOptions",
    "Reading",
    "Reason",
    "Relevance",
    "Remove",
    "Result",
    "Run",
    "Schema",
    "ScoreCache",
    "ScoreError",
    "Scorer",
    "Search",
    "SearchError",
    "Settings",
    "SizeScore",
    "Source",
    "Standing",
    "State",
    "StateSearchError",
    "Strategy",
    "Subset",
    "SubsetScorer",
    "Swap",
    "ThreadedScorer",
    "Tolerance",
    "TooLargeError",
    "Traits",
    "Witness",
    "Wrapper",
    "assess",
    "benchmark",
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
