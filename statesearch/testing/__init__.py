"""The plugin kit: contract checks, and Hypothesis strategies for properties of your own."""

# ruff: noqa: E402

from statesearch.errors import import_extra

import_extra("hypothesis", "testing")

from statesearch.testing.checks import Check, CheckResult, run_checks
from statesearch.testing.evaluators import check_evaluator, evaluator_checks
from statesearch.testing.landscape import Case, Landscape, Rejecting
from statesearch.testing.operators import check_operator, operator_checks
from statesearch.testing.small_datasets import datasets, small_dataset
from statesearch.testing.strategies import CLAIMS, check_strategy, strategy_checks
from statesearch.testing.strategy_cases import (
    KINDS,
    bounds,
    cases,
    constraints,
    landscapes,
    subsets,
)

__all__ = [
    "CLAIMS",
    "KINDS",
    "Case",
    "Check",
    "CheckResult",
    "Landscape",
    "Rejecting",
    "bounds",
    "cases",
    "check_evaluator",
    "check_operator",
    "check_strategy",
    "constraints",
    "datasets",
    "evaluator_checks",
    "landscapes",
    "operator_checks",
    "run_checks",
    "small_dataset",
    "strategy_checks",
    "subsets",
]
