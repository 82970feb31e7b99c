import csv
import io

import pytest

from statesearch.output.csv_writer import write_csv


def written(cell):
    write_csv(file := io.StringIO(newline=""), [[cell, "end"]])
    ((found, _),) = csv.reader(io.StringIO(file.getvalue(), newline=""))
    return found


@pytest.mark.parametrize(
    "cell", ["=A1", " =A1", "\t1", "-A1", "+1+1", "@x(1)", "-1*SUM(A1)", "'=A1"]
)
def test_what_a_spreadsheet_would_run_gets_an_apostrophe(cell):
    assert written(cell) == "'" + cell


@pytest.mark.parametrize(
    "cell", ["-1.5e-3", "+2", "-1,5", "-$3", "-5 kg", "+", "+/-", "a=b", "a\r=A1"]
)
def test_numbers_signs_and_plain_text_are_untouched(cell):
    assert written(cell) == cell
