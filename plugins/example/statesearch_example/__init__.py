"""A strategy, an evaluator and an operator for statesearch, to copy."""
