"""Score functions for the engine's tests, written without the engine."""

import itertools
import random

from hypothesis import strategies as st

import statesearch as ss
from statesearch.plugins import registry

NEED_A_TABLE = ("boruta", "stability")
BUILT_IN = [
    each.name
    for each in registry.installed("strategy")
    if each.package == "statesearch" and each.name not in NEED_A_TABLE
]
VARIANTS = [
    "bayesian:batch=3,steps=20",
    "sfs:take=2",
    "sbs:take=3,sample=4",
    "gsfs:step=3,sample=5",
    "add-remove:add=1,remove=2",
    "generalized-add-remove:add=3,remove=1",
    "generalized-add-remove:add=1,remove=3",
    "hill-climbing:direction=backward,operators=add+remove+swap,compound",
    "best-first:direction=backward,compound",
    "best-first:operators=add+swap,compound,epsilon=0.1",
]


class Landscape:
    """Seeded scores with many ties, which remembers every call."""

    def __init__(self, n, seed, monotone=False):
        self.n, self.seed, self.monotone, self.calls = n, seed, monotone, []
        self.traits = ss.Traits(monotone=monotone)

    def score(self, subset):
        if self.monotone:
            return sum(random.Random(f"{self.seed} {i}").randrange(4) for i in subset) / 8
        return random.Random(f"{self.seed} {sorted(subset)}").randrange(-4, 12) / 8

    def __call__(self, subset):
        self.calls.append(tuple(subset))
        return self.score(subset)

    def __repr__(self):
        return f"Landscape({self.n}, {self.seed})"


def landscape_for(strategy, n, seed):
    return Landscape(n, seed, monotone=strategy == "branch-and-bound")


def subsets(n, low=1, high=None):
    sizes = range(low, (high or n) + 1)
    return [subset for size in sizes for subset in itertools.combinations(range(n), size)]


def first_in_order(candidates, score):
    return min(candidates, key=lambda subset: (-score(subset), len(subset), list(subset)))


def trace(result):
    """All that a result says of its search."""
    graph = result.graph()
    return (
        result.indices,
        result.score,
        list(result.states),
        result.path,
        result.by_size,
        result.curve,
        dict(graph.nodes(data=True)),
        list(graph.edges(data=True)),
        result.stopped,
        result.optimal,
    )


seeds = st.integers(0, 10**6)


@st.composite
def bounded(draw, most=6):
    n = draw(st.integers(1, most))
    low = draw(st.integers(1, n))
    return n, low, draw(st.integers(low, n))
