import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statesearch import DataError, load
from statesearch.data.load import load_like
from statesearch.machine.cores import using_cores
from tests.data.tables import NAMES, as_text, assert_is_the_table

CLEAN = as_text()
HEAD, FIRST, *REST = CLEAN.splitlines(keepends=True)
BODY = FIRST + "".join(REST)


def quote(cell):
    return f'"{cell}"'


def comma(cell):
    return cell.replace(".", ",")


def grouped(cell):
    return f"{float(cell):,}"


def zipped(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("table.csv", content)
        file.writestr("__MACOSX/._table.csv", "")
    return archive.getvalue()


def numbered(text, heading, delimiter=",", form="{}"):
    head, *rows = text.splitlines(keepends=True)
    return heading + head + "".join(form.format(i + 1) + delimiter + r for i, r in enumerate(rows))


SPACED = as_text(" ", text=quote).replace("2  ", "2 NA ")
SAVED = {
    "plain": CLEAN,
    "crlf": as_text(end="\r\n"),
    "cr": as_text(end="\r"),
    "doubled cr": as_text(end="\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "dos end mark": CLEAN + "\x1a",
    "tabs": as_text("\t"),
    "pipes": as_text("|"),
    "space after comma": as_text(", ", text=quote),
    "spaces around comma": as_text(" , ", text=quote),
    "tab after comma": as_text(",\t"),
    "all quoted": as_text(number=quote, text=quote, names=list(map(quote, NAMES))),
    "single quotes": as_text(text="'{}'".format),
    "decimal comma": as_text(";", comma),
    "decimal comma in tabs": as_text("\t", comma),
    "decimal comma in quotes": as_text(",", lambda cell: quote(comma(cell))),
    "decimal comma in spaces": comma(SPACED),
    "thousands commas": as_text(number=lambda cell: quote(grouped(cell))),
    "thousands points": as_text(";", lambda c: grouped(c).translate(str.maketrans(",.", ".,"))),
    "thousands spaces": as_text(";", lambda cell: comma(grouped(cell).replace(",", "\u202f"))),
    "thousands apostrophes": as_text(";", lambda cell: grouped(cell).replace(",", "'")),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "sep line": "sep=;\n" + as_text(";"),
    "title": "Survey, March\nby the office\n\n" + CLEAN,
    "padded title": "Survey,,,\nYear:,2024,,\n,,,\n" + CLEAN,
    "wide title": "Survey, March, final\n" + CLEAN,
    "title as wide as the table": "Survey, March, 3rd, final\n\n" + CLEAN,
    "settings above": "".join(f"key {i},value\n" for i in range(5)) + CLEAN,
    "markdown": as_text(" | ", end=" |\n").replace("\n", "\n--|--:|--|--|\n", 1),
    "comments": '# a, b, c, d\n# 5" disks\n' + HEAD + FIRST + "# later\n" + "".join(REST),
    "long comment": "# licence, line\n" * 300 + CLEAN,
    "commented header": "# made today\n# " + CLEAN,
    "code fence": "```csv\n" + CLEAN + "```\n",
    "empty rows": "\n" + HEAD + "\n" + FIRST + ",,,\n  \n" + "".join(REST) + "\n\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},,\n" for line in CLEAN.splitlines()),
    "separator after rows only": HEAD + BODY.replace("\n", ",\n"),
    "separator after header only": HEAD.replace("\n", ",\n") + BODY,
    "separator after one row": HEAD + FIRST.replace("\n", ",\n") + "".join(REST),
    "footer": CLEAN + "\nSource: a survey, 2024\n",
    "padded footer": CLEAN + ",,,\nSource: a survey,,,\n",
    "totals": CLEAN + "Total,1064328.35,,\n",
    "repeated header": HEAD + FIRST + HEAD + "".join(REST),
    "pandas index": numbered(CLEAN, ","),
    "write.table": numbered(SPACED, "", " ", '"{}"'),
    "write.table with tabs": numbered(as_text("\t"), "", "\t"),
    "aligned": "  " + SPACED.replace(" ", "   ").replace("New   ", "New ").replace("\n", " \n "),
    "single spaces around a gap": as_text(" ", text=quote),
    "utf-8 with mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without mark": CLEAN.encode("utf-16-be"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed letters": CLEAN.replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form, save):
    assert_is_the_table(load(save(SAVED[form])))


@pytest.mark.parametrize("text", [BODY, "A title\n" + BODY, as_text(";", comma, names=None)])
def test_a_table_without_a_header_loses_no_row(text, save):
    data = load(save(text))
    assert_is_the_table(data, ["x0", "x1", "x2", "x3"])
    assert "--header" in data.notices[-1]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("1,2,3,4", "0.5,1.5,0.7,{}"),
        ("400,410,420,430,440", "0.5,1.5,0.7,9,{}"),
        ("0,1,2", "0.5,1.5,{}"),
        ("400,402,404,406,octane", "0.5,1.5,2.5,3.5,8{}.5"),
        ("400,402,404,406,species", "0.5,1.5,0.7,3.5,s{}"),
        ("7,3,class", "0.5,1.5,s{}"),
        ("colour,shape,kind", "red,round,k{}"),
        ("# of rooms,% fat,kind", "2,3.5,k{}"),
    ],
)
def test_a_header_is_recognised_without_words_above_numbers(header, rows, save):
    data = load(save(header + "\n" + "".join(rows.format(i % 2) + "\n" for i in range(6))), -1)
    assert (",".join([*data.feature_names, data.target]), data.n_rows) == (header, 6)


def test_pandas_default_names_and_index_are_no_data(save):
    data = load(save(",0,1,2\n0,0.5,1.5,0\n1,0.7,1,1\n2,0.1,4,0\n"), 2)
    assert (data.feature_names, data.n_rows) == (("0", "1"), 3)


def test_a_row_of_totals_is_dropped_but_not_a_label_called_average(save):
    assert load(save("shop,a,sales\np,1.5,2.5\nq,2,3.5\nr,1,1.5\nTotal,4.5,7.5\n"), -1).n_rows == 3
    assert load(save("grade,a,b\nlow,1.5,x\nlow,2,y\nhigh,1,x\naverage,4.5,y\n"), -1).n_rows == 4


def test_a_table_of_words_only_may_lack_a_header(save):
    assert load(save("y,n,dem\nn,y,rep\ny,y,dem\nn,n,rep\n")).n_rows == 4


def test_header_can_be_set_either_way(save):
    path = save("7,3,1\n1.5,2,0\n2.5,4,1\n")
    assert load(path, -1, header=True).feature_names == ("7", "3")
    assert load(save("a,b\nc,d\nc,e\n"), header=False).n_rows == 3


def test_rows_that_start_with_a_hash_are_no_comments(save):
    data = load(save("colour,size,class\n#f00,1.5,a\n#0f0,2,b\n#N/A,3,a\n"))
    assert (data.n_rows, data.features[0].categories) == (3, ("#0f0", "#f00"))


def test_the_quote_is_the_one_that_encloses_cells(save):
    data = load(save("a,b,class\n'x, y',1.5,p\n5\" disk,2.5,q\n'x, y',0.5,q\n"))
    assert data.features[0].categories == ('5" disk', "x, y")


def test_of_two_delimiters_that_fit_every_line_the_one_between_numbers_wins(save):
    data = load(save("".join(f"{i}.5,up|down,{i % 2}\n" for i in range(9))))
    assert (data.X[1].tolist(), data.features[1].categories) == ([1.5, 0], ("up|down",))


def test_years_are_a_header_also_above_rows_that_rise_steadily(save):
    rows = [[f"land {i}", *(str(1000 * i + 90 * t + t * t) for t in range(9))] for i in range(9)]
    head = ["land", *map(str, range(2000, 2009))]
    data = load(save("".join(",".join(row) + "\n" for row in [head, *rows])), -1)
    assert (data.target, data.n_rows) == ("2008", 9)


def test_backslashes_escape_quotes_only_where_the_file_needs_it(save):
    escaped = load(save('"a" "b" "class"\n"say \\"hi\\" now" 1.5 "x"\n"no" 2.5 "y"\n'))
    assert escaped.features[0].categories == ("no", 'say "hi" now')
    paths = load(save('a,b,class\n"C:\\x\\",1.5,x\n"D:\\",2.5,y\n'))
    assert paths.features[0].categories == ("C:\\x\\", "D:\\")


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("température,âge", None),
        ("año,prix €", None),
        ("Temp °C,Gewicht µg", None),
        ("рост,вес", "cp1251"),
        ("身長,体重のデータ", "cp932"),
    ],
)
def test_text_that_is_not_unicode_is_western_unless_encoding_is_set(names, encoding, save):
    text = names + ",class\n" + "".join(f"{i}.5,{i % 7},{i % 2}\n" for i in range(500))
    path = save(text.encode(encoding or "cp1252"))
    assert ",".join(load(path, encoding=encoding).feature_names) == names
    try:
        told = load(path).notices[0]
    except DataError as error:
        told = str(error)
    assert "--encoding" in told


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_letter_far_into_a_file_is_decoded(encoding, save):
    text = "a,class\n" + "1.5,plain\n" * 30_000 + "2.5,größer\n"
    assert load(save(text.encode(encoding))).classes == ("größer", "plain")


def test_control_characters_in_a_cell_are_text(save):
    data = load(save("a,class\nit\x1as,p\n\x1b[1mx,q\n"))
    assert (data.features[0].categories, data.notices) == (("\x1b[1mx", "it\x1as"), ())


def test_encoding_and_delimiter_can_be_set(save):
    assert_is_the_table(load(save(as_text(":").encode("cp850")), delimiter=":", encoding="cp850"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN + "1,2,Oslo,no,extra\n",
            'line 8: the row has 5 cells where the table has 4.*"extra"',
        ),
        (HEAD + "1,2,3,Oslo,no\n" + BODY, "line 2: the row has 5 cells"),
        (HEAD + FIRST + "\n1,2\n" + BODY, "line 4: the row has 2 cells.*too few"),
        (HEAD + FIRST + "oops\n" + BODY, "line 3: the row has 1 cell "),
        (CLEAN + "0.3", "line 8: .*cut short"),
        (HEAD + FIRST + '1,2,Oslo,"no\n' + BODY, "line 3: a quote is not closed"),
        (CLEAN + '1,2,Oslo,"no', "line 8: a quote is not closed"),
        (HEAD + '1,2,"two\nlines",no\n\n' + BODY + "abc,2,Oslo,no\n", 'line 11, column "größe"'),
        (HEAD + "cm,EUR,text,text\n" + BODY, 'line 2, column "größe": "cm" is no number.*units'),
        ("pay,class\n31,321.5,a\n27,852.1,b\n30,113.6,a\n", "line 1: the header has 2 names"),
        ("a,b,class\n" + BODY, "line 1: the header has 3 names, but the rows have 4"),
        (CLEAN.replace("income", "größe "), 'columns 1 and 2 .* both called "größe"'),
        ("1.5,abc,7,a\n" + "1.5,2,3,b\n2.5,3,4,a\n" * 3, "line 1 mixes words with numbers"),
        (CLEAN.replace("Oslo", "Os\0lo", 1), "line 5: there is a NUL"),
        (HEAD, "no rows"),
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("# only\n# comments\n", "no table"),
        ("\u2003\n", "no table"),
        ("a\n1\n2\n", "no features"),
    ],
)
def test_a_broken_file_is_refused_with_the_place_and_the_cause(text, message, save):
    with pytest.raises(DataError, match=message):
        load(save(text))


def test_a_fault_past_the_first_block_has_its_line(save):
    with pytest.raises(DataError, match='line 30002, column "a": "x" is no number'):
        load(save("a,class\n" + "1.5,p\n2.5,q\n" * 15_000 + "x,p\n"))


def test_tabs_within_cells_do_not_outweigh_a_delimiter_that_fits_every_row():
    data = load(io.BytesIO(b"A title\n\nfirst name,class\nw\tz,no\nw\tz,yes\n"))
    assert data.feature_names == ("first name",)


LABELS = st.text("bcdé日 ,;|\t\"'\n=", max_size=5).map(lambda text: f"w{text}z")
NUMBERS = st.floats(-1e9, 1e9) | st.integers(-5000, 5000).map(float) | st.floats(-1e300, 1e300)


@st.composite
def tables(draw):
    n = draw(st.integers(2, 8))
    columns = []
    for numeric in draw(st.lists(st.booleans(), min_size=1, max_size=4)):
        key = lambda label: "".join(label.split())  # noqa: E731
        labels = st.lists(LABELS, min_size=1, max_size=3, unique_by=key)
        cells = NUMBERS if numeric else st.sampled_from(draw(labels))
        rest = draw(st.lists(cells | st.none(), min_size=n - 1, max_size=n - 1))
        columns.append([draw(cells), *rest])
    return [*columns, [["no", "yes"][row % 2] for row in range(n)]]


@settings(max_examples=150)
@given(
    columns=tables(),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    gap=st.sampled_from(["", "NA", "?", "NaN", "null"]),
    title=st.sampled_from(["", "A title\n\n", "# comment\n"]),
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_a_random_table_in_a_random_dialect_reads_back_equal(
    columns, delimiter, decimal, quoting, end, encoding, gap, title, pack
):
    def spell(cell):
        return repr(cell).replace(".", decimal) if isinstance(cell, float) else cell or gap

    names = [f"column {position}" for position in range(len(columns) - 1)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end)
    writer.writerows([[*names, "class"], *(map(spell, row) for row in zip(*columns, strict=True))])
    file = io.BytesIO(pack((title + text.getvalue()).encode(encoding)))
    try:
        data = load(file)
    except DataError as error:
        if "nothing in the table settles it" not in str(error):
            raise
        data = load(io.BytesIO(file.getvalue()), decimal=decimal)
    assert list(data.feature_names) == names
    for feature, values, cells in zip(data.features, data.X.T, columns, strict=False):
        label = (lambda code, f=feature: f.categories[int(code)]) if feature.categories else float
        assert [None if np.isnan(value) else label(value) for value in values] == cells
    assert [data.classes[code] for code in data.y] == columns[-1]


def test_write_table_may_have_any_row_names_and_any_first_column(save):
    data = load(save('"uric_acid" "class"\n"7" 5.5 "a"\n"2" 6.5 "b"\n"4" 4.5 "a"\n'))
    assert (data.feature_names, data.X[:, 0].tolist()) == (("uric_acid",), [5.5, 6.5, 4.5])


@pytest.mark.parametrize("n_cores", [1, 3])
def test_a_long_file_keeps_its_rows_in_order_on_any_number_of_cores(save, n_cores):
    values = np.arange(120_000) / 8
    text = "a,class\n" + "".join(f"{value:.70f},c{i % 3}\n" for i, value in enumerate(values))
    with using_cores(n_cores):
        data = load(save(text), independent=True)
    assert (data.X[:, 0] == values).all()
    assert (data.y == np.arange(120_000) % 3).all()


@pytest.mark.parametrize("labels", [("'tis", "'twas"), ("it's", "5'11")])
def test_apostrophes_that_enclose_no_cell_are_text(labels, save):
    rows = "".join(f"{a},{b},{i % 2}\n" for i, (a, b) in enumerate([labels, labels[::-1]] * 3))
    assert set(load(save("a,b,class\n" + rows)).features[1].categories) == set(labels)


@pytest.mark.parametrize("delimiter", [",", ", ", ";", " "])
@pytest.mark.parametrize(
    ("quote", "labels"),
    [("", ("'80s", "'90s")), ("", ("'tis", "dogs'")), ("", ("5'", "6'")), ("'", ("x y", "z"))],
)
def test_an_apostrophe_is_text_unless_it_quotes_cells(tmp_path, delimiter, quote, labels):
    rows = [(f"{quote}{labels[i % 2]}{quote}", f"{i * i}.5", "ab"[i % 3 > 0]) for i in range(12)]
    path = tmp_path / "table.txt"
    path.write_text("".join(delimiter.join(row) + "\n" for row in [("word", "x", "class"), *rows]))
    data = load(path, categorical="word")
    assert (data.n_rows, data.features[0].categories) == (12, labels)


def test_a_quoted_word_inside_a_cell_keeps_its_apostrophes(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("note,x,class\n'a' b,1.5,no\nplain,2.5,yes\nplain,0.5,no\nplain,4.5,yes\n")
    assert load(path).features[0].categories == ("'a' b", "plain")


ROWS = "".join(f"{i * 7 % 13}.5,{i * 5 % 11},{i % 2}\n" for i in range(20))


@pytest.mark.parametrize("form", ["Na{}K", "Q1{} age", "{}x", "{0}{0}x", "1{}2"])
@pytest.mark.parametrize("mark", ":;|@%#!<[{$^/='")
def test_no_character_of_a_name_decides_the_format(mark, form, save):
    data = load(save(f"{(name := form.format(mark))},b,y\n{ROWS}"))
    assert (data.feature_names, data.n_rows) == ((name, "b"), 20)


def test_times_beside_numbers_are_no_libsvm(save):
    text = "y at\n" + "".join(f"{i % 2} {i}:30\n" for i in range(9))
    assert load(save(text), include="at").X[:2, 0].tolist() == [1800, 5400]


def test_spaces_in_quoted_text_are_no_delimiter(save):
    note = "\n\n".join(["one two three; four"] * 4)
    text = "a,note,class\n" + "".join(f'{i}.5,"{note}",{i % 2}\n' for i in range(30))
    data = load(save(text), ignore="note")
    assert (data.feature_names, data.n_rows) == (("a",), 30)


@pytest.mark.parametrize("repeat", ["t, h,class  ", "t,h,class", "\ufefft,h,class"])
def test_a_repeat_of_the_header_is_skipped_however_it_is_padded(repeat, save):
    assert load(save(f"t, h,class  \n{ROWS}{repeat}\n{ROWS}")).n_rows == 40


@pytest.mark.parametrize("target", ["2010", 2010])
def test_a_named_target_settles_that_there_is_a_header(target, save):
    rows = "".join(f"{i * 37 % 3001},{i * 53 % 2903},{i * 71 % 2801}\n" for i in range(60))
    assert load(save("1990,2000,2010\n" + rows), target).feature_names == ("1990", "2000")


def test_a_position_that_is_also_a_value_does_not_make_a_header(save):
    assert load(save("2,0.5,1\n" + ROWS), "2").n_rows == 21


def test_uneven_years_above_other_numbers_are_a_header(save):
    years = ["1850", "1860", "1900", "1950", "2000", "2001", "2002", "2010"]
    rows = np.random.default_rng(0).integers(3000, size=(9, 8)).astype(str)
    data = load(save("".join(",".join(row) + "\n" for row in [years, *rows])), -1)
    assert [*data.feature_names, data.target] == years


@pytest.mark.parametrize(("ignore", "names"), [("a", ("b",)), (2, ("a", "b")), (0, ("b", "a.2"))])
def test_of_two_columns_of_one_name_either_or_both_can_be_ignored(ignore, names, save):
    rows = "".join(f"{i % 7},{i * 3 % 5},{i % 7 / 9:.2f},{i % 2}\n" for i in range(20))
    data = load(path := save("a,b,a,class\n" + rows), ignore=ignore)
    assert data.feature_names == names
    np.testing.assert_array_equal(load_like(data, path).X, data.X)
    with pytest.raises(DataError, match='both called "b"'):
        load_like(data, save("a,b,b,class\n" + rows, "test.csv"))


def test_only_the_last_line_is_called_cut_short(save):
    with pytest.raises(DataError, match="too few; a missing value"):
        load(save(HEAD + FIRST + "1,2\n" + BODY))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("label", ["a", '"a"', '"a, or b"', '"an ""a"""'])
def test_a_table_of_more_columns_than_rows(save, label, end):
    X = np.random.default_rng(0).normal(size=(6, 20))
    X[1, 0] = X[2, 7] = X[5, 19] = np.nan
    lines = [",".join(["class", *(f"f{at}" for at in range(20))])]
    for y, row in zip([label, "z"] * 3, X.tolist(), strict=True):
        lines.append(",".join([y, *map(repr, row)]).replace("nan", ""))
    for last in (end, ""):
        data = load(save(end.join(lines) + last))
        np.testing.assert_array_equal(data.X, X)
        assert data.classes == (*next(csv.reader([label])), "z")
        assert data.y.tolist() == [0, 1] * 3


def test_a_long_row_of_a_wide_table_does_not_make_up_for_a_short_one(save):
    with pytest.raises(DataError, match="line 4: the row has 7 cells"):
        load(
            save(
                "a,b,c,d,e,class\n1,2,3,4,5,x\n2,3,4,5,6,y\n1,2,3,4,5,6,x\n1,2,3,4,y\n3,4,5,6,7,x\n"
            )
        )
