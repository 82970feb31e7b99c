"""`statesearch score`."""

from statesearch import api
from statesearch.cli.flags import DataArgument, EvaluatorFlag, JsonFlag, TableFlags
from statesearch.cli.inputs import feature_list, read_table
from statesearch.cli.outputs import print_json, say
from statesearch.evaluators.protocols import make_evaluator
from statesearch.output.strict_json import json_score
from statesearch.output.text import score_label
from statesearch.output.waiting import waiting
from statesearch.procedure import DEFAULT_EVALUATOR


def score(
    data: DataArgument,
    /,
    *,
    features: list[str] | None = None,
    evaluator: EvaluatorFlag = DEFAULT_EVALUATOR,
    json: JsonFlag = False,
    table: TableFlags | None = None,
) -> None:
    """Score one subset.

    Args:
        features: Names or positions: a,b. By default, all of them.
    """
    chosen = make_evaluator(evaluator)
    dataset = read_table(data, table)
    names = dataset.feature_names
    with waiting(f"scoring by {evaluator}"):
        scorer = api.scorer(dataset, chosen)
        subset = scorer.subset(
            feature_list(features, set(names)) if features else range(len(names))
        )
        value = scorer(subset)
    if json:
        named = {"features": [names[position] for position in subset], "indices": list(subset)}
        print_json(named | {"score": json_score(value), "metric": scorer.metric})
    else:
        say(f"{score_label(scorer.metric)} {value:.4f}")
