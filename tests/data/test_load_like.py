import io

import numpy as np
import pandas as pd
import pytest

from statesearch import DataError, load
from statesearch.cli import main
from statesearch.data.load import load_like
from tests.data.tables import as_text, assert_same


@pytest.fixture
def train(save):
    return load(save(as_text(), "train.csv"))


def test_columns_are_matched_by_name_and_labels_keep_their_codes(train, save):
    test = load_like(
        train, save("class;extra;City;income;größe\nYES.;1;oslo;7;0,5\nodd;2;Bern;;1\n")
    )
    np.testing.assert_array_equal(test.X, [[0.5, 7, 2], [1, np.nan, 3]])
    assert test.features[2].categories == ("Köln", "New York", "Oslo", "Bern")
    assert (test.classes, test.y.tolist()) == (("no", "yes", "odd"), [1, 2])
    assert '"odd"' in test.notices[-1]


def test_a_test_table_may_have_one_class_and_keeps_the_metric(train, save):
    test = load_like(train, save("größe,income,city,class\n1,2,7,yes\n"))
    assert (test.y.tolist(), test.metric) == ([1], "accuracy")
    assert test.features[2].categories[-1] == "7"


@pytest.mark.parametrize(
    "options", [{}, {"include": "*"}, {"target": "height"}, {"categorical": "yield"}]
)
def test_a_table_read_like_itself_is_itself(options, orchard):
    data = load(orchard, **options)
    assert_same(load_like(data, orchard), data)
    assert_same(load_like(data, data), data)


def test_an_array_is_matched_by_position():
    wine = load("wine")
    assert_same(load_like(wine, wine.X, [wine.classes[code] for code in wine.y]), wine)
    with pytest.raises(DataError, match="12 features besides its target, but wine has 13"):
        load_like(wine, wine.X[:, 1:], wine.y)


def test_features_that_a_libsvm_file_never_mentions_are_zero(save):
    data = load(save("1 1:1 3:2\n-1 2:5\n", "train"))
    assert load_like(data, save("-1 1:4\n", "test")).X.tolist() == [[4, 0, 0]]


def test_a_data_set_without_names_is_matched_by_position_wherever_it_came_from(save):
    test = load(save("1 1:1 3:2\n-1 2:5\n"))
    assert load_like(load(np.eye(3)[:2], [1, -1]), test).X.tolist() == [[1, 0, 2], [0, 5, 0]]


def test_the_training_table_settles_the_test_tables_marks(save):
    data = load(save("a;class\n0,5;x\n1,5;y\n", "train"))
    assert load_like(data, save("a;class\n1,234;x\n", "test")).X.tolist() == [[1.234]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("größe,incom,city,class\n1,2,Oslo,no\n", 'no column "income" in table.csv.*"incom"'),
        ("größe,income,city\n1,2,Oslo\n", 'no column "class"'),
        ("größe,income,city,class\n1,low,Oslo,no\n2,low,Oslo,no\n", 'line 2, column "income"'),
    ],
)
def test_a_table_that_does_not_match_is_refused(text, message, train, save):
    with pytest.raises(DataError, match=message):
        load_like(train, save(text))


def _written(flags, shares, classes):
    rows = (f"{flags[i % 2]},{shares[i % 2]},{classes[i % 2]}" for i in range(6))
    return io.BytesIO("\n".join(["flag,share,class", *rows]).encode())


def test_a_test_table_that_is_spelled_in_another_way_does_not_pass_in_silence():
    flags, shares, classes = ("true", "false"), ("45%", "55%"), ("yes", "no")
    data = load(_written(flags, shares, classes))
    assert not load_like(data, _written(flags, shares, classes)).notices
    assert "units" in load_like(data, _written(flags, (45, 55), classes)).notices[0]
    with pytest.raises(DataError, match=r'"flag".*spell them alike'):
        load_like(data, _written((1, 0), shares, classes))
    with pytest.raises(DataError, match=r'"class".*spell them alike'):
        load_like(data, _written(flags, shares, (1, 0)))


def test_the_searched_table_settles_day_and_month(save):
    data = load(save("day,a,class\n25/04/2024,1,x\n26/04/2024,2,y\n"), time="day")
    test = load_like(data, save("day,a,class\n01/05/2024,1,x\n", "test.csv"))
    assert test.time[0] - data.time[1] == 5 * 86_400


def test_a_test_table_that_settles_day_and_month_itself_is_believed(save):
    data = load(save("day,a,class\n25/04/2024,1,x\n26/04/2024,2,y\n"), time="day")
    test = load_like(data, save("day,a,class\n05/01/2024,1,x\n05/13/2024,1,x\n", "test.csv"))
    assert (test.time - data.time[1]).tolist() == [5 * 86_400, 17 * 86_400]


@pytest.mark.parametrize("kind", ["dictionary", "frame", "file", "those columns", "all columns"])
def test_rows_to_predict_need_only_some_columns_and_no_target(kind, train, save):
    columns = {"city": ["Oslo", "Bern"], "größe": [0.5, 2.0]}
    source = {
        "dictionary": columns,
        "frame": pd.DataFrame(columns),
        "file": save("city,größe\nOslo,0.5\nBern,2\n"),
        "those columns": [[0.5, "Oslo"], [2, "Bern"]],
        "all columns": [[0.5, 7, "Oslo"], [2, 7, "Bern"]],
    }[kind]
    new = load_like(train, source, features=[0, 2], labelled=False)
    np.testing.assert_array_equal(new.X, [[0.5, np.nan, 2], [2, np.nan, 3]])


def test_a_file_without_a_header_is_matched_past_its_identifier(save):
    path = save("".join(f"s{i},{i / 7},{'ab'[i % 2]}\n" for i in range(20)))
    assert_same(load_like(load(path), path), load(path))


def test_a_frame_is_read_like_the_file_that_it_came_from(save):
    path = save("ok,kind,class\nTrue,red,a\nFalse,Red ,b\nTrue,blue,a\nFalse,red,b\n")
    assert_same(load_like(load(path), pd.read_csv(path)), load(path))


@pytest.mark.parametrize(
    ("text", "features", "first"),
    [
        ("größe,income\n1,2\n,\n3,4\n", [0, 1], [1, np.nan, 3]),
        ("größe;income\n;\n1;2\n\n;\n\n\n", [0, 1], [np.nan, 1, np.nan]),
        (",\n1,2\n3,4\n", [0, 1], [np.nan, 1, 3]),
        ("größe\n1,5\n\n2,5\n\n", [0], [1.5, np.nan, 2.5]),
        ('größe\n1\n""\n', [0], [1, np.nan]),
        ("city\nNew York\n\nNew York\nSan José\n", [2], [1, np.nan, 1, 3]),
        ("city,größe,income\n" + "Köln,1,2\n" * 3 + "Oslo,,\n", [2], [0, 0, 0, 2]),
        ("größe,income\n" + "1,2\n" * 3 + "3,6\n", [0, 1], [1, 1, 1, 3]),
        ("id,größe,income\na,1,2\nb,1,2\nc,1,2\nTotal,3,6\n", [0, 1], [1, 1, 1]),
    ],
)
def test_a_table_to_predict_keeps_every_row(text, features, first, train, save):
    new = load_like(train, save(text), features=features, labelled=False)
    np.testing.assert_array_equal(new.X[:, features[0]], first)


def test_the_command_writes_a_prediction_for_every_row(save, tmp_path):
    rows = "".join(f"{i % 7},{i * 3 % 11},{10.5 * (i % 7) + 5 * (i * 3 % 11)}\n" for i in range(60))
    known, new = save("a,b,y\n" + rows), save("a,b\n1,2\n,\n3,\n4,2\n", "new.csv")
    flags = ["--strategy", "sfs", "--evaluator", "ridge", "--predictions", tmp_path / "out.csv"]
    assert main(["select", str(known), "--predict", str(new), *map(str, flags)]) == 0
    said = pd.read_csv(tmp_path / "out.csv", skip_blank_lines=False)["y"]
    assert (len(said), said.isna().sum()) == (4, 0)
    np.testing.assert_allclose(said[[0, 3]], [20.5, 52], atol=2)


def test_a_sheet_to_predict_keeps_its_empty_rows(train, tmp_path):
    pd.DataFrame({"größe": [1, None, 3]}).to_excel(tmp_path / "new.xlsx", index=False)
    new = load_like(train, tmp_path / "new.xlsx", features=[0], labelled=False)
    np.testing.assert_array_equal(new.X[:, 0], [1, np.nan, 3])
