"""Which of the chosen features `relevance` confirms."""

import math

import attrs

from statesearch.analysis.assess.answer import Answer
from statesearch.analysis.relevance import relevance
from statesearch.data.dataset import Dataset
from statesearch.errors import OutOfTimeError, StateSearchError
from statesearch.machine.deadline import deadline
from statesearch.procedure import Procedure


def confirmed(answer: Answer, data: Dataset, procedure: Procedure, seconds: float) -> Answer:
    """The answer with its marks, or with the reason why there are none."""
    settings, names = procedure.settings, data.feature_names
    space = procedure.feature_map(names)
    try:
        if data.given is not None:
            data.given.check_usable()
        with deadline(seconds, firm=True):
            found = relevance(
                data,
                required=[names[at] for at in space.required],
                excluded=set(names) - {names[at] for at in space.usable},
                seed=settings.seed,
                n_jobs=settings.n_jobs,
                max_seconds=None if math.isinf(seconds) else 0.7 * seconds,
                progress=bool(settings.progress),
            )
        if not (found.converged or math.isinf(seconds)):
            raise OutOfTimeError("max_seconds left too little time for the evidence to settle")
    except (StateSearchError, ValueError, MemoryError) as error:
        return attrs.evolve(answer, confirmation=f"Nothing could be confirmed: {error}.")
    needs = [*([name] for name in found.strong), *found.groups]
    columns = [set(each.members or [each.name]) for each in answer.features]
    features, substitutes = [], []
    for each, own in zip(answer.features, columns, strict=True):
        # One of each list is needed, so a user's group that holds a whole list is confirmed.
        shared = [need for need in needs if not own.isdisjoint(need)]
        if any(map(own.issuperset, shared)):
            each = attrs.evolve(each, mark="confirmed")
        elif shared:
            each = attrs.evolve(each, mark="one of a group")
            substitutes += [need for need in shared if need not in substitutes]
        features.append(each)
    rate = "by exact count" if found.exact else f"at a false discovery rate of {found.fdr:.0%}"
    notes = {notice.kind: f" Note: {notice}." for notice in found.notices}.values()
    return attrs.evolve(
        answer,
        features=features,
        confirmation=f"Confirmed means needed given all others, {rate}.{''.join(notes)}",
        substitutes=substitutes,
        passed_over=[name for name in found.strong if not any(name in own for own in columns)],
    )
