"""A table's rows as they were grouped when its journal was begun."""

import attrs

from statesearch.data.dataset import Dataset
from statesearch.data.dependence.equal_rows import find_equal
from statesearch.data.dependence.hashes import HashedTable
from statesearch.data.dependence.infer import as_independent
from statesearch.notices import Notice


def as_journalled(data: Dataset, fingerprint: object) -> Dataset:
    """The data with the journal's fingerprint, if only what was inferred stands in the way.

    Version 0.1 inferred no groups and no time, and took either all equal rows for copies or none.
    """
    if data.fingerprint == fingerprint:
        return data
    plain = as_independent(data)
    equal = attrs.evolve(plain, copies=find_equal(HashedTable(data.X)))
    for then, how in ((plain, "all rows as independent"), (equal, "all equal rows as copies")):
        if then.fingerprint == fingerprint:
            text = f"this search takes {how}, as its journal did; name a new one to start afresh"
            return attrs.evolve(then, notices=(*then.notices, Notice(text, "journal")))
    return data
