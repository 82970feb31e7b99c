import csv
import json
import statistics

import attrs
import pytest
from sklearn.ensemble import BaggingClassifier

import statesearch as ss
from statesearch.plugins import registry

WINE = ss.load("wine").take_features(range(7))


@attrs.frozen
class Counting:
    """Peaks at features 1 and 4 together, which a greedy search misses."""

    scale: int = 1
    calls: list = attrs.field(factory=list, init=False, eq=False, repr=False)

    def bind(self, data):
        def score(subset):
            self.calls.append(subset)
            return self.scale * (10 if subset == {1, 4} else 3 * (0 in subset) - len(subset))

        return score


def test_each_run_is_what_select_gives_alone():
    found = ss.compare(WINE, ["sffs", "genetic"], ["knn", "cfs"], seeds=2, seed=5, max_size=3)
    assert [(run.evaluator, run.strategy, run.seed) for run in found.runs] == [
        (evaluator, strategy, seed)
        for evaluator in ("knn", "cfs")
        for strategy in ("sffs", "genetic")
        for seed in (5, 6)
    ]
    for run in found.runs:
        alone = ss.select(WINE, run.strategy, run.evaluator, seed=run.seed, max_size=3)
        assert (run.result.states, run.result.curve) == (alone.states, alone.curve)


def test_scores_are_shared_but_each_run_counts_its_own():
    found = ss.compare(WINE, ["exhaustive", "sfs", "sbs"], evaluator := Counting())
    assert [run.result.n_evaluations for run in found.runs] == [127, 28, 28]
    assert len(evaluator.calls) == 127


def test_every_run_has_the_same_budget():
    found = ss.compare(WINE, ["exhaustive", "sfs", "random"], Counting(), max_evaluations=20)
    assert {run.result.n_evaluations for run in found.runs} == {20}
    assert not found.optima
    assert "gap" not in repr(found)


def test_the_default_budget_ends_an_exhaustive_search():
    (run,) = ss.compare("breast-cancer", "exhaustive", Counting()).runs
    assert (run.result.n_evaluations, run.result.stopped) == (10_000, "max_evaluations")


def test_under_a_time_budget_no_run_gets_scores_for_free(tmp_path):
    ss.compare(WINE, ["sfs", "beam:width=1"], evaluator := Counting(), max_seconds=600)
    assert len(evaluator.calls) == 2 * 28
    with pytest.raises(ss.OptionError, match="later runs would get more"):
        ss.compare(WINE, "sfs", max_seconds=1, journal=tmp_path / "journal")


def test_gaps_are_to_each_evaluators_own_optimum():
    found = ss.compare(WINE, ["sfs", "exhaustive"], [Counting(), Counting(2)])
    assert [row["gap"] for row in found.rows()] == [8, 0, 16, 0]
    assert [each.strategy for each in found.standings] == ["exhaustive", "sfs"] * 2


def test_the_optimum_may_be_found_outside_the_budget_and_within_the_bounds():
    found = ss.compare(WINE, "sfs", Counting(), find_optimum=True, max_evaluations=9)
    assert found.optima == {"Counting": 10}
    bounded = ss.compare(WINE, "sfs", Counting(), find_optimum=True, min_size=3)
    assert bounded.optima == {"Counting": 0}


def test_an_optimum_out_of_reach_is_refused_at_once():
    with pytest.raises(ss.SearchError, match=r"optimum cannot be found.*max_size"):
        ss.compare("digits", "sfs", Counting(), find_optimum=True)


def test_an_answer_picked_by_tolerance_shows_its_gap():
    found = ss.compare(WINE, "exhaustive", Counting(), tolerance=8)
    assert [(row["score"], row["gap"]) for row in found.rows()] == [(2, 8)]


def test_standings_are_means_over_the_seeds():
    found = ss.compare(WINE, "random:draws=4", seeds=[3, 1, 4], find_optimum=True)
    scores = [run.result.score for run in found.runs]
    (standing,) = found.standings
    assert standing.score == pytest.approx(sum(scores) / 3)
    assert standing.spread == statistics.stdev(scores) > 0
    assert standing.gap == pytest.approx(found.optima["knn"] - standing.score)


def test_by_default_every_strategy_runs_and_a_refusal_is_a_row():
    found = ss.compare("iris")
    assert {run.strategy for run in found.runs} == {p.name for p in registry.installed("strategy")}
    assert [run.strategy for run in found.runs if run.result is None] == ["branch-and-bound"]
    assert "No answer from branch-and-bound" in repr(found)


def test_a_run_that_the_budget_ends_outside_the_bounds_is_a_row():
    found = ss.compare(WINE, ["sbs", "sfs"], Counting(), max_size=2, max_evaluations=8)
    assert "within bounds" in found.runs[0].error
    frame = found.to_frame()
    assert frame["score"].isna().tolist() == [True, False]
    assert frame["n_evaluations"][1] == 8
    with pytest.raises(ss.SearchError, match="no run found an answer"):
        ss.compare(WINE, "sbs", Counting(), max_size=2, max_evaluations=8)


@pytest.mark.parametrize("n_evaluators", [1, 2])
def test_a_journal_file_resumes_a_comparison(tmp_path, n_evaluators):
    def compare():
        evaluators = [Counting(scale) for scale in (1, 2)[:n_evaluators]]
        found = ss.compare(WINE, ["sfs", "sbs"], evaluators, journal=tmp_path / "journal")
        return found.rows(), len(evaluators[-1].calls)

    (rows, _), (again, n_calls) = compare(), compare()
    assert rows == again
    assert n_calls <= 2 * 2  # Each run checks the journal's two ends.
    assert len(list(tmp_path.iterdir())) == n_evaluators


def test_evaluators_that_read_alike_keep_their_own_scores():
    class Constant:
        def __init__(self, value):
            self.value = value

        def bind(self, data):
            return lambda subset: self.value

    found = ss.compare(WINE, ["sfs", "sfs"], [Constant(1), Constant(2)])
    assert [run.result.score for run in found.runs] == [1, 2]
    assert found.runs[1].evaluator.endswith("Constant #2")


def test_an_ensemble_is_one_evaluator():
    ensemble = BaggingClassifier(n_estimators=1, random_state=0)
    assert len(ss.compare("iris", "sfs", ensemble, max_evaluations=1).runs) == 1


def test_the_csv_and_the_summary_hold_every_run(tmp_path):
    data = attrs.evolve(WINE, features=(ss.Feature("=1+1, or é"), *WINE.features[1:]))
    found = ss.compare(data, ["sfs", "exhaustive", "branch-and-bound"], Counting())
    found.write_csv(tmp_path / "runs.csv")
    with open(tmp_path / "runs.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    summary = json.loads(json.dumps(found.summary(), allow_nan=False))

    assert [(row["score"], row["gap"]) for row in rows] == [
        ("2.0", "8.0"),
        ("10.0", "0.0"),
        ("", ""),
    ]
    assert json.loads(rows[0]["features"]) == ["=1+1, or é"]
    assert [run["curve"] for run in summary["runs"]] == [[[1, 2]], [[1, 2], [16, 10]], None]


def test_ctrl_c_keeps_the_runs_that_ended():
    class Interrupts:
        def run(self, search):
            raise KeyboardInterrupt

    with pytest.raises(ss.Interrupted) as caught:
        ss.compare(WINE, ["sfs", Interrupts(), "sbs"], Counting())
    assert [run.strategy for run in caught.value.comparison.runs] == ["sfs"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"strategies": ["sfs", "sffz"]}, 'did you mean "sffs"'),
        ({"strategies": []}, "at least one"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1.5]}, "seeds must be"),
        ({"size": 99}, "cannot be met"),
        ({"max_sise": 2}, 'did you mean "max_size"'),
    ],
)
def test_bad_input_is_refused_before_any_work(keywords, message):
    with pytest.raises(ss.OptionError, match=message):
        ss.compare(WINE, evaluators=(evaluator := Counting()), **keywords)
    assert not evaluator.calls


def test_an_optimum_after_preselection_says_which_features_it_covers():
    found = ss.compare("wine", "sfs", preselect="entropy", keep=4, find_optimum=True)
    assert "optimum 0.9663, among the 4 features that entropy preselects" in str(found)


def test_the_work_of_helpers_is_shown_and_counts_in_a_tie():
    class Helped:
        def run(self, search):
            search.helper("cfs").many([i] for i in search.full)
            search.evaluate([6])

    class Plain:
        def run(self, search):
            search.evaluate_many([[1], [6]])

    found = ss.compare("wine", [Helped(), Plain()])
    assert [(it.n_evaluations, it.n_helper_evaluations) for it in found.standings] == [
        (2, 0),
        (1, 13),
    ]
    assert found.to_frame().n_helper_evaluations.tolist() == [13, 0]
    assert "by helpers" in repr(found)


@pytest.mark.usefixtures("threads_on_any_table")
def test_runs_on_several_threads_are_those_on_one():
    arguments = WINE, ["sffs", "genetic", "sfs:shortlist=cfs,keep=3"], ["knn", "cfs", "lda"]
    one, many = (ss.compare(*arguments, seeds=2, n_jobs=n, max_evaluations=60) for n in (1, 4))
    assert one.summary() == many.summary()


def test_a_scoring_reaches_every_learner():
    found = ss.compare("breast-cancer", "sfs", ["ridge", "lda"], scoring="roc_auc", size=1)
    assert {run.result.metric for run in found.runs} == {"roc_auc"}
