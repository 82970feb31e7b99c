"""Which kernel does which work, and how it is shared among threads. Importing this loads numba."""

from statesearch.evaluators.knn.routes.children import score_children
from statesearch.evaluators.knn.routes.extensions import best_extensions
from statesearch.evaluators.knn.routes.subsets import find_first_votes, find_votes, score_many
from statesearch.evaluators.knn.routes.workspace import Workspace

__all__ = [
    "Workspace",
    "best_extensions",
    "find_first_votes",
    "find_votes",
    "score_children",
    "score_many",
]
