import datetime
import io

import pytest

from statesearch import load


def read(attributes, rows, **options):
    header = "".join(f"@attribute {each}\n" for each in attributes)
    return load(io.BytesIO(f"@relation r\n{header}@data\n{rows}".encode()), **options)


def cells(data, position=0):
    return [data.features[position].categories[int(code)] for code in data.X[:, position]]


def test_a_numeric_target_is_a_regression_whatever_its_values():
    attributes, rows = ["x real", "class integer"], "1,0\n2,1\n3,1\n4,2\n"
    assert read(attributes, rows).task == "regression"
    assert read(attributes, rows, task="classification").classes == ("0", "1", "2")


@pytest.mark.parametrize("kind", ["string", "{1,1.0,NA,'?',a,A}"])
def test_strings_and_labels_stay_as_they_are(kind):
    data = read([f"s {kind}", "c {p,q}"], "1,p\n1.0,q\nNA,p\n'?',q\na,p\nA,q\na,q\n")
    assert cells(data) == ["1", "1.0", "NA", "?", "a", "A", "a"]


@pytest.mark.parametrize(
    ("pattern", "first", "second"),
    [
        ("", "2024-02-01T00:00:00", "2024-03-01T00:00:00"),
        ("dd/MM/yyyy", "01/02/2024", "01/03/2024"),
        ('"MM/dd/yy HH:mm"', "'02/01/24 00:00'", "'03/01/24 00:00'"),
        ("yyyyMMdd", "20240201", "20240301"),
    ],
)
def test_dates_follow_their_pattern(pattern, first, second):
    attributes, rows = [f"d date {pattern}", "x real", "c {p,q}"], f"{first},1,p\n{second},2,q\n"
    assert read(attributes, rows).left_out[0].kind == "dates"
    days = [datetime.datetime(2024, month, 1, tzinfo=datetime.UTC).timestamp() for month in (2, 3)]
    assert read(attributes, rows, time="d").time.tolist() == days


@pytest.mark.parametrize(
    "rows", ["1,p,{2.5}\n2,q\n", "1 p {2.5}\n2 q\n", "{0 1}, {2.5}\n{0 2,1 q}\n"]
)
def test_a_rows_weight_is_read_and_can_be_ignored(rows):
    data = read(["x real", "c {p q}"], rows)
    assert (data.X.tolist(), data.y.tolist(), data.weights.tolist()) == (
        [[1], [2]],
        [0, 1],
        [2.5, 1],
    )
    assert read(["x real", "c {p q}"], rows, ignore="weights").weights is None


def test_a_relational_attribute_is_left_out():
    bag = "bag relational\n@attribute inner real\n@end bag"
    data = read([bag, "x real", "c {p,q}"], '"1\\n2",5,p\n"3",6,q\n')
    assert (data.feature_names, data.left_out[0].kind) == (("x",), "nested")


def test_spaces_without_quotes_and_empty_cells_are_taken_too():
    data = read(["s {New York, Oslo}", "x real", "c {p,q}"], "New York,,p\nOslo,2,q,\n")
    assert (cells(data), data.X[1, 1]) == (["New York", "Oslo"], 2)
