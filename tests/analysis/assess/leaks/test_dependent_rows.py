"""What `assess` says of rows that depend on each other, and of rows that only seem to."""

import numpy as np
import pytest
from sklearn.model_selection import KFold

import statesearch as ss
from tests.data.dependence.tables import DEPENDENT, HARD


def drawn(name):
    return (DEPENDENT | HARD)[name](np.random.default_rng(0))


def test_random_walks_without_a_date_are_scored_on_later_rows():
    found = ss.assess(drawn("random walks"))
    assert found.score < 0.5
    assert all(fold.train.max() < fold.test.min() for fold in found.folds)
    assert "as in a series" in repr(found)
    assert ss.assess(ss.load(*drawn("random walks"), independent=True)).score > 0.8


def test_visits_that_differ_in_three_columns_are_held_out_together():
    found = ss.assess(drawn("visits that differ in three columns"))
    assert found.score < 0.65
    assert "300 of 400 rows repeat" in repr(found)


def test_subjects_under_any_name_are_doubtful_until_a_keyword_settles_it():
    X, y = drawn("subjects in a column")
    table = dict(zip([*"abcdef", "mouse"], X.T, strict=True)) | {"y": y}
    found = ss.assess(table, "sfs")
    assert found.finding == "doubtful"
    assert 'row_groups="mouse"' in found.verdict
    assert ss.assess(ss.load(table, row_groups="mouse"), "sfs").score < 0.7
    declared = ss.assess(ss.load(table, independent=True), "sfs")
    assert (declared.score, declared.finding != "doubtful") == (found.score, True)


def test_given_folds_keep_their_score_but_draw_the_doubt():
    folds = KFold(3, shuffle=True, random_state=0)
    found = ss.assess(drawn("random walks"), "sfs", "knn", folds=folds)
    assert (found.finding, found.score > 0.8) == ("doubtful", True)


def test_an_assessment_under_stricter_folds_resumes(tmp_path):
    first, again = (
        ss.assess(drawn("random walks"), "sfs", "knn", journal=tmp_path / "run") for _ in range(2)
    )
    assert again.score == first.score < 0.5


def test_copies_in_a_single_column_are_held_out_together():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1)).repeat(3, axis=0), rng.integers(2, size=100).repeat(3)
    assert ss.assess((X, y), "sfs", "tree").score < 0.65


def test_a_bootstrap_sample_is_not_scored_on_its_own_rows():
    rng = np.random.default_rng(0)
    data = ss.load(rng.normal(size=(200, 4)), target=rng.integers(2, size=200))
    assert ss.assess(data.take_rows(rng.integers(200, size=200)), "sfs", "knn").score < 0.65


@pytest.mark.parametrize("name", ["a curve, sorted", "many classes, sorted", "a full grid"])
def test_a_sorted_honest_table_keeps_its_score(name):
    found = ss.assess(drawn(name), "sfs", "knn")
    assert found.finding != "doubtful"
    assert found.score == ss.assess(ss.load(*drawn(name), independent=True), "sfs", "knn").score
