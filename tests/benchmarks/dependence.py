"""How often rows are taken to depend on each other when they do not, and missed when they do."""

import collections

import numpy as np

import statesearch as ss
from statesearch.analysis.assess.leaks.groupings import suspect_groupings
from statesearch.analysis.assess.leaks.stricter_folds import find_collapse
from statesearch.data.dependence.groups import are_common
from tests.analysis.tables import table
from tests.data.dependence import tables

SEEDS = range(5000, 5020)


def outcome(data, n_features):
    if are_common(data.copies, data.y):
        return "grouped by load"
    answer = ss.Subset(range(min(data.n_features, n_features)))
    found = find_collapse(data, answer, ss.make_evaluator("extra-trees:trees=15"), None, 0)
    return "left alone" if found is None else "stricter folds" if found.is_plain else "doubtful"


def of_copies(X, labels, y, source):
    data = tables.as_dataset(X, labels, y)
    if tables.share_kept_together(data.copies, source) > 0.9:
        return "grouped by load"
    for each in suspect_groupings(data):
        if each.is_plain and tables.share_kept_together(each.data.outer_groups, source) > 0.9:
            return "found by assess, plain"
    return "found by assess, doubtful" if any(suspect_groupings(data)) else "missed"


def run():
    def show(title, outcomes):
        print(f"{title}: {dict(collections.Counter(outcomes))}")

    kinds = enumerate(tables.HONEST)
    honest = [tables.honest(seed + 100 * at, kind) for at, kind in kinds for seed in SEEDS]
    for name, order in tables.ORDERS.items():
        rows = ((X, labels, y, order(X, y)) for X, labels, y in honest)
        sets = (tables.as_dataset(X[at], labels, y[at]) for X, labels, y, at in rows)
        show(f"independent rows, {name}", (outcome(data, 3) for data in sets))
    for name, make in (tables.HARD | tables.DEPENDENT).items():
        show(name, (outcome(table(*make(np.random.default_rng(seed))), 10) for seed in SEEDS))
    for how in tables.COPIED:
        show(f"duplicates, {how}", (of_copies(*tables.copied(seed, how)) for seed in SEEDS))
