import json
import math

import attrs
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import (
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    StratifiedKFold,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import statesearch as ss
from statesearch.analysis.assess.stability import stability_index
from statesearch.evaluators.wrappers import Wrapper
from tests.analysis.tables import noise, signal, table


def predicted(data, folds, subsets, k=1):
    """Each row's prediction by scikit-learn, from its fold's training rows and subset."""
    said = np.zeros_like(data.y)
    learner = KNeighborsClassifier(k) if data.classes else KNeighborsRegressor(k)
    for fold, subset in zip(folds, subsets, strict=True):
        X = data.X[:, list(subset)]
        model = make_pipeline(StandardScaler(), learner).fit(X[fold.train], data.y[fold.train])
        said[fold.test] = model.predict(X[fold.test])
    return said


def answers(found):
    return [fold.result.subset for fold in found.folds]


@attrs.frozen
class Counting:
    """Favours the first two features, and notes how many rows each call was about."""

    calls: list = attrs.field(factory=list, repr=False)
    fails: object = attrs.field(default=None, repr=False)

    def bind(self, data):
        def score(subset):
            if self.fails and (error := self.fails(data, len(self.calls))):
                raise error
            self.calls.append(data.n_rows)
            return len(subset & {0, 1}) - 0.1 * len(subset)

        return score


@pytest.mark.parametrize(("evaluator", "k"), [("knn", 1), ("knn:k=3", 3)])
def test_scores_are_those_of_scikit_learn_on_the_same_folds(evaluator, k):
    data = signal(63)
    found = ss.assess(data, "sfs", evaluator, max_size=3)
    for fold in found.folds:
        alone = ss.select(
            table(data.X[fold.train], data.y[fold.train]), "sfs", evaluator, max_size=3
        )
        assert fold.result.states == alone.states
    said = predicted(data, found.folds, answers(found), k)
    assert found.score == pytest.approx(metrics.accuracy_score(data.y, said))
    recall = metrics.recall_score(data.y, said, average=None)
    assert found.recall == pytest.approx({"0": recall[0], "1": recall[1]})
    everything = predicted(data, found.folds, [range(6)] * 5, k)
    assert found.all_features == pytest.approx(metrics.accuracy_score(data.y, everything))
    assert found.baseline == pytest.approx(np.bincount(data.y).max() / 63)
    assert found.result.states == ss.select(data, "sfs", evaluator, max_size=3).states


def test_the_error_is_the_larger_of_the_folds_and_the_binomial_one():
    larger = set()
    for seed in range(8):
        found = ss.assess(signal(seed=seed), seed=seed)
        of_folds = np.std(found.fold_scores, ddof=1) / math.sqrt(5)
        of_rows = math.sqrt(found.score * (1 - found.score) / 59)
        assert found.error == pytest.approx(max(of_folds, of_rows))
        larger.add(of_folds > of_rows)
    assert larger == {True, False}


def test_r2_is_taken_over_all_rows_so_that_folds_may_be_tiny():
    X = np.random.default_rng(0).normal(size=(25, 3))
    data = table(X, 3 * X[:, 0] + 0.1 * X[:, 1])
    found = ss.assess(data, evaluator="knn", folds=LeaveOneOut())
    said = predicted(data, found.folds, answers(found))
    assert found.score == pytest.approx(metrics.r2_score(data.y, said))
    assert found.baseline == pytest.approx(1 - (25 / 24) ** 2)
    assert (found.metric, found.recall) == ("r2", {})


def test_a_class_rarer_than_the_folds_counts_as_much_as_the_others():
    data = table(noise(60, 4).X, (np.arange(60) < 3).astype(int))
    found = ss.assess(data, evaluator="knn")
    said = predicted(data, found.folds, answers(found))
    assert found.metric == "balanced_accuracy"
    assert found.score == pytest.approx(metrics.balanced_accuracy_score(data.y, said))
    assert found.baseline == 0.5


def test_a_class_of_one_row_is_counted_as_missed():
    found = ss.assess(table(np.arange(30)[:, None] ** 2, (np.arange(30) == 29).astype(int)))
    assert (found.score, found.recall) == (0.5, {"0": 1.0, "1": 0.0})
    assert [fold.result is None for fold in found.folds].count(True) == 1
    assert 'no training row has the class "1"' in found.notices[0]
    assert "1 of 5 folds failed, and is scored as the baseline" in found.notices[1]


def test_a_small_table_gets_fewer_folds():
    found = ss.assess(table([[0], [1], [10], [11]], [0, 0, 1, 1]), evaluator="distance")
    assert (len(found.folds), found.learner) == (4, "blend")
    assert "too small for 5 folds" in found.notices[0]


def test_another_metric_is_the_mean_over_the_folds():
    data, folds = signal(), StratifiedKFold(3)
    found = ss.assess(data, "sfs", Wrapper(SVC(), scoring="roc_auc"), folds=folds, max_size=1)
    expected = cross_val_score(SVC(), data.X, data.y, cv=folds, scoring="roc_auc").mean()
    assert (found.metric, found.all_features) == ("roc_auc", pytest.approx(expected))


def test_a_learner_that_cannot_take_all_features_still_scores_the_selection():
    class Narrow(KNeighborsClassifier):
        def fit(self, X, y):
            if X.shape[1] > 2:
                raise ValueError("too wide")
            return super().fit(X, y)

    found = ss.assess(signal(n_features=3), "sfs", Narrow(), max_size=2, folds=2)
    assert found.finding == "beats_baseline"
    assert math.isnan(found.all_features)
    assert json.loads(json.dumps(found.summary(), allow_nan=False))["all_features"] is None
    assert "too wide" in found.notices[0]


def test_all_features_leave_out_the_excluded_ones():
    data = signal()
    leaky = table(np.column_stack([data.X, data.y]), data.y)
    assert ss.assess(leaky, excluded=[6]).all_features == ss.assess(data).all_features


def test_a_baseline_that_holding_out_made_worse_is_not_an_easy_win():
    found = ss.assess(noise(30, 3), evaluator="knn", folds=LeaveOneOut())
    assert found.baseline == 0 < found.score
    assert found.finding == "no_better_than_baseline"


@pytest.mark.parametrize(
    ("data", "keywords", "finding"),
    [
        ("wine", {"max_size": 1}, "worse"),
        ("wine", {"max_size": 5}, "slightly_worse"),
        ("iris", {"size": 4}, "as_good"),
        (signal(200, 20), {"evaluator": "knn"}, "better"),
    ],
)
def test_the_finding_compares_with_all_features(data, keywords, finding):
    found = ss.assess(data, **keywords)
    assert found.finding == finding
    assert found.verdict in repr(found)
    assert "optimistic" in repr(found.result)


def test_a_test_table_is_matched_by_name():
    data, test = signal(), signal(40, seed=1)
    frame = pd.DataFrame(test.X, columns=test.feature_names).assign(target=test.y, extra=1)
    found = ss.assess(data, evaluator="knn", test=frame[frame.columns[::-1]])
    chosen = found.result.indices
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(1)).fit(data.X[:, chosen], data.y)
    assert found.score == pytest.approx(model.score(test.X[:, chosen], test.y))
    assert found.error == pytest.approx(math.sqrt(found.score * (1 - found.score) / 39))
    assert found.stability == ss.assess(data, evaluator="knn").stability
    assert ss.assess(data, test=frame, folds=0).stability is None


def test_a_class_that_only_the_test_table_has_is_missed():
    test = signal(40, seed=1)
    test = table(test.X, np.where(np.arange(40) < 5, 2, test.y))
    assert ss.assess(signal(), test=test, folds=0).recall["2"] == 0


def test_a_keyword_of_load_is_sent_there():
    with pytest.raises(ss.OptionError, match="row_groups is a keyword of load"):
        ss.assess(signal(), row_groups=np.arange(60))


def test_budgets_apply_to_each_search():
    evaluator = Counting()
    found = ss.assess(signal(), "sfs", evaluator, max_evaluations=7)
    assert evaluator.calls == [60] * 7 + [48] * 35
    assert {fold.result.stopped for fold in found.folds} == {"max_evaluations"}


@pytest.mark.usefixtures("threads_on_any_table")
def test_workers_change_nothing():
    one, two = (ss.assess("wine", n_jobs=n_jobs).summary() for n_jobs in (1, 2))
    assert one == two


def test_ctrl_c_in_a_fold_keeps_the_search_on_all_rows_and_the_journal_resumes(tmp_path):
    keywords = {"strategy": "sfs", "journal": tmp_path / "scores"}
    interrupting = Counting(fails=lambda _, n_calls: n_calls == 50 and KeyboardInterrupt())
    with pytest.raises(ss.Interrupted) as raised:
        ss.assess(signal(), evaluator=interrupting, **keywords)
    assert (raised.value.result.stopped, raised.value.result.indices) == ("finished", [0, 1])
    assert raised.value.result.data == signal().fingerprint

    resuming = Counting()
    resumed = ss.assess(signal(), evaluator=resuming, **keywords)
    spot_checks = 3 * 2
    assert len(resuming.calls) == 6 * 21 - 50 + spot_checks
    assert resumed.summary() == ss.assess(signal(), "sfs", Counting()).summary()
    assert len(list(tmp_path.iterdir())) == 6


def test_other_folds_get_journals_of_their_own(tmp_path):
    ss.assess(signal(), journal=tmp_path / "scores")
    found = ss.assess(signal(), journal=tmp_path / "scores", seed=1, folds=3)
    assert found.summary() == ss.assess(signal(), seed=1, folds=3).summary()


def test_a_damaged_journal_of_a_fold_is_an_error_and_not_a_failed_fold(tmp_path):
    first = ss.assess(signal(), journal=tmp_path / "scores")
    next(tmp_path.glob("scores.fold-*")).write_text("something else\n")
    with pytest.raises(ss.DataError, match="not a statesearch journal") as raised:
        ss.assess(signal(), journal=tmp_path / "scores")
    assert raised.value.result.states == first.result.states


def test_a_fold_whose_search_fails_counts_as_the_baseline():
    data = signal()
    lacks_first_row = Counting(fails=lambda rows, _: rows.X[0, 0] != data.X[0, 0] and OSError("no"))
    found, sound = (
        ss.assess(data, "sfs", e, folds=KFold(3)) for e in (lacks_first_row, Counting())
    )
    commonest = np.bincount(data.y[20:]).argmax()
    assert found.fold_scores == [np.mean(data.y[:20] == commonest), *sound.fold_scores[1:]]
    assert found.n_searches == 2
    assert "1 of 3 folds failed" in found.notices[0]


def test_if_every_fold_fails_the_error_holds_the_search_on_all_rows():
    with pytest.raises(ss.HeldOutError, match="no fold could be searched") as raised:
        ss.assess(signal(10), evaluator="knn:k=9")
    assert raised.value.result.stopped == "finished"


def test_the_held_out_score_of_a_size_is_that_of_searching_for_that_size():
    found = ss.assess(signal(), "sfs")
    for point in found.by_size:
        is_answer = point.size == found.result.size
        direct = found if is_answer else ss.assess(signal(), "sfs", size=point.size)
        assert (point.score, point.error) == (direct.score, direct.error)
    assert [point.size for point in found.by_size] == [1, 2, 3, 4, 5, 6]


def test_the_sufficient_size_is_judged_by_the_paired_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6))
    found = ss.assess(table(X, X[:, 0] + 0.3 * X[:, 1] + rng.normal(size=400)), "sfs", "linear")
    one, best = found.by_size[0], max(found.by_size, key=lambda point: point.score)
    assert one.shortfall == pytest.approx(best.score - one.score)
    assert one.shortfall_error < one.shortfall < best.error
    assert found.sufficient_size == 2


def test_another_size_is_recommended_only_if_its_own_figures_support_it():
    X = np.random.default_rng(0).normal(size=(200, 8))
    data = table(X, X[:, 0] + X[:, 1] + 0.3 * X[:, 7])
    assert ss.assess(data, "sfs", "linear", size=3).recommended_size is None
    assert ss.assess(data, "rfe:answer=6", "linear", excluded=[7]).recommended_size in (2, 3)
    assert ss.assess(noise(60, 8), "rfe:answer=6", "linear").recommended_size is None


def test_of_many_sizes_some_are_tried_and_the_sufficient_one_is_found():
    X = np.random.default_rng(0).normal(size=(300, 80))
    found = ss.assess(table(X, X[:, :22].sum(axis=1)), "rfe:answer=40", "linear", folds=2)
    assert len(found.by_size) <= 65
    assert found.sufficient_size == 22


def test_stability_is_nogueiras_formula_on_the_folds_choices():
    found = ss.assess("wine")
    Z = np.array([[at in subset for at in range(13)] for subset in answers(found)], dtype=float)
    share = Z.sum(axis=1).mean() / 13
    assert found.stability == pytest.approx(
        1 - Z.var(axis=0, ddof=1).mean() / (share * (1 - share))
    )
    counts = dict(zip(found.data.feature_names, Z.sum(axis=0), strict=True))
    assert found.frequencies == {name: count for name, count in counts.items() if count}


def test_random_choices_have_a_stability_near_zero():
    rng = np.random.default_rng(0)
    choices = [set(rng.permutation(30)[: rng.integers(3, 12)]) for _ in range(300)]
    assert stability_index(choices, 30) == pytest.approx(0, abs=0.01)
    assert stability_index([{0, 1}, {0, 1}], 2) is None


def test_required_features_do_not_inflate_the_stability_and_a_group_counts_once():
    groups = {"pair": [2, 3]}
    found = ss.assess(noise(40, 8), "sfs", required=[0, 1], feature_groups=groups, size=4)
    assert sum(found.frequencies.values()) == 2 * 5
    assert not {"x0", "x1", "x2", "x3"} & found.frequencies.keys()
    assert found.stability == stability_index([s - {0, 1, 3} for s in answers(found)], 5)


def test_a_notebook_shows_names_as_text():
    data = signal(n_features=2)
    data = attrs.evolve(data, features=(ss.Feature("<b>a"), ss.Feature("b")))
    shown = ss.assess(data)._repr_html_()
    assert "Held-out accuracy" in shown
    assert "&lt;b&gt;a" in shown
    assert "<b>a" not in shown


def test_beating_the_training_rows_baseline_is_not_enough():
    wine = ss.load("wine")
    train, test = wine.take_rows(np.arange(0, 178, 2)), wine.take_rows(np.arange(131, 178, 2))
    found = ss.assess(train, "sfs", max_size=4, test=test, folds=0)
    assert found.baseline == 0 < found.score
    assert found.finding == "no_better_than_baseline"  # The test rows are all of one class.


def test_a_splitter_for_another_table_is_refused_and_the_search_is_kept():
    evaluator = ss.Wrapper(GaussianNB(), cv=PredefinedSplit(np.arange(150) % 3))
    with pytest.raises(ss.HeldOutError, match="cv names row 149") as caught:
        ss.assess("iris", "sfs", evaluator, max_size=1)
    assert len(caught.value.result.features) == 1
    with pytest.raises(ss.OptionError, match="splitter"):
        ss.Wrapper(GaussianNB(), cv=PredefinedSplit)


def test_sizes_far_above_the_answer_are_left_untried():
    X = np.random.default_rng(0).normal(size=(60, 800))
    found = ss.assess(table(X, X[:, 0]), "rfe:step=0.5,answer=4", "ridge:cv=loo", folds=2)
    assert [point.size for point in found.by_size] == [1, 2, 4, 7, 13, 25, 50, 100, 200]
