"""The rows' inner products, from which a regression with more columns than rows is solved."""

import numpy as np

from statesearch.arrays import Floats

_DENSEST = 0.035  # The share of unusual values up to which a sparse product is the quicker.
_LEAST_WORK = 2e9  # Products. Fewer would not repay loading SciPy.


def inner_products(columns: Floats, shares: Floats, penalty: Floats) -> Floats:
    """Rows by rows: the products of the columns, less their weighted means, over their penalties.

    A column that nearly always has one value, as a word's count does, costs only its other values.
    """
    n_rows = columns.shape[1]
    if columns.size * n_rows < _LEAST_WORK:
        return _of_dense(columns, shares, penalty)
    from scipy.sparse import csr_array

    usual = np.median(columns[:, np.argsort(shares)[-5:]], axis=1)
    is_unusual = columns != usual[:, None]
    counts = is_unusual.sum(axis=1, dtype=np.uint32)
    is_dense = counts > _DENSEST * n_rows
    if 2 * is_dense.sum() > len(columns):
        return _of_dense(columns, shares, penalty)
    is_unusual[is_dense] = False
    at, rows = np.divmod(np.flatnonzero(is_unusual), n_rows)
    values = (columns[at, rows] - usual[at]) / np.sqrt(penalty[at])
    sparse = csr_array((values, (at, rows)), columns.shape)
    products: Floats = (sparse.T.tocsr() @ sparse).toarray()
    products -= shares @ products
    products -= (products @ shares)[:, None]
    products += _of_dense(columns[is_dense], shares, penalty[is_dense])
    return products


def _of_dense(columns: Floats, shares: Floats, penalty: Floats) -> Floats:
    scaled = columns - (columns @ shares)[:, None]
    scaled *= 1 / np.sqrt(penalty)[:, None]
    return scaled.T @ scaled
