import json
import math
from pathlib import Path

import attrs
import networkx as nx
import numpy as np
import pydot
import pytest

import statesearch as ss
from tests.landscapes import Landscape, trace

NAMES = ['a"; x -> y [', "<b>&amp;", "größe\\", "\x1b[31m\x00", "e", "f"]


@pytest.fixture
def result():
    f = Landscape(6, 2)
    return ss.maximize(
        lambda subset: -math.inf if subset == {0} else f(subset),
        6,
        "best-first:compound",
        feature_names=NAMES,
        feature_groups={"g": ["e", "f"]},
        penalty=0.01,
    )


def test_a_saved_result_loads_whole(result, tmp_path):
    result.save(tmp_path / "result.json")
    loaded = ss.Result.load(tmp_path / "result.json")
    assert trace(loaded) == trace(result)
    assert (loaded.summary(), repr(loaded)) == (result.summary(), repr(result))
    json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)


def test_a_result_of_format_1_opens():
    loaded = ss.Result.load(Path(__file__).parents[2] / "released" / "wine-v1.json")
    assert trace(loaded) == trace(ss.select("wine", "sfs", max_size=3))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-9], "cut short"),
        (lambda text: "[]", "not a saved result"),
        (lambda text: text.replace('"version": 3', '"version": 7'), "version 7"),
        (lambda text: text.replace('"origin": [-1', '"origin": [0'), "damaged"),
        (lambda text: text.replace('"flip": [0', '"flip": [99'), "damaged"),
        (lambda text: text.replace('"metric"', '"x"'), "damaged"),
    ],
)
def test_a_damaged_result_is_refused(result, tmp_path, damage, message):
    result.save(path := tmp_path / "result.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(ss.DataError, match=message):
        ss.Result.load(path)


def test_a_failed_write_leaves_the_old_file_and_no_other(result, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "result.json").write_text("old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(ss.FileError, match="No space"):
        result.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


READERS = {
    "graphml": lambda path: nx.read_graphml(path, node_type=int),
    "gexf": lambda path: nx.read_gexf(path, node_type=int),
    "json": lambda path: nx.node_link_graph(json.loads(path.read_text()), edges="edges"),
}


@pytest.mark.parametrize("extension", READERS)
def test_networkx_reads_the_graph_back(result, tmp_path, extension):
    result.write_graph(path := tmp_path / f"graph.{extension}")
    graph, read = result.graph(), READERS[extension](path)
    assert set(read.edges(data="operator")) == set(graph.edges(data="operator"))
    for node, attributes in list(graph.nodes(data=True))[1:]:
        assert float(read.nodes[node]["score"]) == attributes.pop("score")
        assert attributes.items() <= read.nodes[node].items()


def test_names_cannot_add_to_a_dot_file(result, tmp_path):
    result.write_graph(path := tmp_path / "graph.dot")
    (read,) = pydot.graph_from_dot_file(path, encoding="utf-8")
    edges = {(int(edge.get_source()), int(edge.get_destination())) for edge in read.get_edges()}
    assert edges == set(result.graph().edges)


def test_an_unknown_graph_format_is_refused(result, tmp_path):
    with pytest.raises(ss.OptionError, match="graphml"):
        result.write_graph(tmp_path / "graph.png")


def test_names_stay_text_in_a_terminal_and_a_notebook():
    result = ss.maximize(len, 6, feature_names=NAMES)
    assert "\x1b" not in repr(result)
    assert "&lt;b&gt;&amp;amp;" in result._repr_html_()


def test_the_states_come_as_a_data_frame():
    frame = ss.maximize(sum, 2, "sfs").to_frame()
    assert frame.to_numpy().tolist() == [
        [("x0",), (0,), 1, 0.0, False],
        [("x1",), (1,), 1, 1.0, True],
        [("x0", "x1"), (0, 1), 2, 1.0, False],
    ]


def test_a_score_on_data_is_labelled_optimistic():
    assert "optimistic" in repr(ss.select("iris"))


def test_what_was_read_and_tried_is_shown_everywhere_and_stored(tmp_path):
    notice = ss.Notice("rows of one <id> stay together", kind="groups")
    reading = ss.Reading(
        target="sick", n_rows=90, n_rows_left_out=2, left_out={"id": "a key"}, notices=(notice,)
    )
    tried = ({"evaluator": "lda", "score": -np.inf, "size": np.int64(2)},)
    result = attrs.evolve(ss.maximize(sum, 3), reading=reading, chosen_by="Picked.", tried=tried)
    result.save(tmp_path / "result.json")
    loaded = ss.Result.load(tmp_path / "result.json")
    assert (loaded.reading, loaded.reading.notices[0].kind) == (reading, "groups")
    assert loaded.tried == ({"evaluator": "lda", "score": "-inf", "size": 2},)
    for shown in (
        repr(loaded),
        loaded._repr_html_(),
        json.dumps(result.summary(), allow_nan=False),
    ):
        assert all(word in shown for word in ("sick", "a key", "stay together", "Picked."))
    assert "<id>" not in loaded._repr_html_()


def test_a_result_on_wide_data_shows_briefly():
    result = ss.maximize(len, 300, "ranking")
    assert repr(result).startswith("300 of 300 features: x0, x1, ")
    assert "x49 and 250 more" in repr(result)
    assert len(repr(result)) < 400
    assert len(result._repr_html_()) < 10_000


def test_a_covered_space_is_known_even_if_a_tolerance_picks_the_answer():
    result = ss.maximize(sum, 4, "exhaustive", tolerance=1, feature_groups={"g": [2, 3]})
    assert (result.size, result.score, result.top_score) == (1, 5, 6)
    assert (result.optimal, result.covered) == (False, True)
    assert not ss.maximize(sum, 4, "sfs").covered
