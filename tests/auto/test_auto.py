import json

import numpy as np
import pytest
import scipy.sparse
from sklearn.naive_bayes import GaussianNB

import statesearch as ss
from statesearch.auto import searches
from statesearch.data.store import SparseStore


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


def test_a_tall_table_is_sampled_and_a_rare_class_keeps_its_rows():
    data = table(lambda X, _: X[:, 2] > 2.6, (12_000, 3))
    result = ss.select(data)
    assert result.indices == [2]
    assert {each["rows"] for each in result.tried} == {10_000, 12_000}
    sample = searches.sample_rows(data, 300, seed=0)
    assert (len(sample), data.y[sample].sum()) == (300, data.y.sum())


def test_a_feature_that_is_rare_but_strong_is_found_among_many_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60_000, 6))
    X[:, 4] = rng.random(len(X)) < 0.0007
    y = np.sin(2 * X[:, 0]) + 12 * X[:, 4] * np.sign(X[:, 0] + 1) + rng.normal(size=len(X))
    assert ss.select(ss.load(X, target=y)).indices == [0, 4]


def test_a_sample_that_hides_nothing_gives_the_answer():
    result = ss.select(table(interacting, (40_000, 4)))
    assert (result.indices, {each["rows"] for each in result.tried}) == ([0, 1], {10_000})


def test_the_work_of_the_searches_that_lost_is_counted():
    result = ss.select(table(linear, (200, 12)))
    assert len(result.tried) > 1
    assert result.n_helper_evaluations >= 12


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.usefixtures("threads_on_any_table")
def test_the_answer_is_the_same_on_any_number_of_cores(n_rows):
    data = table(lambda X, noise: bent(X, noise) > 1.5, (n_rows, 6))
    one, many = (ss.assess(data, folds=2, n_jobs=n_jobs) for n_jobs in (1, 4))
    assert one.result.tried == many.result.tried
    assert (one.score, one.interval, one.difference) == (many.score, many.interval, many.difference)


def test_a_target_in_any_unit_gives_the_same_answer():
    data = table(bent, (600, 8))
    plain, huge = (ss.assess(data.with_target(data.y * unit), folds=2) for unit in (1, 3e9))
    assert huge.result.indices == plain.result.indices
    assert huge.score == pytest.approx(plain.score, abs=1e-3)


def test_under_min_size_0_noise_gives_no_features():
    found = ss.assess(table(lambda _, noise: noise > 0, (80, 20), seed=1), min_size=0)
    assert (found.result.features, found.finding) == ([], "no_better_than_baseline")
    assert found.model.predict_proba(np.zeros((2, 20))) == pytest.approx(
        np.full((2, 2), 0.5), abs=0.1
    )
    assert json.dumps(found.summary(), allow_nan=False)
    assert ss.select(table(linear, (200, 8)), min_size=0).indices[:4] == [0, 1, 2, 3]


def documents(n_rows, n_words):
    """The first sixty words each tell a little of the class."""
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((n_rows, n_words), density=8 / n_words, rng=rng).tolil()
    X[:, :60] = rng.random((n_rows, 60)) < 0.05
    return X.tocsr(), X[:, :60] @ np.resize([2.0, -2], 60) > rng.logistic(size=n_rows)


def test_on_text_it_finds_the_many_words_that_each_matter_a_little():
    X, y = documents(1500, 1200)
    sparse, dense = (ss.select(ss.load(each, target=y)) for each in (X, X.toarray()))
    assert sparse.evaluator.startswith("lasso")
    assert len(set(sparse.indices) & set(range(60))) > 55
    assert sparse.size < 150
    assert (dense.indices, dense.score) == (sparse.indices, pytest.approx(sparse.score))


def test_a_sparse_table_stays_sparse_through_the_assessment_and_the_model(monkeypatch):
    X, y = documents(900, 3000)
    whole = SparseStore.dense.func

    def dense(store):
        assert store.shape[1] < 3000
        return whole(store)

    monkeypatch.setattr(SparseStore, "dense", property(dense))
    found = ss.assess(ss.load(X, target=y), folds=2)
    found.summary()
    assert found.auc > 0.7
    assert (found.model.predict(X) == y).mean() > 0.8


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


def test_the_unit_of_the_weights_does_not_matter():
    weights = np.random.default_rng(1).lognormal(size=150)
    plain, tiny = (ss.select(table(linear, (150, 8), weights=weights * unit)) for unit in (1, 1e-6))
    assert tiny.indices == plain.indices
    assert tiny.score == pytest.approx(plain.score)


def test_a_fold_of_a_vast_table_learns_from_a_sample_and_predicts_every_row(monkeypatch):
    monkeypatch.setattr("statesearch.auto.procedure.MOST_ROWS", 100)
    found = ss.assess("diabetes", folds=2)
    assert any("each fold learns from a sample of 100 rows" in str(it) for it in found.notices)
    assert [len(test) for _, test in found._board.held_out.outer.splits] == [221, 221]


def test_a_tall_table_gets_no_other_sizes_of_a_blend(monkeypatch):
    monkeypatch.setattr("statesearch.analysis.assess.sizes._MOST_ROWS_OF_A_BLEND", 100)
    found = ss.assess("diabetes", folds=2)
    assert [it.size for it in found.by_size] == [found.result.size]
    assert found.recommended_size is None
    assert "Held-out" in str(found)
