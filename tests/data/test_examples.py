import subprocess
import sys

import numpy as np
import pytest
import sklearn
from sklearn import datasets

from statesearch import load


@pytest.mark.parametrize("name", ["iris", "wine", "breast-cancer", "digits", "diabetes"])
def test_the_bundled_sets_equal_scikit_learns(name):
    ours, theirs = load(name), getattr(datasets, "load_" + name.replace("-", "_"))()
    np.testing.assert_array_equal(ours.X, theirs.data)
    np.testing.assert_array_equal(ours.y, theirs.target)
    assert list(ours.feature_names) == list(theirs.feature_names)
    assert list(ours.classes) == list(map(str, theirs.get("target_names", [])))


def test_an_example_set_loads_without_the_heavy_packages():
    code = (
        "import sys, statesearch; statesearch.load('wine'); statesearch.load('monk-1');"
        "print(*{'sklearn', 'scipy', 'pyarrow', 'pandas', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_corral_follows_its_rule_and_its_sixth_feature_is_wrong_in_a_quarter():
    data = load("corral")
    a0, a1, b0, b1, _, correlated = data.X.T.astype(bool)
    assert (data.y == (a0 & a1) | (b0 & b1)).all()
    assert (correlated != data.y).sum() == 32
    assert np.unique(data.X[:, :5], axis=0, return_counts=True)[1].tolist() == [4] * 32
    assert data.categorical.all()


def test_m_of_n_has_the_99_in_128_positives_of_3_of_7():
    data = load("m-of-n")
    assert (data.n_rows, data.n_features, data.y.sum()) == (1024, 10, 8 * 99)


@pytest.mark.parametrize(("problem", "positives"), [(1, 216), (2, 142), (3, 228)])
def test_the_monks_problems_have_their_published_class_counts(problem, positives):
    data = load(f"monk-{problem}")
    assert (data.n_rows, data.y.sum()) == (432, positives)


@pytest.mark.parametrize("problem", [1, 2, 3])
def test_the_monks_problems_equal_the_original_test_sets(problem, shared):
    original, ours = load(shared(f"monks-{problem}.test.arff")), load(f"monk-{problem}")
    assert original.fingerprint == ours.fingerprint


def test_a_file_wins_over_an_example_set_of_its_name(save, monkeypatch):
    monkeypatch.chdir(save("a,class\n1.5,x\n2.5,y\n", "wine").parent)
    assert load("wine").n_rows == 2


@pytest.mark.parametrize("name", ["iris", "wine", "breast-cancer", "digits", "diabetes"])
def test_the_sets_are_the_same_if_scikit_learn_moves_its_files(name, monkeypatch, tmp_path):
    quick = load(name)
    monkeypatch.setattr(sklearn.__spec__, "origin", str(tmp_path / "__init__.py"))
    assert load(name).fingerprint == quick.fingerprint
