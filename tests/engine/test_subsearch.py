"""What a strategy that resamples, tests and reports may ask of the engine."""

import math

import numpy as np
import pytest

import statesearch as ss
from tests.engine.test_search import Doing
from tests.landscapes import BUILT_IN, Landscape, trace


class Counted:
    """Least squares, which counts its calls on each size of table."""

    def __init__(self):
        self.calls = []

    def bind(self, data):
        inner = ss.scorer(data, "linear:cv=3")
        return lambda subset: self.calls.append(data.n_rows) or inner(subset)

    def __repr__(self):
        return "Counted"


def halves(search, count=3):
    for _ in range(count):
        rows = search.rng.permutation(search.data.n_rows)[: search.data.n_rows // 2]
        yield search.data.take_rows(np.sort(rows))


def voting(search):
    votes = np.zeros(search.n_features, int)
    for half in halves(search):
        votes[search.subsearch("sfs", data=half, size=2).subset] += 1
        search.report(votes=dict(zip(search.names, votes, strict=True)))
    return search.evaluate(np.argsort(-votes, kind="stable")[:2])


@pytest.mark.parametrize(
    "constraints",
    [{}, {"excluded": ["bmi"], "required": ["age"], "feature_groups": {"blood": ["s1", "s5"]}}],
)
def test_a_subsearch_answers_as_select_does_on_the_same_rows(constraints):
    def run(search):
        for half in halves(search):
            found = search.subsearch("sfs", data=half, size=2)
            size = 2 + len(constraints.get("required", ()))
            alone = ss.select(half, "sfs", "linear", size=size, **constraints)
            assert (search.columns(found), found.score) == (alone.indices, alone.score)
            counts.append(alone.n_evaluations)
        return found

    counts = []
    result = ss.select("diabetes", Doing(run), "linear", **constraints)
    assert result.n_evaluations == sum(counts) + 1


def test_a_subsearch_on_the_same_table_scores_nothing_twice():
    def run(search):
        first = search.subsearch("sfs", size=3)
        assert search.subsearch("sfs", size=3, excluded=first.subset).subset.isdisjoint(
            first.subset
        )
        return search.subsearch("sfs", size=3)

    f = Landscape(7, 1)
    assert (
        ss.maximize(f, 7, Doing(run)).subset
        == ss.maximize(Landscape(7, 1), 7, "sfs", size=3).subset
    )
    assert len(f.calls) == len(set(f.calls))


@pytest.mark.parametrize("budget", [12, 20, 21, 45])
def test_a_budget_that_ends_in_a_subsearch_leaves_an_answer_and_the_report(budget):
    evaluator = Counted()
    result = ss.select("diabetes", Doing(voting), evaluator, max_evaluations=budget)
    assert (result.stopped, result.size) == ("max_evaluations", 2)
    assert len(evaluator.calls) == result.n_evaluations == budget
    assert sum(result.extras.get("votes", {}).values()) == 2 * ((budget - 1) // 19)


def test_subsearches_resume_from_the_journal(tmp_path):
    whole, evaluator = ss.select("diabetes", Doing(voting), Counted()), Counted()
    ss.select("diabetes", Doing(voting), Counted(), max_evaluations=31, journal=tmp_path / "j")
    resumed = ss.select("diabetes", Doing(voting), evaluator, journal=tmp_path / "j")
    assert (trace(resumed), resumed.extras) == (trace(whole), whole.extras)
    assert evaluator.calls.count(221) == 3 * 19 - 30
    assert [path.name for path in tmp_path.iterdir()] == ["j"]


def test_each_fold_has_its_own_report_and_a_saved_result_keeps_it(tmp_path):
    evaluator = Counted()
    found = ss.assess("diabetes", Doing(voting), evaluator, folds=2, judge="linear")
    assert set(evaluator.calls) == {442, 221, 110}
    assert [sum(fold.result.extras["votes"].values()) for fold in found.folds] == [6, 6]
    found.result.save(tmp_path / "r.json")
    assert ss.Result.load(tmp_path / "r.json").extras == found.result.extras
    assert found.result.summary()["extras"]["votes"]["bmi"] == 3


def test_added_columns_come_after_the_searchs_own_positions():
    def run(search):
        table = search.data.with_columns(search.data.y[:, None] + 0.0, ["copy"])
        assert list(search.subsearch("sfs", data=table, size=1).subset) == [search.n_features]
        helper = search.helper("linear", data=table)
        assert helper([10]) == pytest.approx(1)
        search.evaluate([0])

    result = ss.select(
        "diabetes",
        Doing(run),
        "linear",
        excluded=["age"],
        penalty=[0] * 10,
        accept=lambda it: max(it) < 10,
    )
    assert result.n_helper_evaluations == 1


def test_a_table_with_other_features_is_refused():
    with pytest.raises(ss.SearchError, match=r"made from search\.data"):
        ss.select("iris", Doing(lambda search: search.subsearch("sfs", data=ss.load("wine"))))


def test_the_history_is_what_was_scored():
    def run(search):
        search.expand(search.evaluate(()), ss.Add())
        seen.extend(search.history)

    seen = []
    result = ss.maximize(sum, 5, Doing(run), feasible=lambda subset: 2 not in subset)
    assert seen == list(result.states)
    assert len(seen) == 4


def test_a_strategy_recalls_only_what_others_left_before_it_first_began(tmp_path):
    def run(search):
        recalled.append([(search.columns(state), state.score) for state in search.recall()])
        search.evaluate_many([[0, 1], [1, 2]])

    recalled, f = [], Landscape(5, 0)
    ss.maximize(f, 5, "sfs", size=1, journal=tmp_path / "j")
    for _ in range(2):
        ss.maximize(f, 5, Doing(run), excluded=[0], penalty=1, journal=tmp_path / "j")
    assert (
        recalled == [[([i], pytest.approx(f.score(ss.Subset([i])) - 1)) for i in range(1, 5)]] * 2
    )


def test_a_returned_answer_stands_and_a_filters_rule_applies_without_one():
    def run(search):
        search.expand(search.evaluate(()), ss.Add())
        return search.evaluate([1, 2, 4, 7, 8])

    stands = ss.select("wine", Doing(run), "cfs")
    assert (stands.indices, stands.rule) == ([1, 2, 4, 7, 8], None)
    assert ss.select("wine", Doing(lambda search: run(search) and None), "cfs").rule
    assert ss.select("wine", Doing(run), "cfs", tolerance=1).size == 1


def test_a_subset_that_failed_is_never_the_answer():
    def f(subset):
        return -math.inf if len(subset) > 1 else 0

    assert ss.maximize(f, 3, Doing(lambda s: s.evaluate_many([[0], [0, 1]])[1])).indices == [0]
    with pytest.raises(ss.NoAnswerError, match="failed on every subset"):
        ss.maximize(f, 3, "sfs", size=2)


def test_a_markov_chain_may_revisit_states_for_as_long_as_it_likes():
    def run(search):
        state, visits = search.evaluate([0]), np.zeros(3)
        for flip, luck in zip(
            search.rng.integers(3, size=40_000), search.rng.exponential(size=40_000), strict=True
        ):
            other = search.evaluate(state.subset ^ {flip})
            state = other if other.score + luck > state.score else state
            visits[state.subset] += 1
        search.report(shares=visits / 40_000)

    result = ss.maximize(lambda subset: -sum(subset), 3, Doing(run), min_size=0)
    assert result.stopped == "finished"
    assert result.extras["shares"] == pytest.approx(1 / (1 + np.exp([0, 1, 2])), abs=0.02)


def test_a_tree_search_has_a_tree_whose_inner_nodes_cost_nothing(tmp_path):
    def run(search):
        search.link([], [0], "add")
        search.link([0], [0, 1], "add")
        search.evaluate([0, 1, 2], parent=[0, 1], operator="rollout")
        search.evaluate_many([[0, 3], [0, 3, 4]], parents=[[0], [0, 3]], operator="rollout")

    result = ss.maximize(sum, 5, Doing(run))
    result.save(tmp_path / "r.json")
    for graph in (result.graph(), ss.Result.load(tmp_path / "r.json").graph()):
        name = dict(graph.nodes(data="positions"))
        assert {(name[a], name[b]) for a, b in graph.edges} == {
            ("", "0"),
            ("0", "0,1"),
            ("0,1", "0,1,2"),
            ("0", "0,3"),
            ("0,3", "0,3,4"),
        }
        assert sum("score" in facts for facts in graph.nodes.values()) == result.n_evaluations == 3


@pytest.mark.parametrize("strategy", BUILT_IN)
def test_with_min_size_0_the_empty_subset_can_be_any_strategys_answer(strategy):
    def f(subset):
        return 0 if strategy == "branch-and-bound" else -len(subset)

    f.traits = ss.Traits(monotone=strategy == "branch-and-bound")
    strategy = "hill-climbing:direction=backward" if strategy == "hill-climbing" else strategy
    result = ss.maximize(f, 4, strategy, min_size=0)
    assert (result.features, result.score, result.size) == ([], 0, 0)
    assert result.graph().nodes[0]["score"] == 0
    assert repr(result).startswith("0 of 4 features: none")


def test_ask_and_tell_ask_for_the_empty_subset_only_if_it_is_allowed():
    with ss.AskTell(3, "exhaustive", min_size=0) as search:
        asked = []
        while subsets := search.ask():
            asked += subsets
            search.tell(subsets, [-len(each) for each in subsets])
    assert len(asked) == 8
    assert search.result.indices == []


@pytest.mark.parametrize(("evaluator", "width"), [("bic", 8), ("bic", 20), ("knn", 18)])
def test_an_exact_search_weighs_the_empty_subset_too(evaluator, width):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, width)), rng.normal(size=100)
    without, result = (
        ss.select((X, y), "exhaustive", evaluator, min_size=least, max_size=9) for least in (1, 0)
    )
    empty = ss.scorer((X, y), evaluator)([])
    assert result.score == max(empty, without.score)
    assert (result.by_size[0].score, result.optimal) == (empty, True)
    assert result.by_size[3] == without.by_size[3]


def test_a_stop_leaves_a_subsearchs_answer_even_if_the_empty_subset_has_a_score():
    result = ss.select("diabetes", Doing(voting), "linear", min_size=0, max_evaluations=30)
    assert (result.stopped, result.size, result.n_evaluations) == ("max_evaluations", 2, 30)


def test_a_subsearch_that_only_runs_others_answers_as_it_would_alone():
    def delegating(search):
        search.subsearch("sfs", size=2)

    def run(search):
        return search.subsearch(Doing(delegating))

    expected = ss.select("diabetes", "sfs", "linear", size=2)
    assert ss.select("diabetes", Doing(run), "linear").indices == expected.indices


def test_a_journal_keeps_the_scores_of_a_subsearch_within_a_subsearch(tmp_path):
    def run(search):
        return search.subsearch(Doing(voting), data=next(halves(search)))

    first, again = Counted(), Counted()
    for evaluator in first, again:
        ss.select("diabetes", Doing(run), evaluator, journal=tmp_path / "journal")
    assert 110 in first.calls
    assert 110 not in again.calls
