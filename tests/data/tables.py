"""A small table to save in many ways, and what it must read as."""

import csv
import io

import numpy as np

NAMES = ["größe", "income", "city", "class"]
ROWS = [
    ["0.35", "31321.75", "Köln", "no"],
    ["-1.5", "2785.1", "New York", "yes"],
    ["2", "", "Köln", "no"],
    ["-0.125", "1028071", "Oslo", "no"],
    ["7.25", "950.5", "New York", "yes"],
    ["0.5", "1200", "Oslo", "yes"],
]
X = np.array(
    [
        [0.35, 31321.75, 0],
        [-1.5, 2785.1, 1],
        [2, np.nan, 0],
        [-0.125, 1028071, 2],
        [7.25, 950.5, 1],
        [0.5, 1200, 2],
    ]
)


def as_text(delimiter=",", number=str, text=str, names=NAMES, end="\n"):
    rows = [[number(a), b and number(b), text(c), text(d)] for a, b, c, d in ROWS]
    return "".join(delimiter.join(row) + end for row in [names] * bool(names) + rows)


def as_file(columns):
    """A dictionary of columns, saved with tabs."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows([columns, *zip(*columns.values(), strict=True)])
    return io.BytesIO(text.getvalue().encode())


def assert_is_the_table(data, names=NAMES):
    assert [*data.feature_names, data.target] == names
    np.testing.assert_array_equal(data.X, X)
    assert data.features[2].categories == ("Köln", "New York", "Oslo")
    assert data.classes == ("no", "yes")
    assert data.y.tolist() == [0, 1, 0, 0, 1, 1]


def assert_same(first, second):
    np.testing.assert_array_equal(first.X, second.X)
    np.testing.assert_array_equal(first.y, second.y)
    assert (first.features, first.classes) == (second.features, second.classes)
