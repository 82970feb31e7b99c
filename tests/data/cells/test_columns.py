import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statesearch import DataError, load
from tests.data.tables import as_file

NAN = np.nan


def read(cells, **options):
    """A data set with one column of text."""
    return load(
        as_file({"a": cells, "class": [i % 2 for i in range(len(cells))]}), header=True, **options
    )


DIGITS = st.integers(0, 10**25)


@given(st.lists(st.builds("-{}.{:04}e{}".format, DIGITS, DIGITS, st.integers(-99, 99)), min_size=2))
def test_decimal_text_gives_the_correctly_rounded_float(cells):
    exact = list(map(float, cells))
    assert read(cells, include="a").X[:, 0].tolist() == exact
    dressed = [cell.replace(".", ",").replace("-", "\u2212") for cell in cells]
    assert read(dressed, include="a").X[:, 0].tolist() == exact


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "0,250"], [1.234, 0.25]),
        (["1,234", "1,000,000"], [1234, 1e6]),
        (["1.234", "1.000.000"], [1234, 1e6]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1 234", "12\xa0000"], [1234, 12000]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["$1,200.50", "-$3", "($4.00)"], [1200.5, -3, -4]),
        (["1,5 €", "2 €"], [1.5, 2]),
        (["12.3%", "7 %"], [0.123, 0.07]),
        (["5 kg", "7.5 kg"], [5, 7.5]),
        (["5kg", "7.5kg"], [5, 7.5]),
        (["kr 12.50", "kr 3"], [12.5, 3]),
        (["A$12.50", "A$3"], [12.5, 3]),
        ([" $12.50 ", " $-   ", "-"], [12.5, 0, NAN]),
        (["1.5", "#WERT!", "#N/D", "#SPILL!"], [1.5, NAN, NAN, NAN]),
        (["1.5-", "+2", " .5 ", "1E3", "\uff11\uff12"], [-1.5, 2, 0.5, 1000, 12]),
        (['="012"', "'7"], [12, 7]),
        (
            ["1.5", "NA", "n/a", "#N/A", "NULL", "None", "?", "-", ".", " ", "#DIV/0!"],
            [1.5] + [NAN] * 10,
        ),
        ([""] * 100 + ["1,5", "2"], [NAN] * 100 + [1.5, 2]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, values):
    data = read(cells)
    assert data.features[0].kind == "numeric"
    np.testing.assert_array_equal(data.X[:, 0], values)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a;b;class\n1,234;0,5;x\n7;1;y\n", 1.234),
        ("a;b;class\n1,234;0.5;x\n7;1;y\n", 1234),
        ("a;b;class\n1.234;0,5;x\n7;1;y\n", 1234),
        ("a\tb\tclass\n1.234\t0,5\tx\n7\t1\ty\n", 1234),
        ('a,b,class\n1.234,"0,5",x\n7,1,y\n', 1234),
        ("a;b;class\n1.234;0.5;x\n7;1;y\n", 1.234),
        ("a,b,class\n1.234,5,x\n7,1,y\n", 1.234),
    ],
)
def test_another_column_settles_what_a_mark_means(text, value, save):
    assert load(save(text)).X[0, 0] == value


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [('a,class\n7,x\n"1,234",y\n', 1234, 1.234), ("a;class\n7;x\n1.234;y\n", 1.234, 1234)],
)
def test_a_mark_that_nothing_settles_is_refused_until_decimal_is_set(text, point, comma, save):
    with pytest.raises(DataError, match=r'line 3, column "a": "1.234" may mean .*--decimal'):
        load(save(text))
    assert [load(save(text), decimal=mark).X[1, 0] for mark in ".,"] == [point, comma]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "2.5", "abc"],
        ["1", "0"] * 20 + ["yes"],
        ["1.5", "2.5", "3,5"],
        ["$1", "$2", "€3"],
        ["1.5", "2.5", "1.2.3"],
        [*map(str, range(20, 60)), "25kg"],
        [*map(str, range(20, 60)), "about 30", "about 30"],
        [f"{i}.5" for i in range(20)] + ["<0.1"] * 30,
    ],
)
def test_a_word_among_numbers_is_refused_unless_the_column_is_called_categorical(cells):
    with pytest.raises(
        DataError, match=f'line {cells.index(cells[-1]) + 2}, column "a".*--categorical'
    ):
        read(cells)
    assert len(read(cells, categorical="a").features[0].categories) == len(set(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 3,
        ["9", "10", "11", "12"] * 30 + ["other"] * 2,
        ["0.5", "1", "2"] * 9 + ["some"] * 4,
        [*map(str, range(130, 160))] * 4 + ["136A"],
        [*map(str, range(130, 160))] * 4 + ["c168", "c203"],
        [f"{i:03}" for i in range(30)] * 4 + ["other"],
    ],
)
def test_grades_and_codes_that_mix_numbers_and_words_are_labels_with_a_notice(cells):
    data = read(cells, include="a")
    assert set(data.features[0].categories) == set(cells)
    assert "mixes numbers with words" in data.notices[0]


@pytest.mark.parametrize("text", ["inf", "-Infinity", "1e999", "∞"])
def test_an_infinite_value_is_refused(text):
    with pytest.raises(DataError, match='line 4, column "a"'):
        read(["1.5", "2", text])


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["yes", "Yes ", "yes", "NO", "no.", "no", "no"], ("no", "yes")),
        (["none", "mild", "NA", "?", ""], ("mild", "none")),
        (["+", "-"], ("+", "-")),
        (["1+", "-", "2+"], ("-", "1+", "2+")),
        (["2D", "3D"], ("2D", "3D")),
        (["'80s", "'90s"], ("'80s", "'90s")),
        (["EU", "NA", "AS", "AF"], ("AF", "AS", "EU", "NA")),
        (["Na", "K"], ("K", "Na")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (list("aAbBcCdDeEfF"), tuple("AaBbCcDdEeFf")),
    ],
)
def test_spellings_of_one_label_merge_and_different_labels_do_not(cells, categories):
    assert read(cells * 2, include="a").features[0].categories == categories
    assert (
        load(as_file({"x": np.arange(2 * len(cells)) / 7, "class": cells * 2})).classes
        == categories
    )


def test_match_case_keeps_spellings_apart():
    assert read(["co", "Co", "CO"], match_case=True).features[0].categories == ("CO", "Co", "co")


def test_numbers_as_labels_sort_by_value_and_keep_every_digit():
    assert read(["10", "9.0", "9"], categorical="a").features[0].categories == ("9", "10")
    long = ["90071992547409921", "90071992547409922"]
    assert list(read(long, categorical="a").features[0].categories) == long


@given(st.permutations(["b", "B", "a", "A ", "c", "", "b"]))
def test_codes_do_not_depend_on_the_order_of_the_rows(cells):
    assert read(cells).features[0].categories == ("a", "b", "c")


def seconds(*parts):
    return datetime.datetime(*parts, tzinfo=datetime.UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-03-31", (2024, 3, 31)),
        ("2024/3/31 14:05", (2024, 3, 31, 14, 5)),
        ("2024-03-31T14:05:09.5+02:00", (2024, 3, 31, 12, 5, 9, 500_000)),
        ("31.03.2024", (2024, 3, 31)),
        ("3/31/24 12:05 AM", (2024, 3, 31, 0, 5)),
        ("31-Mar-24", (2024, 3, 31)),
        ("Sunday, March 31st, 2024", (2024, 3, 31)),
        ("March 2024", (2024, 3, 1)),
        ("2024-03", (2024, 3, 1)),
        ("2024Q2", (2024, 4, 1)),
        ("31/03/2024 18.05.00", (2024, 3, 31, 18, 5)),
        ("2:05 pm", (1970, 1, 1, 14, 5)),
    ],
)
def test_dates_are_read_in_their_usual_forms(text, moment):
    data = load(np.eye(2), target=[0, 1], time=[text, "1970-01-01"])
    assert data.time.tolist() == [seconds(*moment), 0]


def test_times_with_points_are_told_from_dates():
    times = load(np.eye(3), [0, 1, 0], time=["18.00.00", "18.05.20", "9.30.15"]).time
    assert times.tolist() == [64_800, 65_120, 34_215]
    days = load(np.eye(2), [0, 1], time=["18.05.20", "19.05.20"]).time
    assert days.tolist() == [seconds(2020, 5, 18), seconds(2020, 5, 19)]


def test_day_and_month_are_settled_by_another_date_or_by_the_user():
    def february(dates, **options):
        return load(np.eye(2), [0, 1], time=dates, **options).time[0] == seconds(2024, 2, 1)

    assert february(["01/02/2024", "13/02/2024"])
    assert not february(["01/02/2024", "02/13/2024"])
    assert february(["01/02/2024", "03/02/2024"], day_first=True)
    with pytest.raises(DataError, match=r"row 0.*--day-first"):
        february(["01/02/2024", "03/02/2024"])
    with pytest.raises(DataError, match=r'row 1.*"30/02/2024" is no date'):
        february(["13/02/2024", "30/02/2024"])


@pytest.mark.parametrize("form", ["{}", "{} €"])
@pytest.mark.parametrize("delimiter", ",\t")
def test_points_that_seem_to_group_thousands_are_not_taken_as_decimal(form, delimiter, save):
    rows = [(form.format(cell), label) for cell, label in [("950", "x"), ("1.200", "y")]]
    path = save("".join(delimiter.join(row) + "\n" for row in [("a", "class"), *rows]))
    with pytest.raises(DataError, match=r"line 3.* may mean 1.2 or 1200"):
        load(path)
    assert load(path, decimal=",").X[:, 0].tolist() == [950, 1200]


def test_a_comma_beside_decimal_points_may_be_a_list(save):
    path = save('a,b,class\n3,0.5,x\n"1,2",1.5,y\n')
    with pytest.raises(DataError, match=r'line 3, column "a": "1,2" may be one number or a list'):
        load(path)
    assert load(path, numeric="a").X[:, 0].tolist() == [3, 1.2]
    assert load(path, categorical="a").features[0].categories == ("1,2", "3")
