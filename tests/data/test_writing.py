import csv
import io
import os
import subprocess
import sys

import arff
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pyarrow import parquet

from statesearch import FileError, OptionError, load
from statesearch.data.writing import check_output, write_selection
from tests.data.tables import assert_same

FORMATS = ["csv", "tsv", "CSV.gz", "tsv.bz2", "xlsx", "parquet", "arff", "arff.gz"]


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("kind", ["file", "stream", "frame", "example", "array", "some rows"])
def test_what_is_written_reads_back_as_the_selection(kind, extension, orchard, tmp_path):
    data = {
        "file": lambda: load(orchard),
        "stream": lambda: load(io.BytesIO(orchard.read_bytes())),
        "frame": lambda: load(pd.read_csv(orchard)),
        "example": lambda: load("iris"),
        "array": lambda: load(np.random.default_rng(0).normal(size=(9, 5)).astype("f4")),
        "some rows": lambda: load(orchard).take_rows(np.arange(12)),
    }[kind]()
    path = tmp_path / f"out.{extension}"
    write_selection(data, [3, 0], path)
    assert_same(load(path, data.target), data.take_features([0, 3]))


def test_cells_are_written_as_they_were_with_identifiers_and_unlabelled_rows(save, tmp_path):
    text = "id;a;day;class\n007;1,50;2024-01-01;Yes\n008;NA;2024-01-02;no \n009;2;2024-01-03;\n"
    write_selection(load(save(text)), [0], tmp_path / "out.csv")
    written = (tmp_path / "out.csv").read_text()
    assert written == "id;a;class\n007;1,50;Yes\n008;NA;no \n009;2;\n"


def test_the_groups_are_written_too(orchard, tmp_path):
    write_selection(load(orchard, row_groups="région"), [0], tmp_path / "out.csv")
    header = next(csv.reader((tmp_path / "out.csv").read_text("utf-8").splitlines()))
    assert header == ["tree_id", "région", "height", "class"]


def test_in_a_workbook_text_stays_text_and_numbers_keep_every_digit(save, tmp_path):
    text = "id,=name,x,class\n007,=1+1,0.30000000000000004,1\n008,{=A1},2,0\n"
    write_selection(load(save(text)), [0, 1], tmp_path / "out.xlsx")
    rows = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active)
    assert [[cell.value for cell in row] for row in rows] == [
        ["id", "=name", "x", "class"],
        ["007", "=1+1", 0.30000000000000004, 1],
        ["008", "{=A1}", 2, 0],
    ]
    assert "f" not in {cell.data_type for row in rows for cell in row}


def test_another_reader_takes_the_arff(save, tmp_path):
    text = 'a b;n;class\nit\'s 5%;1,5;Yes\n?;;yes\n"x\ty";2;0\nz;3;yes\n'
    write_selection(load(save(text)), [0, 1], tmp_path / "out.arff")
    found = arff.loads((tmp_path / "out.arff").read_text())
    assert found["data"][:3] == [["it's 5%", 1.5, "yes"], [None, None, "yes"], ["x\ty", 2, "0"]]


def test_the_input_is_never_overwritten_by_any_of_its_names(orchard, save, tmp_path, monkeypatch):
    path = save(orchard.read_bytes())
    (tmp_path / "soft.csv").symlink_to(path)
    os.link(path, tmp_path / "hard.csv")
    monkeypatch.chdir(tmp_path)
    with path.open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        sources = [load("-"), load(path), load("soft.csv"), load(load(path), "height")]
    for data in sources:
        for name in ("table.csv", "soft.csv", "hard.csv"):
            with pytest.raises(FileError, match="is the input"):
                write_selection(data, [0], name)
    assert path.read_bytes() == orchard.read_bytes()


def test_a_bad_destination_is_refused_before_anything_is_written(tmp_path):
    data = load("iris")
    with pytest.raises(OptionError, match=r"\.csv, \.tsv"):
        check_output(data, tmp_path / "out.doc")
    with pytest.raises(FileError, match="no folder"):
        check_output(data, tmp_path / "missing" / "out.csv")
    with pytest.raises(OptionError, match="no feature 4"):
        write_selection(data, [4], tmp_path / "out.csv")
    check_output(data, tmp_path / "out.csv")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("extension", ["xlsx", "parquet"])
def test_a_numeric_feature_keeps_its_leading_zeros_and_long_digits(tmp_path, extension):
    text = b"zip,serial,class\n01234,610635093128706641,a\n99501,7,b\n"
    write_selection(load(io.BytesIO(text)), [0, 1], path := tmp_path / f"out.{extension}")
    is_sheet = extension == "xlsx"
    frame = (
        pd.read_excel(path, dtype=object, engine="openpyxl") if is_sheet else pd.read_parquet(path)
    )
    assert frame.iloc[0].tolist() == ["01234", "610635093128706641", "a"]


@pytest.mark.parametrize("extension", ["csv", "tsv"])
@pytest.mark.parametrize("delimiter", ";\t")
@pytest.mark.parametrize(("cell", "value"), [("1.234", 1234), ("1,234", 1.234)])
def test_a_number_keeps_its_meaning_without_the_column_that_settled_it(
    cell, value, delimiter, extension, save, tmp_path
):
    data = load(save(f"a;b;class\n{cell};0,5;x\n7;1;y\n;2;y\n".replace(";", delimiter)))
    write_selection(data, [0], path := tmp_path / f"out.{extension}")
    np.testing.assert_array_equal(load(path).X[:, 0], [value, 7, np.nan])


def test_types_survive_in_parquet_and_workbooks(tmp_path):
    frame = pd.DataFrame(
        {
            "flag": [True, False, True],
            "count": pd.array([1, None, 3], "Int64"),
            "single": np.array([29.1, 2, 3], "f4"),
            "class": pd.array([0, 1, None], "Int64"),
        }
    )
    frame.to_parquet(tmp_path / "in.parquet")
    for name in ("out.parquet", "out.xlsx"):
        write_selection(load(tmp_path / "in.parquet"), range(3), tmp_path / name)
    assert parquet.read_table(tmp_path / "out.parquet").equals(
        parquet.read_table(tmp_path / "in.parquet")
    )
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value is True


def test_a_gap_does_not_turn_numbered_classes_into_text(save, tmp_path):
    write_selection(load(save("a,class\n1,0\n2,1\n3,NA\n")), [0], tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["class"].to_pylist() == [0, 1, None]


@pytest.mark.parametrize("extension", ["csv", "tsv"])
def test_no_text_runs_as_a_formula_and_all_reads_back_equal(extension, tmp_path):
    labels = ["=1+1", "@SUM(1)", "-2+3", "+cmd|x", "'=1", "+", "-", "plain"]
    data = load({"=name": labels * 2, "x": np.arange(-16, 0) / 4, "class": ["=a", "b"] * 8})
    write_selection(data, [0, 1], path := tmp_path / f"out.{extension}")
    rows = list(csv.reader(path.read_text().splitlines(), delimiter=",\t"[extension == "tsv"]))
    written = ["'=name", "'=1+1", "'@SUM(1)", "'-2+3", "'+cmd|x", "''=1", "+", "-", "plain"]
    assert ([row[0] for row in rows[:9]], rows[2][1]) == (written, "-3.75")
    assert_same(load(path), data)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_a_full_disk_is_an_error_that_leaves_no_file(extension, tmp_path):
    pytest.importorskip("resource")
    code = (
        "import resource, sys, statesearch as ss; from statesearch.data.writing import *;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000));"
        "write_selection(ss.load('wine'), range(13), sys.argv[1])"
    )
    command = [sys.executable, "-B", "-c", code, tmp_path / f"out.{extension}"]
    shown = subprocess.run(command, capture_output=True, text=True).stderr
    assert "FileError: cannot write" in shown
    assert list(tmp_path.iterdir()) == []
