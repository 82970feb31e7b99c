"""Neighbours, steps and local optima, against plain counts."""

import itertools
import random
from collections import Counter

import attrs
import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statesearch as ss

IS_MOVE = {
    "add": lambda a, b: a < b and len(b - a) == 1,
    "remove": lambda a, b: b < a and len(a - b) == 1,
    "swap": lambda a, b: len(a - b) == len(b - a) == 1,
    "add:n=2": lambda a, b: a < b and len(b - a) == 2,
}
CONSTRAINTS = [{}, {"required": [1]}, {"excluded": [0], "feature_groups": {"g": [1, 3]}}]


def levels(n_levels, seed):
    """A random landscape. With few levels it is mostly plateaus."""
    return lambda subset: random.Random(f"{seed}{list(subset)}").randrange(n_levels)


@st.composite
def results(draw):
    f = levels(draw(st.sampled_from([1, 2, 4, 1000])), draw(st.integers(0, 1000)))
    strategy = draw(st.sampled_from(["exhaustive", "sffs", "annealing", "random"]))
    keywords = draw(st.sampled_from(CONSTRAINTS))
    return ss.maximize(f, draw(st.integers(4, 6)), strategy, max_evaluations=63, **keywords)


neighbours = st.lists(st.sampled_from(list(IS_MOVE)), min_size=1, max_size=3, unique=True)


def units(result, subset):
    """The subset, with a group as its first member."""
    return frozenset(subset) - {3} if "feature_groups" in result.settings else frozenset(subset)


def plain_moves(result, specs):
    pairs = itertools.permutations(result.states, 2)
    return [
        (a, b)
        for a, b in pairs
        if any(IS_MOVE[spec](units(result, a.subset), units(result, b.subset)) for spec in specs)
    ]


def plain_ascent(result, moves):
    """Where each state's ascent ends, and each state's plateau."""
    level = nx.DiGraph((a, b) for a, b in moves if a.score == b.score)
    level.add_nodes_from(result.states)
    plateau = {state: each for each in nx.strongly_connected_components(level) for state in each}

    def end(state):
        higher = [b for a, b in moves if a == state and b.score > a.score]
        flat = plateau[state]
        exits = [b for a, b in moves if a in flat and b not in flat and b.score >= a.score]
        return end(max(higher or exits)) if exits else max(flat)

    return {state: end(state) for state in result.states}, plateau


def spelled(state):
    return ",".join(map(str, state.subset))


def named_edges(graph):
    names = graph.nodes(data="positions")
    return {(names[a], names[b]): edge for a, b, edge in graph.edges(data=True) if names[a]}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(results(), neighbours)
def test_neighbours_and_optima_equal_a_plain_count(result, specs):
    moves = plain_moves(result, specs)
    assert named_edges(result.graph("+".join(specs))).keys() == {
        (spelled(a), spelled(b)) for a, b in moves
    }
    ends, plateau = plain_ascent(result, moves)
    basins, optima = Counter(ends.values()), result.local_optima("+".join(specs))
    found = [
        (it["positions"], it["score"], it["basin"], it["plateau"]) for it in optima.nodes.values()
    ]
    assert found == [
        (spelled(state), state.score, basins[state], len(plateau[state]))
        for state in sorted(basins, reverse=True)
    ]
    borders = Counter((spelled(ends[a]), spelled(ends[b])) for a, b in moves if ends[b] > ends[a])
    assert {ends: edge["weight"] for ends, edge in named_edges(optima).items()} == borders
    graph = result.graph()
    assert all(graph.nodes[node]["positions"] == at for node, at in optima.nodes(data="positions"))


def test_a_plateau_is_one_optimum_and_a_shoulder_is_none():
    flat = ss.maximize(lambda _: 0, 4, "exhaustive").local_optima()
    assert [(it["positions"], it["plateau"], it["basin"]) for it in flat.nodes.values()] == [
        ("0", 15, 15)
    ]
    needle = ss.maximize(lambda subset: len(subset) == 4, 4, "exhaustive").local_optima()
    assert [(it["positions"], it["basin"]) for it in needle.nodes.values()] == [("0,1,2,3", 15)]


@pytest.mark.parametrize("keywords", CONSTRAINTS)
def test_an_optimum_counts_the_neighbours_that_have_no_score(keywords):
    whole = ss.maximize(levels(9, 0), 6, "exhaustive", **keywords).local_optima("add+remove+swap")
    assert {count for _, count in whole.nodes(data="unscored")} == {0}
    part = ss.maximize(len, 6, "sfs", max_size=3, **keywords)
    n_left = len(part.feature_map.units) + part.feature_map.required_size - 3
    assert {count for _, count in part.local_optima("add").nodes(data="unscored")} >= {n_left}


def test_moves_are_found_among_more_features_than_a_mask_holds():
    result = ss.maximize(levels(1000, 0), 70, "sfs", max_size=2)
    expected = {(spelled(a), spelled(b)) for a, b in plain_moves(result, ["add", "swap"])}
    assert named_edges(result.graph([ss.Add(), "swap"])).keys() == expected


def test_the_lattice_marks_the_moves_that_the_search_made():
    result = ss.maximize(levels(1000, 1), 4, "exhaustive")
    lattice, taken = result.graph("add+remove"), result.graph()
    assert len(named_edges(lattice)) == 2 * 28
    assert {edge for edge in lattice.edges(data="step") if edge[2]} == set(taken.edges(data="step"))


def test_steps_give_the_moves_in_order_also_after_loading(tmp_path):
    class Walk:
        def run(self, search):
            a = search.evaluate([0])
            b = search.evaluate([0, 1], parent=a)
            c = search.evaluate([0, 1, 2], parent=b)
            search.evaluate([0], parent=b)
            search.evaluate([0, 2], parent=c)

    ss.maximize(len, 3, Walk()).save(tmp_path / "walk.json")
    edges = named_edges(ss.Result.load(tmp_path / "walk.json").graph())
    assert sorted(edges, key=lambda ends: edges[ends]["step"]) == [
        ("0", "0,1"),
        ("0,1", "0,1,2"),
        ("0,1", "0"),
        ("0,1,2", "0,2"),
    ]


@pytest.mark.parametrize("kind", ["graphml", "gexf"])
def test_the_graphs_of_a_loaded_result_can_be_written(kind, tmp_path):
    result = ss.maximize(levels(50, 0), 7, "exhaustive", required=[2], **CONSTRAINTS[2])
    result.save(tmp_path / "result.json")
    loaded, path = ss.Result.load(tmp_path / "result.json"), tmp_path / f"graph.{kind}"
    read, write = getattr(nx, f"read_{kind}"), getattr(nx, f"write_{kind}")
    loaded.write_graph(path, "add+remove")
    assert named_edges(read(path)).keys() == named_edges(result.graph("add+remove")).keys()
    write(loaded.local_optima(), path)
    for node, facts in result.local_optima().nodes(data=True):
        assert facts.items() <= read(path, node_type=int).nodes[node].items()
        assert facts["subset_size"] == facts["size"]


@pytest.mark.parametrize(("spec", "cause"), [("ad", 'did you mean "add"'), ([], "empty")])
def test_neighbours_that_name_no_operator_are_refused(spec, cause):
    with pytest.raises(ss.OptionError, match=cause):
        ss.maximize(len, 2).local_optima(spec)


def test_optima_among_the_few_states_of_a_pruned_search_come_with_a_warning():
    pruned = attrs.evolve(ss.maximize(len, 3, "exhaustive"), n_abandoned=5)
    with pytest.warns(UserWarning, match="only those among its 7 states"):
        pruned.local_optima()
