"""How often duplicates are seen where there are none, and missed where there are some."""

from statesearch.data.dependence.copies import find_copies
from statesearch.data.dependence.groups import are_common
from tests.data.dependence.tables import COPIED, HONEST, copied, honest, share_kept_together

SEEDS = range(3000, 3100)


def run():
    for kind in HONEST:
        tables = (honest(seed, kind) for seed in SEEDS)
        n_wrong = sum(are_common(find_copies(X, ~labels, y), y) for X, labels, y in tables)
        print(f"independent rows, {kind}: {n_wrong} of {len(SEEDS)} grouped")
    for how in COPIED:
        n_missed = sum(
            share_kept_together(find_copies(X, ~labels, y), source) < 0.9
            for X, labels, y, source in (copied(seed, how) for seed in SEEDS)
        )
        print(f"duplicates, {how}: {n_missed} of {len(SEEDS)} missed")
