"""The plugin kit: contract checks, and Hypothesis strategies for properties of your own."""

# ruff: noqa: E402

from statesearch.errors import import_extra

import_extra("hypothesis", "testing")

from statesearch.testing.checks import Check, Outcome, run_checks
from statesearch.testing.claims import CLAIMS
from statesearch.testing.drawing import (
    KINDS,
    bounds,
    cases,
    constraints,
    landscapes,
    subsets,
)
from statesearch.testing.evaluator_checks import check_evaluator, evaluator_checks
from statesearch.testing.landscape import Case, Landscape, Rejecting
from statesearch.testing.operator_checks import check_operator, operator_checks
from statesearch.testing.strategy_checks import check_strategy, strategy_checks
from statesearch.testing.tables import datasets, small_dataset

__all__ = [
    "CLAIMS",
    "KINDS",
    "Case",
    "Check",
    "Landscape",
    "Outcome",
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
