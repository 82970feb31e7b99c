"""The details behind an answer, as plain values that the page and `--verbose` both show."""

import itertools
from collections.abc import Sequence

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.output.text import as_one, name_list, score_label
from statesearch.output.text_table import filled_columns
from statesearch.report import labels

_MOST_REASONS = 60
_NEVER_TOO_LARGE = 100  # Beyond that, sizes far above the answer's would fill pages with names.


@attrs.frozen
class Section:
    """Sentences, and perhaps a table, in which a heading that starts with ">" is of numbers."""

    title: str = ""
    lines: Sequence[str] = ()
    table: tuple[list[str], list[list[str]]] = ([], [])


def search(result: Result, found: Assessment | None) -> Section:
    lines = attrs.evolve(result, reading=None).explain_fully()
    if found and found.stability is not None:
        lines.append(found.explain_trust()[0])
    return Section("The search", lines)


def reasons(found: Assessment | None) -> Section:
    """Empty where the answer is in doubt or poor, since details would only lend it weight."""
    if not (found and found.answer.is_supported):
        return Section()
    reasons = found.reasons[:_MOST_REASONS]
    folds = {name: f"{count}/{found.n_searches}" for name, count in found.frequencies.items()}
    columns = {
        "feature": [it.feature for it in reasons],
        ">folds that chose it": [folds.get(it.feature, "") for it in reasons],
        ">loss if dropped": ["" if it.loss is None else f"{it.loss:z.3f}" for it in reasons],
        "stand-ins (loss if swapped in)": [
            ", ".join(f"{as_one(name)} ({loss:z.3f})" for name, loss in it.stand_ins.items())
            for it in reasons
        ],
    }
    penalty = ", before the penalty" if labels.has_penalty(found.result) else ""
    note = (
        f"Losses are in the search's own {score_label(found.result.metric)}{penalty}. "
        "A stand-in wins back at least half of what dropping the feature loses."
    )
    if not all(it.every_swap_tried for it in reasons):
        note += " Not every swap was tried, so the list of stand-ins is partial."
    if len(reasons) < len(found.reasons):
        note += f" These are the {_MOST_REASONS} most needed; --json has all."
    return Section("Why these features", [note], filled_columns(columns))


def sizes(result: Result, found: Assessment | None, most: int, room: float) -> Section:
    """Of too many sizes, those that are marked, held out or near the answer's come first."""
    held_out = {it.size: f"{it.score:z.3f}" for it in found.by_size} if found else {}
    marks = {found and found.recommended_size: "recommended", result.size: "the answer"}
    states = result.by_size | {result.size: result.path[-1]}
    near = (n for n in states if n in marks or n <= max(2 * result.size, _NEVER_TOO_LARGE))
    needs = {n: (n not in marks, n not in held_out, abs(n - result.size)) for n in near}
    shown = [states[size] for size in sorted(sorted(needs, key=needs.__getitem__)[:most])]
    steps = itertools.pairwise([Subset(), *(state.subset for state in shown)])
    columns = {
        ">size": [f"{it.size:,}" for it in shown],
        ">held out": [held_out.get(it.size, "") for it in shown],
        ">own score": [f"{it.score:.4f}" for it in shown],
        "": [marks.get(it.size, "") for it in shown],
        "best subset found": [_spelled(result, above, subset, room) for above, subset in steps],
    }
    note = f"Own score: the {labels.own_label(result)}."
    if found:
        note += " Held out: each fold's best subset of that size or, for the answer, its answer."
    if labels.has_groups(result):
        note += " A group of features counts as one."
    if len(shown) < len(states):
        note += f" --json lists all {len(states):,} sizes."
    return Section("The best subset of each size", [note], filled_columns(columns))


def _spelled(result: Result, above: Subset, subset: Subset, room: float) -> str:
    """The subset's names or, where that is shorter, its difference from the row above."""
    if len(subset ^ above) >= len(subset):
        return name_list(result.names_of(subset), room)
    return f"the above {labels.describe_move(result, above, subset, room)}"
