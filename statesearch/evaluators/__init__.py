"""The built-in evaluators, and the protocols that any evaluator follows."""
