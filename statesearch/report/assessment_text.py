"""An assessment's figures as text, for the terminal and the page alike."""

import math

from statesearch.analysis.assess.assessment import Assessment
from statesearch.core.subset import Subset
from statesearch.engine.result.result import Result
from statesearch.output.text import first_few, score_label
from statesearch.output.text_table import filled_columns
from statesearch.spec_parser import split_spec

_MOST_CLASSES = 10
_MOST_NAMES = 8


def held_out_heading(found: Assessment) -> str:
    heading = f"Held-out {score_label(found.metric)} on {found.tested_on}"
    if found.is_weighted:
        heading += ", weighted"
    if len(found.learners) > 1:
        heading += ", by each fold's own learner"
    elif found.learner != found.result.evaluator:
        heading += f", by {found.learner}"
    return heading if found.error is None else f"{heading} (\N{PLUS-MINUS SIGN} standard error)"


def held_out_scores(found: Assessment) -> list[tuple[str, str]]:
    guess = "commonest class" if found.data.classes else "mean"
    everything = "all features"
    if "excluded" in found.result.settings:
        everything += " not excluded"
    if found.all_features_learner not in (None, found.learner):
        everything += f" ({split_spec(str(found.all_features_learner))[0]})"
    return [
        ("selection", with_error(found.score, found.error)),
        (everything, f"{found.all_features:.3f}" if math.isfinite(found.all_features) else "none"),
        (f"baseline ({guess})", f"{found.baseline:z.3f}"),
    ]


def with_error(score: float, error: float | None) -> str:
    return f"{score:.3f}" + ("" if error is None else f" \N{PLUS-MINUS SIGN} {error:.3f}")


def recall_line(found: Assessment) -> list[str]:
    """Each class's recall; of many classes, the lowest. No line for a numeric target."""
    recall, label = list(found.recall.items()), "Recall"
    if len(recall) > _MOST_CLASSES:
        label = f"Lowest recall of {len(recall):,} classes"
        recall = sorted(recall, key=lambda pair: pair[1])[:_MOST_CLASSES]
    shown = ", ".join(f"{share:.2f} for {name}" for name, share in recall)
    return [f"{label}: {shown}."] if recall else []


def reason_table(found: Assessment) -> tuple[list[str], list[list[str]]]:
    """Headings, with ">" before those of numbers, and a row for each chosen feature."""
    counts = found.frequencies
    columns = {
        "feature": [reason.feature for reason in found.reasons],
        ">folds": [
            f"{counts[reason.feature]}/{found.n_searches}" if reason.feature in counts else ""
            for reason in found.reasons
        ],
        ">loss if dropped": [
            "" if reason.loss is None else f"{reason.loss:z.3f}" for reason in found.reasons
        ],
        "stand-ins (loss if swapped in)": [
            ", ".join(f"{name} ({loss:z.3f})" for name, loss in reason.stand_ins.items())
            for reason in found.reasons
        ],
    }
    return filled_columns(columns)


def reason_notes(found: Assessment) -> list[str]:
    """A line if the stand-ins may be incomplete."""
    if all(reason.every_swap_tried for reason in found.reasons):
        return []
    return ["Not every swap was tried, so the list of stand-ins is partial."]


def spell_subset(result: Result, subset: Subset, above: Subset) -> str:
    """The subset's names or, where that is shorter, its difference from the row above."""
    if len(subset ^ above) >= len(subset):
        return _names(result, subset)
    added, removed = subset - above, above - subset
    spelled = f"the above + {_names(result, added)}"
    return f"{spelled} - {_names(result, removed)}" if removed else spelled


def _names(result: Result, subset: Subset) -> str:
    return first_few(result.names_of(subset), _MOST_NAMES)
