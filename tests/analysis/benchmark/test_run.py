import contextlib
import json
import re

import attrs
import joblib
import numpy as np
import pytest
from sklearn.feature_selection import RFECV, SelectKBest
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statesearch as ss

RUNS = []
SFS = {"strategy": "sfs", "evaluator": "knn", "max_size": 2}


@attrs.frozen
class Pick:
    position: int = 0
    stop_after: int | None = None

    def run(self, search):
        RUNS.append(self.position)
        if len(RUNS) == self.stop_after:
            raise KeyboardInterrupt
        search.evaluate([self.position])


def figures(found):
    return found.to_frame().drop(columns="seconds")


def test_the_scores_are_those_of_assess_and_a_seed_changes_only_the_method():
    chance = {"strategy": "random", "evaluator": "knn", "max_evaluations": 3}
    frame = ss.benchmark({"w": "wine"}, {"sfs": SFS, "random": chance}, folds=3, seeds=2).to_frame()
    assessed = ss.assess("wine", folds=3, **SFS)
    by_seed = [rows for _, rows in frame.groupby(["method", "seed"])]
    assert by_seed[0].features.tolist() != by_seed[1].features.tolist()
    for rows in by_seed[2:]:
        assert rows.score.tolist() == assessed.fold_scores
        assert rows.own_score.tolist() == [fold.result.score for fold in assessed.folds]
        assert rows.n_evaluations.tolist() == [fold.result.n_evaluations for fold in assessed.folds]


def test_selectors_are_fitted_on_the_training_rows_and_one_judge_scores_all():
    wine, rfecv = ss.load("wine"), make_pipeline(StandardScaler(), RFECV(RidgeClassifier(), step=4))
    methods = {"k": SelectKBest(k=3), "rfecv": rfecv, "sfs": SFS}
    found = ss.benchmark({"w": wine}, methods, folds=2, judge=RidgeClassifier())
    for fold, rows in enumerate(ss.assess(wine, folds=2, **SFS).folds):
        X, y = wine.X[rows.train], wine.y[rows.train]
        masks = {
            "k": SelectKBest(k=3).fit(X, y).get_support(),
            "rfecv": rfecv.fit(X, y)[-1].support_,
        }
        masks["sfs"] = np.isin(range(13), rows.result.indices)
        for name, mask in masks.items():
            model, run = RidgeClassifier().fit(X[:, mask], y), found.runs["w", name, 0, fold]
            assert run.size == mask.sum()
            assert run.score == pytest.approx(
                model.score(wine.X[rows.test][:, mask], wine.y[rows.test])
            )


def test_a_selector_gets_numbers_for_categories_and_gaps():
    rng = np.random.default_rng(0)
    y, gappy = rng.integers(3, size=90), np.where(rng.random(90) < 0.2, np.nan, rng.normal(size=90))
    data = ss.load({"gappy": gappy, "colour": np.array(["r", "g", "b"])[y], "class": y})
    found = ss.benchmark({"t": data}, {"k": make_pipeline(SelectKBest(k=2))}, folds=2)
    assert {run.features for run in found.runs.values()} == {("colour",)}


def test_it_resumes_and_a_new_method_runs_alone(tmp_path):
    def run(**methods):
        RUNS.clear()
        return ss.benchmark(["iris", "wine"], methods, folds=2, folder=tmp_path)

    with pytest.raises(ss.BenchmarkInterrupted) as interrupt:
        run(a=Pick(0), b=Pick(1, stop_after=7))
    assert interrupt.value.benchmark.tables == ["iris"]
    first = run(a=Pick(0), b=Pick(1, stop_after=7))
    assert RUNS == [1, 1]
    second = run(renamed=Pick(0), b=Pick(1, stop_after=7), c=Pick(2))
    assert RUNS == [2] * 4
    assert second.runs["wine", "renamed", 0, 1] == first.runs["wine", "a", 0, 1]
    for path in tmp_path.iterdir():
        if json.loads(path.read_text())["method"] == "c":
            path.write_text(path.read_text()[:40])
    run(b=Pick(3), c=Pick(2))
    assert sorted(RUNS) == [2] * 4 + [3] * 4


def test_an_edited_plugin_runs_again(tmp_path):
    for position in (0, 2):
        plugin = tmp_path / "mine.py"
        plugin.write_text(f"class S:\n  def run(self, search): search.evaluate([{position}])")
        found = ss.benchmark("iris", {"s": f"{plugin}:S"}, folds=2, folder=tmp_path / "runs")
        assert found.runs["iris", "s", 0, 0].features == (ss.load("iris").feature_names[position],)


def test_methods_that_differ_only_in_a_captured_value_are_kept_apart(tmp_path):
    methods = {at: SFS | {"accept": lambda subset, at=at: at in subset} for at in (2, 3)}
    first, second = (ss.benchmark("iris", methods, folds=2, folder=tmp_path) for _ in range(2))
    assert first.runs == second.runs
    assert len(list(tmp_path.iterdir())) == 4


@attrs.frozen
class Fixed:
    positions: tuple

    def run(self, search):
        return search.evaluate(self.positions)


class ByAHelper:
    def run(self, search):
        return search.evaluate([np.argmax(search.helper("cfs").many([i] for i in search.full))])


def test_truth_adds_precision_and_recall_also_to_stored_runs(tmp_path):
    arguments = ["wine", "iris"], {"m": Fixed((0, 1, 2))}
    assert "recall" not in ss.benchmark(*arguments, folds=2, folder=tmp_path).to_frame()
    truth = {"wine": ["alcohol", "ash", "hue", 12]}
    found = ss.benchmark(*arguments, folds=2, folder=tmp_path, truth=truth)
    frame = found.to_frame().set_index("table")
    assert frame.loc["wine", ["precision", "recall"]].to_numpy().tolist() == [[2 / 3, 0.5]] * 2
    assert frame.loc["iris"].precision.isna().all()
    assert re.search(r"precision +recall.*\n.* 0\.67 +0\.50", repr(found))


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"wina": []}, 'did you mean "wine"'),
        ({"wine": ["hew"]}, 'the table "wine".*"hew"'),
        (["hue"], "maps a table"),
    ],
)
def test_a_wrong_truth_is_refused(truth, message):
    with pytest.raises(ss.OptionError, match=message):
        ss.benchmark("wine", {"m": Pick()}, truth=truth)


def test_stability_is_that_of_assess_and_seeds_do_not_inflate_it():
    found = ss.benchmark("wine", {"sfs": SFS, "fixed": Pick()}, folds=4, seeds=2)
    expected = ss.assess("wine", folds=4, **SFS).stability
    assert expected < 1
    assert found.means("stability")[0] == pytest.approx([expected, 1])


def test_it_shows_the_work_of_helpers_and_why_each_run_stopped():
    methods = {"helped": ByAHelper(), "cut": SFS | {"max_evaluations": 5}}
    found = ss.benchmark("wine", methods, folds=2)
    rows = found.to_frame()[["n_evaluations", "n_helper_evaluations", "stopped"]]
    assert rows.to_numpy().tolist()[::2] == [[1, 13, "finished"], [5, 0, "max_evaluations"]]
    assert re.search(r"helped .* 1 +13 .* finished", repr(found))


def test_no_mean_mixes_metrics_and_a_table_gives_errors():
    found = ss.benchmark(["wine", "diabetes"], {"sfs": SFS}, folds=3)
    wine, diabetes = found.to_frame().score.to_numpy().reshape(2, 3)
    assert re.search(
        rf"held-out accuracy +held-out R².*\n.*{wine.mean():.3f} +{diabetes.mean():.3f}",
        repr(found),
    )
    cell = rf"\textbf{{{wine.mean():.3f}}} $\pm$ {wine.std(ddof=1) / 3**0.5:.3f} (2.0)"
    assert f"wine (accuracy) & {cell}" in found.table("latex")
    assert "standard error over the folds" in found.table("latex")


def cost(estimator, X, y):
    return -np.mean(np.where(y == np.unique(y)[0], 5, 1) * (estimator.predict(X) != y))


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", cost])
def test_a_scoring_is_the_held_out_metric_of_every_method(scoring, tmp_path):
    data = ss.load("breast-cancer").take_rows(np.arange(0, 569, 4)).take_features(range(5))
    search = {"strategy": "sfs", "evaluator": LogisticRegression(), "max_size": 1}
    methods = {"search": search, "filter": {"evaluator": "cfs"}, "k": SelectKBest(k=2)}
    plain = ss.benchmark(data, methods, folds=2, folder=tmp_path)
    found = ss.benchmark(data, methods, folds=2, folder=tmp_path, scoring=scoring)
    assert [run.error for run in found.runs.values()] == [None] * 6
    assert len({run.metric for run in found.runs.values()} - {"accuracy"}) == 1
    assert (found.means() != plain.means()).all()
    assessed = ss.assess(data, folds=2, scoring=scoring, **search)
    assert found.to_frame().score[:2].tolist() == pytest.approx(assessed.fold_scores)


def test_a_failed_run_is_a_row_with_its_reason():
    methods = {"five": SFS | {"size": 5, "max_size": None}, "one": Pick(), "bad": SelectKBest(len)}
    found = ss.benchmark(["iris", "wine"], methods, folds=2)
    failed = found.to_frame().dropna(subset="error")
    assert failed.score.isna().all()
    assert set(failed.table + " " + failed.method) == {"iris five", "iris bad", "wine bad"}
    assert "bad ranks last on iris, wine, where it failed: TypeError" in repr(found)
    assert "| iris | failed |" in found.table()
    json.dumps(found.summary(), allow_nan=False)


@pytest.mark.parametrize("backend", ["loky", "dask"])
@pytest.mark.usefixtures("threads_on_any_table")
def test_threads_and_workers_give_the_result_of_one_core(backend):
    methods = {"sfs": SFS, "ga": SFS | {"strategy": "genetic"}, "k": SelectKBest(k=2)}
    keywords = {"folds": 2, "seeds": 2, "max_evaluations": 40}
    with contextlib.ExitStack() as stack:
        if backend == "dask":
            client = pytest.importorskip("distributed").Client
            stack.enter_context(
                client(processes=False, threads_per_worker=2, dashboard_address=None)
            )
        stack.enter_context(joblib.parallel_config(backend=backend))
        spread = ss.benchmark(["iris", "wine"], methods, n_jobs=2, **keywords)
    alone = ss.benchmark(["iris", "wine"], methods, n_jobs=1, **keywords)
    assert figures(spread).equals(figures(alone))
    assert not any(run.error for run in alone.runs.values())


@pytest.mark.parametrize(
    ("tables", "methods", "message"),
    [
        (["iris"], {"m": RidgeClassifier()}, "selects no features"),
        (["iris"], {"m": {"strategi": "sfs"}}, 'no keyword "strategi"'),
        (["iris"], {"m": {"journal": "j"}}, "give folder"),
        (["iris"], [SFS], "give the methods names"),
        (["iris"], {}, "no methods"),
        ({"a": "iris", "b": "nowhere.csv"}, {"m": Pick()}, 'the table "b"'),
    ],
)
def test_bad_arguments_are_refused_before_any_run(tables, methods, message):
    RUNS.clear()
    with pytest.raises(ss.StateSearchError, match=message):
        ss.benchmark(tables, methods)
    assert not RUNS
