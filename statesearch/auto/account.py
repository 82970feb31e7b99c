"""What a result says of how `auto` came to it."""

from typing import Any

from statesearch.auto.contest import Outcome
from statesearch.auto.searches import Candidate
from statesearch.output.text import count_of, score_label
from statesearch.specs import split_spec

_SHORT_LIST = 10
_LONG_LIST = 25


def tried(outcome: Outcome) -> list[dict[str, Any]]:
    """A plain dictionary for each candidate, the winner first."""
    return [
        {
            "strategy": each.result.strategy,
            "evaluator": each.result.evaluator,
            "size": each.result.size,
            "score": 1 - each.loss,
            "won": each is outcome.candidates[0],
        }
        for each in outcome.candidates
    ]


def explain(outcome: Outcome, n_sampled: int | None) -> str:
    """What was tried, what won and by how much, and the specs that repeat the search."""
    winner, *others = outcome.candidates
    result = winner.result
    label = f"expected {score_label(result.metric)} "
    text = f"auto chose {_describe(winner, label)}"
    if others:
        text += f" over {' and '.join(map(_describe, others))}"
        if min(each.loss for each in others) < winner.loss:
            text += ", in a near tie"
    elif outcome.remark:
        text += f"; {outcome.remark}"
    if n_sampled is not None:
        text += f", on a sample of {n_sampled:,} rows"
    sentences = [f"{text}."]
    short = [state for size, state in result.by_size.items() if size <= _SHORT_LIST]
    if outcome.is_noise:
        sentences.insert(0, "Nothing was found: no search beats the baseline on unseen rows.")
    elif result.size > _LONG_LIST and short:
        sentences.append(
            f"Many features each matter a little: a short list of {short[-1].size} would take the "
            f"search's own score from {result.score:.3f} to {short[-1].score:.3f}."
        )
    sentences.append(f"Its specs: --strategy {result.strategy} --evaluator {result.evaluator}")
    return " ".join(sentences)


def _describe(candidate: Candidate, label: str = "") -> str:
    result = candidate.result
    strategy, evaluator = split_spec(result.strategy)[0], split_spec(result.evaluator)[0]
    size = count_of(result.size, "feature")
    return f"{strategy} with {evaluator} ({label}{1 - candidate.loss:.3f}, {size})"
