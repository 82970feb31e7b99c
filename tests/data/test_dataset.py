import numpy as np
import pytest

from statesearch import DataError, Dataset, Feature, Schema, load
from tests.data.tables import assert_same

FEATURES = (Feature("a"), Feature("b", "categorical", ("p", "q")))
FIELDS = {"X": [[0.5, 0], [1.5, 1]], "y": [0, 1], "features": FEATURES, "classes": ("no", "yes")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [0.5, 1.5]}, "two dimensions"),
        ({"X": [["a", 0], ["b", 1]]}, "must hold numbers"),
        ({"X": [[np.inf, 0], [1, 1]]}, '"a" has an infinite'),
        ({"X": [[0, 0], [1, 2]]}, '"b" must hold positions'),
        ({"features": FEATURES[:1]}, "each of the 1 features"),
        ({"features": ("a", "b")}, "Feature objects"),
        ({"features": FEATURES[:1] * 2}, 'two features are called "a"'),
        ({"y": [0]}, "each of the 2 rows"),
        ({"y": [0, 2]}, "index the 2 classes"),
        ({"y": ["no", "yes"]}, "finite numbers"),
        ({"y": [0.5, np.nan], "classes": ()}, "finite numbers"),
        ({"weights": np.array([1, -1])}, "0 or more"),
    ],
)
def test_a_data_set_refuses_what_does_not_fit(change, message):
    with pytest.raises(DataError, match=message):
        Dataset(**FIELDS | change)


def test_a_part_remembers_nothing_that_was_derived_from_the_whole():
    data = Dataset(**FIELDS)
    assert (data.feature_names, len(data.fingerprint)) == (("a", "b"), 64)
    assert data.take_features([1]).feature_names == ("b",)
    assert data.take_rows(np.array([1, 0])).fingerprint != data.fingerprint


def test_a_schema_encodes_its_table_as_load_does(orchard):
    data = load(orchard)
    assert_same(Schema.infer(orchard).encode(orchard), data)
    assert_same(Schema.of(data).encode(orchard), data)
