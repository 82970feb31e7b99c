"""The default's model: several learners, weighed and calibrated on rows held out from them."""

from statesearch.evaluators.blend.evaluator import Blend

__all__ = ["Blend"]
