import attrs
import numpy as np
import pytest
from hypothesis import given
from scipy.sparse import csc_array

import statesearch as ss
from tests.evaluators.filters.tables import mostly_zero, peak_bytes, subsets_of, table, words

FILTERS = ["consistency", "entropy", "cfs", "mrmr", "relieff:k=3", "distance"]


@pytest.mark.parametrize("spec", [*FILTERS, "entropy:cut=frequency", "cfs:cut=width,untested=2"])
@given(forms=mostly_zero())
def test_sparse_and_dense_forms_of_a_table_score_alike(spec, forms):
    dense, sparse = map(ss.make_evaluator(spec).bind, forms)
    subsets, rest = subsets_of(forms[0].n_features), np.arange(1, forms[0].n_features)
    close = {"rel": dense.traits.tolerance, "abs": dense.traits.tolerance + 1e-11}
    assert sparse.score_many(subsets) == pytest.approx(dense.score_many(subsets), **close)
    expected = [dense(ss.Subset([0, feature])) for feature in rest]
    assert sparse.score_added(ss.Subset([0]), rest) == pytest.approx(expected, **close)


@pytest.mark.parametrize("spec", [*FILTERS[:4], "relieff:rows=300", "distance"])
def test_a_sparse_table_takes_a_small_part_of_its_dense_size(spec):
    data = words(5000, 20_000)

    def search():
        assert ss.select(data, "sfs", spec, size=3, n_jobs=1).indices == [0, 1, 2]

    ss.select(words(50, 3000), "sfs", spec, size=1)  # Loading modules and kernels takes memory too.
    assert peak_bytes(search) < 8 * data.n_rows * data.n_features / 10


@pytest.mark.parametrize("measure", ["scatter", "mahalanobis", "bhattacharyya"])
def test_distance_on_a_large_sparse_table_equals_that_on_its_dense_form(measure):
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = (rng.normal(size=(600, 1800)) + y[:, None]) * (rng.random((600, 1800)) < 0.2)
    X[:, 0], X[:, 1], X[:, 2] = rng.integers(3, size=600), rng.normal(y + 1e6), 7
    X[::9, 3] = np.nan
    data, evaluator = table(X, y, [0]), ss.make_evaluator(f"distance:measure={measure}")
    dense, sparse = evaluator.bind(data), evaluator.bind(attrs.evolve(data, X=csc_array(X)))
    base, rest = ss.Subset(range(1, 5)), np.array([0, *range(5, 99)])
    assert sparse.score_added(base, rest) == pytest.approx(dense.score_added(base, rest), rel=1e-5)
    assert sparse(base) == pytest.approx(dense(base), rel=1e-5)
