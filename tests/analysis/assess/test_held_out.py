"""Nothing that is held out may reach the search."""

import attrs
import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import statesearch as ss
from statesearch.engine.dispatch.cache import ScoreCache
from tests.analysis.tables import noise, signal, table


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"evaluator": "knn"},
        {"evaluator": "cfs"},
        {"evaluator": "distance"},
        {"preselect": "distance", "keep": 10},
    ],
)
def test_on_noise_the_held_out_score_is_near_chance(keywords):
    found = [ss.assess(noise(80, 400, seed), **keywords) for seed in range(3)]
    assert np.mean([each.score for each in found]) == pytest.approx(0.5, abs=0.08)
    assert {each.finding for each in found} == {"no_better_than_baseline"}
    if keywords == {"evaluator": "knn"}:
        assert min(each.result.score for each in found) > 0.75


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"evaluator": "knn:scale=range,k=3", "preselect": "distance", "keep": 4},
        {"evaluator": "entropy"},
        {"evaluator": "naive-bayes", "max_size": 2},
    ],
)
def test_no_test_row_can_change_its_folds_search(keywords):
    data, rng = signal(), np.random.default_rng(1)
    splits = list(KFold(3).split(data.X))
    before = ss.assess(data, "sfs", folds=splits, **keywords)
    for index, (_, test) in enumerate(splits):
        X, y = data.X.copy(), data.y.copy()
        X[test], y[test] = 50 * rng.normal(size=X[test].shape), 1 - y[test]
        after = ss.assess(table(X, y), "sfs", folds=splits, **keywords)
        pairs = zip(before.folds, after.folds, strict=True)
        unchanged = [a.result.states == b.result.states for a, b in pairs]
        assert unchanged == [fold == index for fold in range(3)]


def test_a_shared_cache_of_all_rows_never_reaches_a_fold():
    data = noise(40, 10)
    cached, plain = ss.assess(data, journal=ScoreCache()), ss.assess(data)
    assert [f.result.states for f in cached.folds] == [f.result.states for f in plain.folds]


def grouped(seed=0):
    """Each group has a place and a class of its own, which have nothing to do with each other."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(60), 4)
    X = rng.normal(size=(60, 6))[groups] + 0.01 * rng.normal(size=(240, 6))
    return table(X, (rng.permutation(60) % 2)[groups], row_groups=groups)


def drifting(seed=0):
    """Random walks, and a class that changes now and then."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 6)).cumsum(axis=0)
    return table(X, np.repeat(rng.permutation(30) % 2, 20), time=np.arange(600.0))


def test_row_groups_are_never_split():
    data = grouped()
    assert (
        ss.assess(attrs.evolve(data, row_groups=None, copies=None, independent=True)).score > 0.95
    )
    found = ss.assess(data)
    assert found.score < 0.65
    assert found.result.score < 0.8
    for fold in found.folds:
        assert not set(data.row_groups[fold.train]) & set(data.row_groups[fold.test])


def test_with_time_the_past_predicts_what_follows():
    data = drifting().take_rows(np.random.default_rng(0).permutation(600))
    assert ss.assess(attrs.evolve(data, time=None)).score > 0.9
    found = ss.assess(data)
    assert found.score < 0.65
    assert found.finding == "no_better_than_baseline"
    assert len(found.folds) == 5
    for fold in found.folds:
        assert data.time[fold.train].max() < data.time[fold.test].min()


@pytest.mark.parametrize("folds", [5, KFold(5, shuffle=True, random_state=0)])
def test_copies_are_never_on_both_sides(folds):
    single = noise(100, 6)
    data = table(np.tile(single.X, (2, 1)), np.tile(single.y, 2))
    assert ss.assess(attrs.evolve(data, copies=None, independent=True), folds=folds).score > 0.85
    found = ss.assess(data, folds=folds)
    assert found.score < 0.65
    for fold in found.folds:
        assert not set(fold.train % 100) & set(fold.test % 100)
    assert any("copies" in notice for notice in found.notices) == (folds != 5)


def test_a_later_copy_of_an_earlier_row_is_not_predicted_from_it():
    single = noise(100, 6)
    data = table(np.tile(single.X, (2, 1)), np.tile(single.y, 2), time=np.arange(200.0))
    assert ss.assess(data).score < 0.65


def test_a_splitter_that_splits_groups_is_refused_before_any_search():
    seen = []
    with pytest.raises(ss.OptionError, match=r"split a row group.*GroupKFold"):
        ss.assess(grouped(), folds=KFold(5, shuffle=True, random_state=0), callback=seen.append)
    assert not seen
    assert ss.assess(grouped(), folds=GroupKFold(4)).score < 0.65


def test_a_splitter_that_trains_on_the_future_is_refused():
    with pytest.raises(ss.OptionError, match="later rows"):
        ss.assess(drifting(), folds=KFold(5))


def test_a_time_series_splitter_follows_time_and_splits_no_moment():
    data = signal(70, time=np.random.default_rng(0).permutation(70) // 4 * 1.0)
    found = ss.assess(data, folds=TimeSeriesSplit(3))
    assert len(found.folds) == 3
    for fold in found.folds:
        assert data.time[fold.train].max() < data.time[fold.test].min()


def test_folds_that_test_on_training_rows_are_refused():
    with pytest.raises(ss.OptionError, match="rows that they train on"):
        ss.assess(signal(), folds=[(range(40), range(30, 60))])


def test_a_test_tables_copies_of_training_rows_are_not_tested():
    data, other = noise(60, 4), noise(40, 4, seed=1)
    mixed = table(np.vstack([data.X, other.X]), np.concatenate([data.y, other.y]))
    found = ss.assess(data, test=mixed, folds=0)
    assert found.score == ss.assess(data, test=other, folds=0).score
    assert "60 rows" in found.notices[0]
    with pytest.raises(ss.OptionError, match="every row"):
        ss.assess(data, test=data)


def test_musk_falls_once_its_molecules_stay_whole(shared):
    path = shared("musk-clean1.data")
    apart = ss.assess(ss.load(path, independent=True), "sfs", max_size=10)
    whole = ss.assess(ss.load(path, row_groups=0), "sfs", max_size=10)
    assert whole.score < apart.score - 0.08
    assert ss.assess(ss.load(path), "sfs", max_size=10).score == pytest.approx(
        whole.score, abs=0.03
    )


def test_madelon_needs_its_selection(shared):
    found = ss.assess(shared("madelon.csv.gz"), "sfs", max_size=20)
    assert found.score == pytest.approx(0.89, abs=0.02)
    assert found.all_features == pytest.approx(0.52, abs=0.03)
    assert found.finding == "better"


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("role", ["row_groups", "time"])
def test_a_test_table_is_not_scored_on_the_training_rows_groups_or_times(tmp_path, role, as_file):
    rng = np.random.default_rng(0)

    def written(name, visits):
        rows = [f"{visit},{rng.normal()},{'ab'[row % 2]}" for row, visit in enumerate(visits)]
        (tmp_path / name).write_text("\n".join(["visit,x,class", *rows]))
        return tmp_path / name if as_file else ss.load(tmp_path / name, **{role: "visit"})

    written("train.csv", np.repeat(range(10, 20), 4))
    train = ss.load(tmp_path / "train.csv", **{role: "visit"})
    found = ss.assess(train, test=written("test.csv", np.repeat(range(17, 25), 2)), folds=0)
    assert found.tested_on == "10 rows of test.csv"
    assert any(notice.endswith("6 rows of test.csv") for notice in found.notices)
    with pytest.raises(ss.OptionError, match="every row of old"):
        ss.assess(train, test=written("old.csv", [11, 11, 12, 19]), folds=0)


def test_an_excluded_column_does_not_hide_copies():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    X = np.column_stack([rng.normal(size=(60, 6))[person], rng.normal(size=240)])
    y = rng.integers(2, size=60)[person]
    found = ss.assess((X, y), "sfs", excluded=[6])
    assert all(set(person[fold.train]).isdisjoint(person[fold.test]) for fold in found.folds)
    assert found.finding == "no_better_than_baseline"
    with pytest.raises(ss.OptionError, match="every row of the test table is also in data"):
        ss.assess((X[::2], y[::2]), "sfs", excluded=[6], test=(X[1::2], y[1::2]))
