import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model

import statesearch as ss


def words(n_rows=600):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((n_rows, 200), density=0.1, rng=rng, format="csr")
    return X, X[:, :5] @ [4, -4, 3, 3, -3] + rng.normal(size=n_rows)


def test_the_slopes_are_scikit_learns_for_the_same_penalty():
    X, y = words()
    model = ss.make_evaluator("lasso").fit(ss.load(X, target=y), ss.Subset(range(200)))
    slopes, X = np.array(list(model.coefficients.values())), X.toarray()
    stored = (X != 0).mean(axis=0)
    scales = X.std(axis=0) / np.sqrt(stored) / (1 - np.log(stored))
    # At the optimum, the penalty is the residuals' pull on any column that is in.
    penalty = abs(X[:, 0] @ (y - X @ slopes - model.intercept)) / len(y) / scales[0]
    peer = linear_model.Lasso(penalty, tol=1e-8).fit(X / scales, y)
    assert slopes == pytest.approx(peer.coef_ / scales, abs=0.03)
    assert slopes[:5].all()
    assert np.count_nonzero(slopes) < 20


def test_the_form_of_a_table_and_the_units_of_its_columns_do_not_matter():
    X, y = words()
    forms = X, X.toarray(), X.toarray() * np.geomspace(1e-4, 1e4, 200)
    scores = [
        ss.scorer(ss.load(each, target=y > 0), "lasso:scoring=roc_auc")(range(200))
        for each in forms
    ]
    assert scores == pytest.approx([scores[0]] * 3)
    assert scores[0] > 0.7


def test_it_takes_categories_gaps_and_many_classes():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(3, size=300), rng.normal(size=300)])
    X[::7, 1] = np.nan
    assert ss.scorer(ss.load(X, target=X[:, 0].astype(str), categorical=[0]), "lasso")([0, 1]) == 1
