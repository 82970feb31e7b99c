import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

import statesearch as ss
from statesearch.evaluators.filters import Cfs, Consistency, Distance, Entropy, Mrmr, ReliefF
from statesearch.evaluators.filters.counting.discretizing import bit, discretize, n_log_n
from tests.evaluators.filters import plain
from tests.evaluators.filters.tables import subsets_of, table, tables

WEKA = json.loads(Path(__file__).with_name("weka.json").read_text())["results"]
MEASURES = ["scatter", "mahalanobis", "bhattacharyya"]
TWINS = {Consistency: plain.consistency, Entropy: plain.entropy, Cfs: plain.cfs, Mrmr: plain.mrmr}


@pytest.mark.parametrize("kind", TWINS)
@given(data=tables(), cut=st.sampled_from(["mdl", "mdl", "width", "frequency"]))
def test_a_discrete_filter_equals_its_twin(kind, data, cut):
    evaluator = kind(cut=cut, untested=None)
    score, columns = evaluator.bind(data), plain.cut_columns(data, evaluator)
    y = plain.classes_of(data, evaluator)
    for subset in subsets_of(data.n_features):
        expected = TWINS[kind]([columns[each] for each in subset], y)
        assert score(subset) == pytest.approx(expected, abs=1e-10)


def test_cfs_equals_its_twin_on_a_wide_table_whose_pairs_are_counted_as_they_are_met():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(40, 900)), np.arange(40) % 2
    subsets = [ss.Subset(rng.choice([*range(9), 899], 4)) for _ in range(20)]
    expected = [plain.cfs([X[:, at] for at in subset], y) for subset in subsets]
    score = Cfs().bind(table(X, y, range(900)))
    assert [*map(score, subsets[:10]), *score.score_many(subsets[10:])] == pytest.approx(expected)


@pytest.mark.parametrize("measure", MEASURES)
@given(data=tables(["number", "decimal", "category", "gaps", "tiny"], rows=(200, 250)))
def test_distance_equals_its_twin(measure, data):
    evaluator = Distance(measure=measure)
    score, y = evaluator.bind(data), plain.classes_of(data, evaluator)
    for subset in subsets_of(data.n_features):
        expected = plain.distance(plain.numeric_matrix(data, subset), y, measure)
        assert score(subset) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("n_classes", "k"), [(2, 1), (3, 4), (4, 10)])
def test_relieff_equals_its_twin(n_classes, k):
    rng = np.random.default_rng(k)
    y, X = rng.integers(n_classes, size=30), rng.normal(size=(30, 5))
    X[:, 0] += y
    X[:, 1], X[:, 2] = rng.integers(4, size=30), 0.5
    X[rng.integers(30, size=6), [1, 1, 1, 3, 3, 3]] = np.nan
    data = table(X, y, [1])
    score, expected = ss.scorer(data, ReliefF(k=k)), plain.relieff(data, y, k)
    assert [score([each]) for each in range(5)] == pytest.approx(expected, abs=1e-11)
    assert score([0, 3]) == pytest.approx(expected[[0, 3]].sum())


def test_relieff_shares_tied_neighbours_so_the_order_of_rows_does_not_matter():
    data = ss.load("monk-1")
    shuffled = data.take_rows(np.random.default_rng(0).permutation(data.n_rows))
    first, second = (ReliefF().bind(each).score_many(subsets_of(6)) for each in (data, shuffled))
    assert first == pytest.approx(second, abs=1e-11)


def test_sfs_on_mrmr_takes_the_features_in_the_published_order():
    data, evaluator = ss.load("wine"), Mrmr(cut="frequency")
    columns, order = plain.cut_columns(data, evaluator), []

    def criterion(feature):
        shared = [mutual_info_score(columns[feature], columns[each]) for each in order]
        return mutual_info_score(columns[feature], data.y) - np.mean(shared or [0])

    for size in range(1, 8):
        order.append(max(set(range(13)) - set(order), key=criterion))
        assert ss.select(data, "sfs", evaluator, size=size).indices == sorted(order)


@pytest.mark.parametrize("case", WEKA, ids=lambda case: f"{case['data']}-{case['evaluator']}")
def test_the_scores_are_wekas(shared, case):
    score = ss.scorer(shared(case["data"]), case["evaluator"])
    assert round(score(case["subset"]), 3) == case["score"]


def test_the_scatter_ratio_of_iris_is_its_hotelling_lawley_trace():
    assert ss.scorer("iris", "distance")(range(4)) == pytest.approx(32.47732, abs=1e-5)


def test_entropy_is_scikit_learns_mutual_information_over_that_of_the_class():
    data = ss.load("monk-3")
    joint = data.X[:, 1] * 10 + data.X[:, 4]
    expected = mutual_info_score(joint.astype(int), data.y) / mutual_info_score(data.y, data.y)
    assert ss.scorer(data, "entropy")([1, 4]) == pytest.approx(expected, rel=1e-12)


def test_entropy_is_exactly_zero_for_an_independent_subset_and_one_for_a_deciding_one():
    score = ss.scorer("monk-1", "entropy")
    assert (score(["a1", "a3", "a4"]), score(["a1", "a2", "a5"])) == (0.0, 1.0)


def test_logarithms_add_exactly_and_are_accurate():
    n = np.arange(1, 3001)
    logs = n_log_n(3000)[1:] // n
    assert all(logs[a * b - 1] == logs[a - 1] + logs[b - 1] for a in n[:50] for b in n[:60])
    assert logs / bit(3000) == pytest.approx(np.log2(n), abs=1e-12)


def test_the_first_of_two_equally_good_cuts_is_taken():
    # The middle row may go with either side, and a second cut would not pay for itself.
    data = table(np.arange(17)[:, None], [0] * 8 + [1] + [2] * 8)
    assert discretize(data, "mdl", 4, 3).codes[0].tolist() == [0] * 8 + [1] * 9


def test_a_value_on_a_bin_edge_goes_to_the_same_bin_in_any_unit():
    steps = np.arange(13)
    data = table(np.column_stack([steps, steps * 0.1 + 0.7, steps * 1e307]), steps // 7)
    assert discretize(data, "width", 4, 3).codes.tolist() == [[0, *np.repeat(range(4), 3)]] * 3


def test_bins_keep_features_that_matter_only_in_combination():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 4))
    data = table(X, (X[:, 1] > 0) ^ (X[:, 3] > 0))
    assert ss.scorer(data, "entropy")([1, 3]) == 0
    assert ss.select(data, "exhaustive", "entropy:cut=frequency").indices == [1, 3]


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_distance_does_not_depend_on_units(measure, unit):
    wine, evaluator = ss.load("wine"), Distance(measure=measure)
    expected = ss.scorer(wine, evaluator)(range(13))
    assert ss.scorer(table(wine.X * unit, wine.y), evaluator)(range(13)) == pytest.approx(expected)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_column_that_others_add_up_to_gains_nothing(measure):
    wine = ss.load("wine")
    X = np.column_stack([wine.X[:, :2], wine.X[:, 0] - 3 * wine.X[:, 1]])
    score = ss.scorer(table(X, wine.y), Distance(measure=measure))
    assert score([0, 1, 2]) == pytest.approx(score([0, 1]), rel=1e-6)


@pytest.mark.parametrize("measure", MEASURES)
def test_a_column_that_is_constant_in_each_class_is_far_best_but_finite(measure):
    iris = ss.load("iris")
    score = ss.scorer(table(np.column_stack([iris.X, iris.y]), iris.y), Distance(measure=measure))
    assert 1000 * score(range(4)) < score([4]) < math.inf


def test_distance_names_a_column_with_too_many_categories_and_what_takes_it():
    data = table(np.arange(300)[:, None], np.arange(300) % 2, categorical=[0])
    with pytest.raises(ss.DataError, match=r'"x0" has 300 categories.*knn, consistency'):
        ss.scorer(data, "distance")


def test_distance_refuses_a_subset_too_large_to_factor():
    data = table(np.random.default_rng(0).normal(size=(10, 2001)), np.arange(10) % 2)
    with pytest.raises(ss.DataError, match="at most 2,000 columns"):
        ss.scorer(data, "distance")(range(2001))


def test_importing_the_evaluators_loads_nothing_heavy():
    code = (
        "import sys, statesearch.evaluators.filters, statesearch.evaluators.wrappers;"
        "print(*{'numba', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_tall_column_is_cut_where_its_classes_change():
    values = np.random.default_rng(0).permutation(12_000)
    data = table(values[:, None], np.array([2, 0, 1, 0])[values // 3000])
    found = discretize(data, "mdl", 4, 3)
    assert set(zip(found.codes[0], found.y, strict=True)) == {(0, 2), (1, 0), (2, 1), (3, 0)}
