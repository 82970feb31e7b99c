import csv
from pathlib import Path

import numpy as np
import pytest

from statesearch import NoTargetError, load

SAVED = Path(__file__).parent / "samples" / "saved"
# Rows, numeric features, categorical features, classes
PUBLISHED = {
    "arcene.csv.gz": (200, 10_000, 0, 2),
    "corral.tsv.gz": (160, 6, 0, 2),
    "credit-g.arff": (1000, 7, 13, 2),
    "diabetes.tab.txt": (442, 10, 0, 0),
    "dna.tsv.gz": (3186, 180, 0, 3),
    "ionosphere.arff": (351, 34, 0, 2),
    "iris-mm.csv": (150, 4, 0, 3),
    "iris.arff": (150, 4, 0, 3),
    "madelon.csv.gz": (2600, 500, 0, 2),
    "mofn_3_7_10.tsv.gz": (1324, 10, 0, 2),
    "monks-1.train.arff": (124, 0, 6, 2),
    "monks-2.train.arff": (169, 0, 6, 2),
    "monks-3.train.arff": (122, 0, 6, 2),
    "musk-clean1.data": (476, 166, 1, 2),
    "sonar.arff": (208, 60, 0, 2),
    "sonar.csv": (208, 60, 0, 2),
    "soybean.arff": (683, 0, 35, 19),
    "spambase.arff": (4601, 57, 0, 2),
    "splice.arff": (3190, 0, 60, 3),
    "vote.arff": (435, 0, 16, 2),
    "wine-standardized.csv": (178, 13, 0, 3),
    "wine.csv": (178, 13, 0, 3),
}


@pytest.mark.parametrize("name", sorted(path.name for path in SAVED.iterdir()))
def test_one_table_saved_in_twelve_ways_reads_the_same(name):
    _, *rows = csv.reader((SAVED / "clean.csv").read_text("utf-8").splitlines())
    data = load(SAVED / name)
    np.testing.assert_array_equal(data.X, [list(map(float, row[:4])) for row in rows])
    assert [data.classes[code] for code in data.y] == [row[4] for row in rows]
    if name != "no-header.csv":
        assert data.feature_names == ("größe", "weight", "income", "noise")


@pytest.mark.parametrize("name", PUBLISHED)
def test_public_sets_have_their_published_shape_and_kinds(name, shared):
    data = load(shared(name))
    kinds = (~data.categorical).sum(), data.categorical.sum()
    assert (data.n_rows, *kinds, len(data.classes)) == PUBLISHED[name]


def test_musks_molecule_is_kept_with_a_notice_until_it_is_named_as_the_group(shared):
    path = shared("musk-clean1.data")
    assert 'set row_groups="x0"' in load(path).notices[-1]
    assert len(set(load(path, row_groups="x0").row_groups)) == 92


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("hmeq.csv", "BAD"),
        ("wdbc.csv", "diagnosis"),
        ("peach.csv", "Brix"),
        ("ames.csv", "SalePrice"),
    ],
)
def test_the_target_of_a_well_known_file_is_among_the_likely_ones(name, target, shared):
    with pytest.raises(NoTargetError) as caught:
        load(shared(name))
    assert target in caught.value.likely[:3]
