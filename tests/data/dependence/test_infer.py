import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import statesearch as ss
from statesearch.data.dependence.infer import CLEAR_DRIFT, drift


def kinds(data):
    return [notice.kind for notice in data.notices]


def frame(X, y, **columns):
    return pd.DataFrame(X).add_prefix("f").assign(**columns, target=y)


def visits(noise, n_people=60, n_visits=5):
    """Each person has a place and a class, which have nothing to do with each other."""
    rng, person = np.random.default_rng(0), np.repeat(np.arange(n_people), n_visits)
    X = rng.normal(size=(n_people, 6))[person] + noise * rng.normal(size=(len(person), 6))
    return X, rng.permutation(n_people)[person] % 2, person


def days(offsets):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(offsets, "D")


@pytest.mark.parametrize("spell", [lambda at: at + 100, lambda at: [f"P-{each}" for each in at]])
def test_an_identifier_that_repeats_groups_the_rows(spell):
    X, y, person = visits(noise=0.5)
    table = frame(X, y, patient_id=spell(person))
    found = ss.assess(table, "sfs")
    assert all(set(person[fold.train]).isdisjoint(person[fold.test]) for fold in found.folds)
    assert found.finding == "no_better_than_baseline"
    assert '"patient_id" repeat' in repr(found)
    for source in (table, ss.load(table)):
        unaware = ss.load(source, independent=True)
        assert (unaware.outer_groups, kinds(unaware)) == (None, [])


def test_of_nested_identifiers_the_one_that_carries_the_target_groups_the_rows():
    X, y, person = visits(noise=1, n_people=120, n_visits=4)
    ids = {"session_id": np.arange(480) // 2, "patient_id": person, "site_id": person % 12}
    assert ss.load(frame(X, y, **ids)).row_groups.max() + 1 == 120


def test_an_identifier_of_the_classes_groups_nothing():
    rng, y = np.random.default_rng(0), np.repeat(np.arange(15), 10)
    labels = [f"kind {each}" for each in y]
    assert ss.load(frame(rng.normal(size=(150, 4)), labels, species_id=y + 7)).row_groups is None


def test_a_date_orders_the_rows_only_if_the_target_drifts_with_it():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(400, 6)).cumsum(axis=0)
    drifting = frame(walks[:, 1:], walks[:, 0], date=days(range(400))).sample(
        frac=1, random_state=0
    )
    assert kinds(ss.load(drifting)) == ["time"]
    assert ss.assess(drifting, "sfs").finding == "no_better_than_baseline"
    assert ss.load(drifting, independent=True).time is None
    steady = drifting.assign(target=rng.normal(size=400))
    assert ss.load(steady).fingerprint == ss.load(steady.drop(columns="date")).fingerprint


@pytest.mark.parametrize("n_rows", [40, 300, 3000])
def test_drift_is_seldom_seen_in_noise_and_seldom_missed_in_a_walk(n_rows):
    rng, n_false, n_missed = np.random.default_rng(0), 0, 0
    for _ in range(20):
        time, group = rng.integers(n_rows, size=n_rows) * 1.0, np.arange(n_rows) // 2
        rare = np.sort(rng.random(n_rows) < 0.05).astype(np.intp)
        n_false += drift(time, rng.normal(size=n_rows), None) > CLEAR_DRIFT
        n_false += drift(time, rare, None) > CLEAR_DRIFT
        n_false += drift(time[group], rng.normal(size=n_rows)[group], group) > CLEAR_DRIFT
        walk = rng.normal(size=n_rows).cumsum()
        n_missed += drift(np.arange(n_rows) * 1.0, walk, None) < CLEAR_DRIFT
    assert n_false <= 1
    assert n_missed <= (4 if n_rows < 50 else 0)


def test_with_both_no_held_out_row_shares_a_group_with_or_precedes_its_training_rows():
    rng, store, day = np.random.default_rng(0), *np.divmod(np.arange(600), 30)
    walks = rng.normal(size=(20, 30, 5)).cumsum(axis=1).reshape(600, 5)
    found = ss.assess(frame(walks[:, 1:], walks[:, 0], store_id=store, date=days(day)), "sfs")
    for fold in found.folds:
        assert set(store[fold.train]).isdisjoint(store[fold.test])
        assert day[fold.train].max() < day[fold.test].min()


@pytest.mark.parametrize("noise", [0, 0.05])
def test_copies_do_not_inflate_the_searchs_own_score(noise):
    X, y, _ = visits(noise)
    assert kinds(ss.load(X, y)) == ["copies"]
    assert ss.scorer((X, y))(range(6)) < 0.7
    assert ss.scorer(ss.load(X, y, independent=True))(range(6)) > 0.99


def test_rows_that_differ_only_in_excluded_features_are_copies_inside_the_search_too():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(80), 3)
    X = np.hstack([rng.integers(5, size=(80, 8))[person], rng.normal(size=(240, 12))])
    y, settings = rng.integers(2, size=80)[person], {"excluded": range(8, 20), "size": 8}
    result = ss.select((X, y), "sfs", **settings)
    assert result.score < 0.7
    assert "excluded features" in repr(result)
    assert ss.select(ss.load(X, y, independent=True), "sfs", **settings).score == 1


def test_rows_that_are_equal_by_chance_are_tested():
    def hours(seed):
        rng = np.random.default_rng(seed)
        hour, workday = rng.integers(24, size=1000), rng.integers(2, size=1000)
        y = 200 * np.sin(hour * 2.0) + 100 * workday + 15 * rng.normal(size=1000)
        return np.column_stack([hour, workday]), y

    assert ss.assess(hours(0), "sfs", "knn").score > 0.95
    assert ss.assess(hours(0), "sfs", test=hours(1), folds=0).tested_on.startswith("1,000 rows")


def test_a_test_tables_near_copies_of_training_rows_are_not_tested():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1060, 8)), rng.integers(2, size=1060)
    X[1000:1030], y[1000:1030] = X[:30] + 0.02 * rng.normal(size=(30, 8)), y[:30]
    found = ss.assess((X[:1000], y[:1000]), "sfs", test=(X[1000:], y[1000:]), folds=0, max_size=2)
    assert 28 <= int(found.tested_on.split()[0]) <= 30


def test_independent_test_rows_that_differ_in_one_column_are_all_scored():
    rng = np.random.default_rng(450)

    def people(n):
        age = np.clip(rng.gamma(2.5, 9, n) + 17, 17, 90).astype(int)
        hours = np.where(rng.random(n) < 0.5, 40, rng.integers(10, 70, n))
        odds = np.where(age < 28, -4, -0.8) + 0.04 * (hours - 40) + rng.logistic(size=n)
        return {"age": age, "hours": hours, "w": rng.gamma(3, 6e4, n).round(), "y": odds > 0}

    found = ss.assess(people(2000), "sfs", "lda", test=people(1000), folds=0)
    assert found.tested_on.startswith("1,000 rows")


def test_the_inference_loads_nothing_heavy():
    code = (
        "import sys, numpy, statesearch; X = numpy.random.default_rng(0).normal(size=(50, 6));"
        "assert statesearch.load(X.repeat(3, 0), [0, 0, 0, 1, 1, 1] * 25).inner_groups.any();"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "numba"} & set(loaded)


def test_an_ignored_identifier_or_date_still_shows_how_the_rows_depend():
    X, y, person = visits(noise=0.5)
    table = frame(X, y, patient_id=person, remark=["1,5", "2.5", "1,000.5"] * 100)
    assert ss.load(table, ignore=["patient_id", "remark"]).row_groups.max() + 1 == 60
    assert ss.load(table, ignore=["patient_id", "remark"], independent=True).row_groups is None
    walks = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0)
    drifting = frame(walks[:, 1:], walks[:, 0], date=days(range(300)))
    assert kinds(ss.load(drifting, ignore="date")) == ["time"]


def test_a_timestamp_may_have_fractions_of_a_second():
    walks = np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0)
    data = ss.load(frame(walks[:, 1:], walks[:, 0], timestamp=1.6e9 + np.arange(300) * 0.25))
    assert (data.feature_names, kinds(data)) == (("f0", "f1"), ["time"])


@pytest.mark.parametrize("spell", [lambda at: at + 1, lambda at: [f"P{each}" for each in at]])
def test_a_few_subjects_group_the_rows_if_each_has_its_own_target(spell):
    X, y, person = visits(noise=0.5, n_people=8, n_visits=30)
    scatter = np.random.default_rng(1).normal(size=len(y))
    for target in (y, person + scatter / 10):
        assert ss.load(frame(X, target, patient_id=spell(person))).row_groups.max() + 1 == 8
    assert "store_id" in ss.load(frame(X, y + scatter, store_id=spell(person))).feature_names


def test_every_fold_of_a_short_panel_can_be_searched():
    rng, rows = np.random.default_rng(0), np.arange(120)
    X = rng.normal(size=(120, 5))
    y = X[:, 0] + X[:, 1] + rng.normal(size=120) / 2
    found = ss.assess(ss.load(X, target=y, row_groups=rows % 20, time=rows // 20))
    assert not any(fold.failure for fold in found.folds)
    assert found.score > 0.6
