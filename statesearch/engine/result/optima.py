"""The network of local optima: where steepest ascent ends, and which basins border each other."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from scipy.sparse import coo_array, csgraph

from statesearch.arrays import Floats, Ints
from statesearch.core.operators import Operator
from statesearch.engine.result.graph import describer
from statesearch.engine.result.moves import Moves, Neighbourhood
from statesearch.engine.result.record import Record
from statesearch.engine.space.feature_map import FeatureMap


def build_optima(
    record: Record, feature_map: FeatureMap, operators: Sequence[Operator]
) -> nx.DiGraph:
    """Nodes come best first. Within this module, a state is known by its place in that order."""
    subsets = [record.positions(node) for node in range(len(record))]
    ranks = [(-score, len(each), each) for score, each in zip(record.scores, subsets, strict=True)]
    nodes = sorted(range(len(record)), key=ranks.__getitem__)
    scores = np.array(record.scores)[nodes]
    around = Neighbourhood([subsets[node] for node in nodes], len(feature_map.units))
    sources, targets = map(np.concatenate, zip(*map(around.moves, operators), strict=True))

    plateaus = _plateaus(scores, (sources, targets))
    ends = _ascend(scores, plateaus, (sources, targets))
    optima, basins = np.unique(ends, return_counts=True)
    widths = np.bincount(plateaus)[plateaus[optima]]
    unscored = _count_unscored(around, operators, plateaus, optima, (sources, targets))

    graph, describe = nx.DiGraph(), describer(record, feature_map)
    numbers = np.array(nodes) + record.has_root
    for at, basin, width, n_unscored in zip(
        optima.tolist(), basins.tolist(), widths.tolist(), unscored.tolist(), strict=True
    ):
        facts = {"basin": basin, "plateau": width, "unscored": n_unscored}
        graph.add_node(int(numbers[at]), **describe(nodes[at]), **facts)
    sources, targets = ends[sources], ends[targets]
    rises = targets < sources
    pairs, counts = np.unique(sources[rises] * len(ends) + targets[rises], return_counts=True)
    worse, better = (numbers[each].tolist() for each in np.divmod(pairs, len(ends)))
    graph.add_weighted_edges_from(zip(worse, better, counts.tolist(), strict=True))
    return graph


def _plateaus(scores: Floats, moves: Moves) -> Ints:
    """A label shared by states that lead to each other by moves that keep the score."""
    sources, targets = moves
    level = scores[sources] == scores[targets]
    links = coo_array((level[level], (sources[level], targets[level])), shape=(len(scores),) * 2)
    return np.asarray(csgraph.connected_components(links.tocsr(), connection="strong")[1])


def _ascend(scores: Floats, plateaus: Ints, moves: Moves) -> Ints:
    """The optimum at which steepest ascent from each state ends.

    A state moves to its best higher neighbour. One that has none leaves its plateau by the best
    way out. If there is no way out, the plateau is an optimum, and its best state stands for it.
    """
    sources, targets = moves
    none = len(scores)

    def best(groups: Ints, states: Ints) -> Ints:
        found = np.full(none, none)
        np.minimum.at(found, groups, states)
        return found

    rises = scores[targets] > scores[sources]
    leaves = (scores[targets] >= scores[sources]) & (plateaus[targets] != plateaus[sources])
    step = best(sources[rises], targets[rises])
    step = np.where(step < none, step, best(plateaus[sources[leaves]], targets[leaves])[plateaus])
    step = np.where(step < none, step, best(plateaus, np.arange(none))[plateaus])
    while not np.array_equal(further := step[step], step):
        step = further
    return step


def _count_unscored(
    around: Neighbourhood, operators: Sequence[Operator], plateaus: Ints, optima: Ints, moves: Moves
) -> Ints:
    """For each optimum, the moves from its plateau to subsets that have no score."""
    sources, targets = moves
    is_filled = np.fromiter(map(bool, around.subsets), bool)
    missing = -np.bincount(plateaus[sources[is_filled[targets]]], minlength=len(plateaus))
    for state in np.flatnonzero(np.isin(plateaus, plateaus[optima])).tolist():
        missing[plateaus[state]] += sum(around.n_children(each, state) for each in operators)
    return missing[plateaus[optima]]
