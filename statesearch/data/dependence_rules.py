"""Inferring how the rows of a loaded table depend on each other."""

from collections.abc import Sequence

import attrs

from statesearch.data import dependence
from statesearch.data.dataset import Dataset
from statesearch.data.spare import SpareColumn
from statesearch.notices import Notice


def infer_dependence(data: Dataset, spare: Sequence[SpareColumn]) -> Dataset:
    """The last step of `load`, unless the user has declared the rows independent."""
    notices = [notice for notice in data.notices if getattr(notice, "kind", "") != "copies"]
    if dependence.are_common(data.copies):
        text = (
            f"{dependence.count_repeats(data.copies):,} of {data.n_rows:,} rows repeat an earlier "
            "row in every feature, so each row is left out with its copies"
        )
        notices.append(Notice(text, kind="copies"))
    return data if tuple(notices) == data.notices else attrs.evolve(data, notices=tuple(notices))
