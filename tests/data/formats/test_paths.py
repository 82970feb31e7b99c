import contextlib
import datetime
import gzip
import io
import pickle
import subprocess
import sys
import tracemalloc

import arff
import numpy as np
import openpyxl
import pandas as pd
import psutil
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from statesearch import DataError, FileError, OptionError, StateSearchError, load
from statesearch.data import limits
from statesearch.data.load import load_like
from tests.data.tables import NAMES, ROWS, as_text, assert_is_the_table

TYPED = [[float(a), float(b) if b else None, c, d] for a, b, c, d in ROWS]
FRAME = pd.DataFrame(TYPED, columns=NAMES)
MATRIX = np.array([[0.1, 0, 3], [0, 0, 2], [2.5, 0, 1], [4, 0, 0]])
Y = np.array([1, -1, 1, -1])
ATTRIBUTES = [
    ("größe", "REAL"),
    ("income", "NUMERIC"),
    ("city", ["Oslo", "Köln", "New York", "unused"]),
    ("class", ["yes", "no"]),
]


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def as_arff(rows):
    return arff.dumps({"relation": "r", "attributes": ATTRIBUTES, "data": rows}).encode()


def as_stream(file):
    table = pa.Table.from_pandas(FRAME)
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, max_chunksize=4)


TABLES = {
    "excel": workbook(data=[NAMES, *TYPED]),
    "excel with text cells": workbook(data=[NAMES, *ROWS]),
    "excel with margins": workbook(data=[["Title"], [], *([None, *r] for r in [NAMES, *TYPED])]),
    "excel behind a cover": workbook(cover=[["About"], ["x"]], data=[NAMES, *TYPED]),
    "parquet": written(FRAME.to_parquet),
    "parquet with an index": written(FRAME.set_axis([5, 3, 9, 1, 0, 2]).to_parquet),
    "feather": written(FRAME.to_feather),
    "arrow stream": written(as_stream),
    "arff": as_arff(TYPED),
    "sparse arff": as_arff(
        [{i: v for i, v in enumerate(r) if v not in ("Oslo", "yes")} for r in TYPED]
    ),
    "gzipped arff": gzip.compress(as_arff(TYPED)),
    "csv": as_text().encode(),
}
MATRICES = {
    "npy": written(lambda file: np.save(file, np.column_stack([MATRIX, Y]))),
    "npz": written(lambda file: np.savez_compressed(file, X=MATRIX, y=Y)),
    "npz by position": written(lambda file: np.savez(file, MATRIX, Y)),
    "sparse npz": written(lambda f: sparse.save_npz(f, sparse.csr_array(np.c_[MATRIX, Y]))),
    "mat": written(lambda file: savemat(file, {"X": MATRIX, "Y": Y[:, None]})),
    "version 4 mat": written(lambda file: savemat(file, {"X": MATRIX, "Y": Y}, format="4")),
    "sparse mat": written(lambda file: savemat(file, {"X": sparse.csc_array(MATRIX), "Y": Y})),
    "libsvm": written(lambda file: dump_svmlight_file(MATRIX, Y, file, zero_based=False)),
    "libsvm from 0": written(lambda file: dump_svmlight_file(MATRIX, Y, file, comment="made up")),
}


@pytest.mark.parametrize("form", TABLES)
def test_every_format_gives_the_same_table_whatever_the_files_name(form, save):
    assert_is_the_table(load(save(TABLES[form], "no-extension")))


@pytest.mark.parametrize("form", MATRICES)
def test_every_matrix_format_keeps_every_column(form, save):
    data = load(save(MATRICES[form], "no-extension"))
    np.testing.assert_array_equal(data.X, MATRIX)
    assert [int(data.classes[code]) for code in data.y] == Y.tolist()


def test_matlab_labels_may_be_text(save):
    for labels in (np.array(["b", "a", "b", "a"]), np.array(["b", "a", "b", "a"], dtype=object)):
        data = load(save(written(lambda file, y=labels: savemat(file, {"X": MATRIX, "Y": y}))))
        assert (data.classes, data.y.tolist()) == (("a", "b"), [1, 0, 1, 0])


def test_a_sheet_is_chosen_by_name_or_position(save):
    path = save(workbook(small=[["a", "class"], [1.5, "x"], [2, "y"]], big=[NAMES, *TYPED]))
    assert '"small"' in load(path).notices[0]
    assert load(path, sheet="Small").n_rows == load(path, sheet=0).n_rows == 2
    with pytest.raises(OptionError, match='did you mean "small"'):
        load(path, sheet="smal")
    with pytest.raises(OptionError, match="is for workbooks"):
        load(save(as_text()), sheet="big")


def test_a_workbooks_dates_truth_values_and_errors_are_typed(save):
    rows = [
        [datetime.date(2024, 1, 1 + i), i < 2, [1.5, "#DIV/0!"][i == 1], i % 2] for i in range(4)
    ]
    data = load(save(workbook(data=[["day", "ok", "x", "class"], *rows])), time="day")
    np.testing.assert_array_equal(data.X.T, [[1, 1, 0, 0], [1.5, np.nan, 1.5, 1.5]])
    assert np.diff(data.time).tolist() == [86400] * 3


def test_arff_as_weka_takes_it(save):
    data = load(
        save(
            "% note\n@RELATION\tr\n@attribute\tn\tINTEGER % a count\n"
            "@attribute day date 'yyyy-MM-dd'\n@attribute 'a b'{'it\\'s', 'x, 5%', NA}\n"
            "@attribute class{1,2}\n@DATA\n"
            "2.5, 2024-01-01, 'x, 5%', 1 % first\n\n3,?,NA,2\n?\t2024-01-03\t?\t1\n"
        )
    )
    np.testing.assert_array_equal(data.X, [[2.5, 1], [3, 0], [np.nan, np.nan]])
    assert data.features[1].categories == ("NA", "x, 5%")
    assert [column.name for column in data.left_out] == ["day"]


def test_standard_input_is_read():
    code = "import statesearch; print(statesearch.load('-'))"
    shown = subprocess.check_output([sys.executable, "-c", code], input=TABLES["gzipped arff"])
    assert shown.startswith(b"standard input: 6 rows, 3 features")


ARFF = "@relation r\n@attribute x numeric\n@attribute class {a,b}\n@data\n1,a\n"
REFUSED = {
    "a PDF": b"%PDF-1.7\n",
    "an image": b"\x89PNG\r\n\x1a\n",
    "HTML": b"<!DOCTYPE html><html>",
    "JSON": b'[{"a": 1, "b": 2},\n{"a": 2, "b": 3}]',
    "an SPSS file": b"$FL2@(#) IBM SPSS STATISTICS 64-bit\x02\0\0\0\x8f\x90",
    "a Stata file": written(FRAME.set_axis(list("abcd"), axis=1).to_stata),
    "R's objects": gzip.compress(b"X\n\0\0\0\3\0\4\3\1"),
    "a GEO series": gzip.compress(b'!Series_title\t"Tumours"\n!Sample_title\t"a"\t"b"\n'),
    "Matrix Market": b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 5\n2 2 6\n",
    "a pickle": pickle.dumps([1, 2]),
    "no table: it is neither": bytes(range(256)) * 4,
    "Python objects": written(lambda file: np.save(file, np.array([[{}, 1]], dtype=object))),
    'features as X.*"p", "q"': written(lambda file: np.savez(file, p=MATRIX, q=Y)),
    "X has 3 rows": written(lambda file: np.savez(file, X=MATRIX.T, y=Y)),
    "npz: it may be damaged": written(
        lambda file: np.savez(
            file, format="csr", shape=[1, 2], data=[1.0], indices=[10**8], indptr=[0, 1]
        )
    ),
    "is locked": b"\xd0\xcf\x11\xe0" + bytes(600) + "EncryptedPackage".encode("utf-16-le"),
    "only 1 of 2 rows have a qid": b"1 qid:1 1:2\n0 1:3\n",
    "version 7.3": b"MATLAB 7.3 MAT-file, Platform",
    "gzip: it may be damaged or cut short": TABLES["gzipped arff"][:-9],
    "line 3: .* index:value": b"1 1:2 2:3\n-1 1:1\n1 2:3 1:2\n-1 1:4\n",
    'line 6, column "class": "c" is not among': ARFF + "2,c\n",
    'line 6, column "x": "two" is no number': ARFF + "two,b\n",
    "line 6: the row has 3 values": ARFF + "2,b,3\n",
    "line 6: there is no attribute 2": ARFF + "{2 b}\n",
    "no @data": ARFF[:-11],
    'row 4, column "größe": "tall"': workbook(
        data=[NAMES, *TYPED[:2], ["tall", 1, "x", "no"], *TYPED]
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(message, save):
    with pytest.raises(DataError, match=message):
        load(save(REFUSED[message]))


def test_a_missing_file_names_its_nearest_neighbour(save):
    folder = save("", "wine.csv").parent
    with pytest.raises(FileNotFoundError, match=r'did you mean "wine\.csv"'):
        load(folder / "wien.csv")
    with pytest.raises(FileError, match='did you mean "breast-cancer"'):
        load("breast_cancer")
    with pytest.raises(FileError, match="cannot read"):
        load(folder)


@pytest.mark.parametrize(
    ("unit", "limit", "message"),
    [
        (b"0,0,0,1\n", {"MAX_BYTES": 20 * 10**6}, r"limit of 0\.02 GB"),
        (b"0,0,0,1\n", {"MAX_CELLS": 10**7}, "10,000,000 stored values"),
        (b"\0" * 8, {}, "line is longer"),
    ],
)
def test_a_compressed_file_past_a_limit_is_refused_without_being_held(
    unit, limit, message, save, monkeypatch
):
    path = save(gzip.compress(unit * 2**17) * 500)
    for name, value in limit.items():
        monkeypatch.setattr(limits, name, value)
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2 * 10**8
    finally:
        tracemalloc.stop()


def test_small_files_that_stand_for_huge_tables_are_refused(save):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    declared = "".join(f"@attribute a{i} string\n" for i in range(10_000))
    for content in (
        written(book.save),
        b"1 1:1\n0 900000000:1\n",
        "@relation r\n" + declared + "@data\n" + "{}\n" * 60_000,
        written(lambda file: sparse.save_npz(file, sparse.coo_array((10**9, 2)))),
    ):
        with pytest.raises(DataError, match="the limits are"):
            load(save(content))


def test_a_table_too_large_for_the_free_memory_is_refused(save, monkeypatch):
    little = psutil.virtual_memory()._replace(available=100)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: little)
    with pytest.raises(DataError, match="of memory"):
        load(save(as_text()))


@settings(max_examples=300)
@given(
    st.binary(max_size=200)
    | st.text("01.,;-e \t\n\r\"'#a:{}@\\é", max_size=60).map(str.encode)
    | st.text("01,?a {}'\n%", max_size=20).map(lambda body: (ARFF + body).encode())
)
def test_random_bytes_give_a_table_or_our_error(content):
    with contextlib.suppress(StateSearchError):
        assert np.isfinite(np.nan_to_num(load(io.BytesIO(content)).X, posinf=np.inf)).all()


@pytest.mark.parametrize("form", [*TABLES, *MATRICES])
def test_a_truncated_file_gives_some_of_its_rows_or_our_error(form):
    content = {**TABLES, **MATRICES}[form]
    n_cuts = 1 if form.endswith("mat") else 40  # Each MATLAB file starts a process.
    for size in range(len(content) - 9, 0, -1 - len(content) // n_cuts):
        with contextlib.suppress(StateSearchError):
            assert load(io.BytesIO(content[:size])).n_rows <= 6


def test_a_cell_merged_down_several_rows_fills_them(tmp_path):
    frame = pd.DataFrame({"site": list("ppqqq"), "arm": list("xyxyx"), "class": list("ababb")})
    frame.set_index(["site", "arm"]).to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    assert load(tmp_path / "t.xlsx").X[:, 0].tolist() == [0, 0, 1, 1, 1]


def test_a_folder_of_parquet_partitions_is_one_table(tmp_path):
    FRAME.to_parquet(tmp_path / "parts", partition_cols=["class"])
    data = load(tmp_path / "parts")
    assert sorted(
        zip(data.X[:, 0], [data.classes[code] for code in data.y], strict=True)
    ) == sorted((row[0], row[3]) for row in TYPED)


def test_libsvms_queries_group_the_rows(save):
    path = save("1 qid:7 1:0.5\n0 qid:7 2:1\n1 qid:3 1:2\n0 qid:3 1:4\n")
    data = load(path)
    assert (data.feature_names, data.row_groups.tolist()) == (("x1", "x2"), [1, 1, 0, 0])
    assert load_like(data, save("1 qid:9 1:1\n0 qid:7 1:3\n", "test")).row_groups.tolist() == [2, 1]


def test_a_matlab_file_with_a_damaged_type_tag_is_an_error(save):
    content = bytearray(MATRICES["mat"])
    tag = content.index(b"\x09\0\0\0\x60\0\0\0")  # 96 bytes of doubles
    content[tag : tag + 2] = b"\xf0\xff"
    with pytest.raises(DataError, match="damaged"):
        load(save(bytes(content)))
