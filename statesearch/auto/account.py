"""What a result says of how `auto` came to it."""

from typing import Any

from statesearch.auto.contest import Ruling
from statesearch.auto.searches import Candidate
from statesearch.output.text import count_of, score_label
from statesearch.plugins.specs import split_spec

_SHORT_LIST = 10
_LONG_LIST = 25


def tried(ruling: Ruling) -> list[dict[str, Any]]:
    """A plain dictionary for each candidate, the winner first."""
    return [
        {
            "strategy": each.result.strategy,
            "evaluator": each.result.evaluator,
            "size": each.result.size,
            "rows": each.result.reading and each.result.reading.n_rows,
            "metric": each.result.metric,
            "score": 1 - each.loss,
            "won": each is ruling.candidates[0],
        }
        for each in ruling.candidates
    ]


def explain(ruling: Ruling, n_rows: int) -> str:
    """What was tried, what won and by how much, and the specs that repeat the search."""
    result = ruling.candidates[0].result
    n_searched = tried(ruling)[0]["rows"]
    sample = f", on a sample of {n_searched:,} rows" if n_searched < n_rows else ""
    sentences = [f"{_verdict(ruling)}{sample}."]
    short = [state for size, state in result.by_size.items() if size <= _SHORT_LIST]
    if result.size > _LONG_LIST and short and not ruling.is_noise:
        sentences.append(
            f"Many features each matter a little: a short list of {short[-1].size} would take the "
            f"search's own score from {result.score:.3f} to {short[-1].score:.3f}."
        )
    sentences.append(f"Its specs: --strategy {result.strategy} --evaluator {result.evaluator}")
    return " ".join(sentences)


def _verdict(ruling: Ruling) -> str:
    winner, *others = ruling.candidates
    label = f"expected {score_label(winner.result.metric)} "
    if ruling.is_noise:
        tried = " and ".join(_describe(each, label) for each in others or [winner])
        return f"Nothing was found, so the answer is as small as it can be: auto tried {tried}"
    own_label = f"{score_label(ruling.candidates[-1].result.metric)} "
    text = f"auto chose {_describe(winner, label)}"
    if not others:
        return text
    if others[0].result.metric != winner.result.metric:
        sources = " and ".join(_describe(each, own_label) for each in others)
        return f"{text} among the features of {sources}"
    text += f" over {' and '.join(map(_describe, others))}"
    return f"{text}, in a near tie" if min(each.loss for each in others) < winner.loss else text


def _describe(candidate: Candidate, label: str = "") -> str:
    result = candidate.result
    strategy, evaluator = split_spec(result.strategy)[0], split_spec(result.evaluator)[0]
    size = count_of(result.size, "feature")
    return f"{strategy} with {evaluator} ({label}{1 - candidate.loss:.3f}, {size})"
