import numpy as np
import pytest

from statesearch.evaluators.linear.factoring import inverse_factor


@pytest.mark.parametrize("n", [0, 1, 5, 130])
def test_the_factor_inverts_a_stack_of_gram_matrices(n):
    Z = np.random.default_rng(n).normal(size=(3, n, 200))
    factor = inverse_factor(Z @ Z.mT)
    assert factor.mT @ factor == pytest.approx(np.linalg.inv(Z @ Z.mT), abs=1e-12)


def test_redundant_columns_are_left_out_and_the_fit_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    a, b, c, y = rng.normal(size=(4, 30))
    Z = np.array([a, 0 * a, b, a, a - 2 * b, c])
    factor = inverse_factor(Z @ Z.T)
    assert (factor.diagonal() > 0).tolist() == [True, False, True, False, False, True]
    assert factor.T @ factor @ Z @ y @ Z == pytest.approx(np.linalg.lstsq(Z.T, y)[0] @ Z)
