import importlib
import subprocess
import sys

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

import statesearch as ss
from statesearch.auto import procedure, searches


def table(rule, shape, seed=0, **how):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    return ss.load(X, target=rule(X, rng.normal(size=len(X))), **how)


def linear(X, noise):
    return X[:, :4] @ [1, -1, 1, 0.5] + noise


def bent(X, noise):
    return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + np.abs(X[:, 2]) + 0.3 * noise


def interacting(X, noise):
    return X[:, 0] * X[:, 1] + 0.1 * noise > 0


@pytest.mark.parametrize(
    ("name", "relevant"),
    [
        ("corral", ["A0", "A1", "B0", "B1"]),
        ("monk-1", ["a1", "a2", "a5"]),
        ("m-of-n", [f"bit{i}" for i in range(2, 9)]),
    ],
)
def test_it_solves_the_papers_puzzles(name, relevant):
    assert ss.select(name).features == relevant


@pytest.mark.parametrize(
    ("rule", "shape", "n_relevant", "learner"),
    [
        (linear, (400, 30), 4, "ridge"),
        (linear, (150, 700), 4, "ridge"),
        (bent, (400, 30), 3, "additive"),
        (interacting, (400, 30), 2, "extra-trees"),
    ],
)
def test_the_learner_that_suits_finds_the_features_and_its_specs_repeat_it(
    rule, shape, n_relevant, learner
):
    data = table(rule, shape)
    result = ss.select(data)
    assert result.indices[:n_relevant] == list(range(n_relevant))
    assert result.size <= n_relevant + 1
    assert result.evaluator.startswith(learner)
    again = ss.select(data, result.strategy, result.evaluator)
    assert (again.subset, again.states) == (result.subset, result.states)
    sized = ss.select(data, result.strategy, result.evaluator, size=result.size)
    assert sized.subset == result.subset
    assert f"--strategy {result.strategy} --evaluator {result.evaluator}" in repr(result)
    assert [each["evaluator"] for each in result.tried if each["won"]] == [result.evaluator]


def test_a_column_that_decides_the_target_stands_alone():
    assert ss.select(table(lambda X, _: np.sign(X[:, 2]), (150, 6))).indices == [2]


def test_many_small_effects_give_a_large_answer_and_the_cost_of_a_short_list():
    data = table(lambda X, noise: X[:, :60].sum(axis=1) + 3 * noise > 0, (300, 100))
    result = ss.select(data)
    assert len(set(result.indices) & set(range(60))) > 45
    assert "a short list of" in result.chosen_by


@pytest.mark.parametrize("n_relevant", [3, 90])
def test_trying_ridge_on_a_sample_first_changes_no_answer(n_relevant, monkeypatch):
    data = table(lambda X, noise: X[:, :n_relevant].sum(axis=1) + 2 * noise, (300, 100))
    exact = ss.select(data)
    monkeypatch.setattr(searches, "_FEWEST_ROWS_TO_SAMPLE", 0)
    assert ss.select(data).tried == exact.tried
    assert (exact.size > 80) == (n_relevant == 90)


def test_a_few_words_are_found_among_many_and_the_specs_repeat_that():
    X = np.random.default_rng(0).poisson(0.2, (1000, 1500))
    data = ss.load(X, target=X[:, [7, 700, 1400]].any(axis=1))
    result = ss.select(data)
    assert result.indices == [7, 700, 1400]
    assert sorted(result.by_size)[-2:] == [1000, 1500]
    assert ss.select(data, result.strategy, result.evaluator).indices == result.indices


def test_a_few_categorical_features_are_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(900, 50))
    y = rng.normal(size=40)[X[:, :2]].sum(axis=1) + rng.normal(size=900) / 2
    assert ss.select(ss.load(X, target=y, categorical=list(range(50)))).indices == [0, 1]


def test_noise_gives_one_feature_and_says_so():
    found = [ss.select(table(lambda _, noise: noise > 0, (80, 120), seed)) for seed in range(6)]
    empty = [result for result in found if "Nothing was found" in result.chosen_by]
    assert len(empty) >= 5
    assert {result.size for result in empty} == {1}


def test_naming_one_leaves_the_other_as_it_was():
    assert ss.select("iris", "sfs").evaluator == "knn"
    assert ss.select("iris", evaluator="lda").strategy == "best-first"
    assert ss.select("iris", "auto").evaluator == "knn"
    assert ss.select("iris", "auto", "auto").states == ss.select("iris").states


def test_either_may_be_left_to_auto():
    data = table(linear, (300, 10))
    result = ss.select(data, "sffs", "auto", max_size=4)
    assert (result.strategy, result.indices) == ("sffs", [0, 1, 2, 3])
    assert result.evaluator.startswith("ridge")
    assert ss.select("iris", "auto", GaussianNB()).optimal


@pytest.mark.parametrize(
    ("keywords", "holds"),
    [
        ({"size": 7}, lambda r: r.size == 7),
        ({"max_size": 1}, lambda r: r.size == 1),
        ({"min_size": 9}, lambda r: r.size >= 9),
        ({"required": [11], "excluded": [0]}, lambda r: 11 in r.subset and 0 not in r.subset),
        ({"required": [0, 1, 11], "max_size": 3}, lambda r: r.indices == [0, 1, 11]),
        ({"feature_groups": {"pair": [1, 9]}}, lambda r: {1, 9} <= set(r.subset)),
        (
            {"accept": lambda s: 0 not in s and 1 in s},
            lambda r: 0 not in r.subset and 1 in r.subset,
        ),
        ({"feasible": lambda s: 1 not in s}, lambda r: all(1 not in s.subset for s in r.states)),
        ({"max_evaluations": 5}, lambda r: r.n_evaluations <= 5),
        ({"max_evaluations": 5, "max_size": 2}, lambda r: r.n_evaluations <= 5 and r.size <= 2),
        ({"max_seconds": 0}, lambda r: r.stopped == "max_seconds"),
        ({"callback": lambda _: True}, lambda r: r.stopped == "callback"),
        ({"preselect": "lda", "keep": 3}, lambda r: r.size <= 3 and r.settings["keep"] == 3),
    ],
)
@pytest.mark.parametrize("rule", [lambda X, noise: linear(X, noise) > 0, interacting])
def test_it_honours_the_settings(rule, keywords, holds):
    assert holds(ss.select(table(rule, (200, 12)), **keywords))


@pytest.mark.parametrize("keywords", [{"target_score": 0.9}, {"penalty": 0.05}, {"tolerance": 0.1}])
def test_amounts_of_score_are_in_the_usual_metric(keywords):
    result = ss.select("wine", **keywords)
    assert result.metric == "accuracy"
    assert result.size <= 3
    assert result.score + result.penalty >= 0.88


def test_weights_decide_which_rows_count():
    X = np.random.default_rng(0).normal(size=(400, 6))
    is_first = np.arange(400) % 2 == 0
    y = np.where(is_first, X[:, 1], X[:, 4])
    assert ss.select(ss.load(X, target=y, weights=1.0 * is_first)).indices == [1]
    assert ss.select(ss.load(X, target=y, weights=1.0 * ~is_first)).indices == [4]


def test_a_feature_that_only_tells_the_groups_apart_earns_nothing():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(20), 20)
    X = np.column_stack([rng.normal(size=(400, 3)), rng.normal(size=20)[patient]])
    y = X[:, 0] + rng.normal(size=20)[patient]
    assert ss.select(ss.load(X, target=y, independent=True)).score > 0.7
    grouped = ss.select(ss.load(X, target=y, row_groups=patient))
    assert grouped.score < np.corrcoef(X[:, 0], y)[0, 1] ** 2 + 0.1


def test_a_journal_resumes_and_belongs_to_its_table(tmp_path):
    journal, data = tmp_path / "scores", table(bent, (200, 12))
    ss.select(data, journal=journal, max_evaluations=6)
    resumed = ss.select(data, journal=journal)
    sizes = {path: path.stat().st_size for path in tmp_path.iterdir()}
    assert resumed.states == ss.select(data).states == ss.select(data, journal=journal).states
    assert sizes == {path: path.stat().st_size for path in tmp_path.iterdir()}
    with pytest.raises(ss.DataError, match="journal"):
        ss.select("iris", journal=journal)


def test_the_held_out_score_is_in_the_usual_metric_and_meets_the_best_rival():
    found = ss.assess("diabetes")
    assert (found.metric, found.finding) in {("r2", "as_good"), ("r2", "slightly_worse")}
    assert found.score > 0.45
    assert found.all_features >= ss.assess("diabetes", "sfs", "ridge", size=10).score - 1e-9
    assert ss.assess("iris").metric == "accuracy"


def test_a_tall_table_is_sampled_and_a_rare_class_keeps_its_rows(monkeypatch):
    monkeypatch.setattr(procedure, "MOST_ROWS", 300)
    data = table(lambda X, _: X[:, 2] > 2.2, (3000, 5))
    assert procedure.Auto().rows_searched(data).y.sum() == data.y.sum()
    found = ss.assess(data, folds=2)
    assert found.result.indices == [2]
    assert "a sample of 300 rows" in found.result.chosen_by
    assert "sampled" in {notice.kind for notice in found.notices}


@pytest.mark.parametrize("y", [[0, 1], [0] * 29 + [1], [0, 1, 2]])
def test_a_table_too_small_for_inner_folds_still_gets_an_answer(y):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    assert ss.select(ss.load(X, y, task="classification")).size >= 1


def test_weights_that_leave_one_class_are_refused():
    y = np.arange(20) % 2
    with pytest.raises(ss.DataError, match="one class"):
        ss.select(ss.load(np.random.default_rng(0).normal(size=(20, 2)), y, weights=y))


def test_ctrl_c_in_a_later_search_leaves_the_best_of_those_that_ended(monkeypatch):
    def press(*_):
        raise KeyboardInterrupt

    data = table(linear, (150, 8))
    monkeypatch.setattr(type(ss.make_strategy("forward")), "run", press)
    with pytest.raises(ss.Interrupted) as caught:
        ss.select(data)
    result = caught.value.result
    assert result.stopped == "interrupted"
    assert {0, 1, 2} <= set(result.indices)


def test_an_interrupted_result_tells_what_was_read():
    def press(*_):
        raise KeyboardInterrupt

    with pytest.raises(ss.Interrupted) as caught:
        ss.select("wine", callback=press)
    assert caught.value.result.reading.n_rows == 178


@pytest.mark.parametrize(("role", "n_units"), [("time", 2), ("time", 4), ("row_groups", 2)])
def test_a_fold_that_trains_on_one_or_two_years_or_sites_is_searched(role, n_units):
    found = ss.assess(table(linear, (800, 5), **{role: np.arange(800) % n_units}))
    assert not any(fold.failure for fold in found.folds)
    assert found.score > 0.7


def test_the_order_of_a_tall_tables_rows_does_not_mislead_it():
    data = table(linear, (2500, 6))
    result = ss.select(data.take_rows(np.argsort(data.y)))
    assert result.evaluator.startswith(("ridge", "additive"))
    assert result.indices == [0, 1, 2, 3]
    assert result.score == pytest.approx(3.25 / 4.25, abs=0.03)


def test_a_named_learner_is_told_when_its_folds_are_ranges_of_a_feature():
    data = table(linear, (200, 5))
    ordered = data.take_rows(np.argsort(data.X[:, 0]))
    assert [each.kind for each in ss.assess(ordered, "sfs", "linear").notices] == ["sorted"]
    assert not ss.assess(ordered, "sfs", "linear:cv=shuffled").notices
    assert not ss.assess(data, "sfs", "linear").notices


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.random.default_rng(1).lognormal(size=150)
    plain, tiny = (ss.select(table(linear, (150, 8), weights=weights * unit)) for unit in (1, 1e-6))
    assert tiny.indices == plain.indices
    assert tiny.score == pytest.approx(plain.score)


@pytest.mark.parametrize("table", ["wine", "diabetes"])
def test_a_small_table_is_assessed_without_numba_and_to_the_same_answer(table):
    program = (
        "import sys, statesearch as ss\n"
        f"found = ss.assess({table!r})\n"
        "found.summary()\n"
        "print('numba' in sys.modules, found.result.indices, found.result.score)"
    )
    importlib.import_module("statesearch.evaluators.trees.kernels")
    result = ss.select(table)
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.strip() == f"False {result.indices} {result.score}"
