"""Which features are real: strong and weak relevance, with the false discovery rate held."""

from statesearch.analysis.relevance.result import Relevance, Witness
from statesearch.analysis.relevance.run import relevance

__all__ = ["Relevance", "Witness", "relevance"]
