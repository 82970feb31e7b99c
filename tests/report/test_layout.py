import math

import pytest

import statesearch as ss
from statesearch.report.layout import lay_out


def rugged(subset):
    return sum(math.sin(7 * at) for at in subset) + math.sin(sum(at * at for at in subset))


@pytest.mark.parametrize("strategy", ["best-first", "sbs", "sffs", "exhaustive", "annealing"])
@pytest.mark.parametrize("keywords", [{}, {"required": [2], "feature_groups": {"g": [0, 5]}}])
def test_a_small_search_is_drawn_whole_and_agrees_with_its_graph(strategy, keywords):
    result = ss.maximize(rugged, 6, strategy, **keywords)
    layout, graph = lay_out(result), result.graph()
    names = [", ".join(result.names_of(node.subset)) for node in layout.nodes]
    theirs = {name: node for node, name in graph.nodes(data="features")}
    assert sorted(names) == sorted(theirs)
    for node, name in zip(layout.nodes, names, strict=True):
        known = graph.nodes[theirs[name]]
        assert node.score == known.get("score", -math.inf)
        assert layout.sizes[node.layer] == known["size"]
        assert (node.expanded, node.on_path) == (known["expanded"], known["on_path"])
        assert node.parent is None or graph.has_edge(theirs[names[node.parent]], theirs[name])
        rivals = [other for other in layout.nodes if other.layer == node.layer]
        assert all(other.score >= node.score for other in rivals if other.row < node.row)
    for step in layout.steps:
        drawn = {theirs[names[child]] for child in step.children}
        assert drawn == set(graph.successors(theirs[names[step.node]]))
    assert layout.nodes[layout.answer].subset == result.subset


def test_a_large_search_shows_each_expanded_state_with_its_best_children():
    result = ss.maximize(rugged, 300, "sfs", max_size=8)
    layout = lay_out(result)
    assert [step.n_children for step in layout.steps] == list(range(300, 292, -1))
    for size, step in enumerate(layout.steps, 1):
        best = sorted((state.score for state in result.states if state.size == size), reverse=True)
        assert [layout.nodes[child].score for child in step.children] == best[:10]


def test_a_search_through_many_sizes_keeps_its_path_in_one_piece():
    result = ss.maximize(rugged, 200, "sbs")
    layout = lay_out(result)
    assert len(layout.sizes) <= 65
    node = layout.nodes[layout.answer]
    assert node.subset == result.subset
    while node.parent is not None:
        node = layout.nodes[node.parent]
        assert node.on_path
    assert len(node.subset) == 200


def test_a_path_that_turns_back_has_every_move_labelled():
    result = ss.select("wine", "best-first")
    labels = lay_out(result).labels
    assert len(labels) == len(result.path) > len(result.subset)
    assert len({label.place for label in labels}) == len(labels)
    assert labels[0].text == "1: + flavanoids"
