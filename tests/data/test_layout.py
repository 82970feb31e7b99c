"""Rows that are about the table are skipped, and no others."""

import io

import numpy as np
import pandas as pd
import pytest

from statesearch import load
from tests.data.tables import assert_same

RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame(
    {
        "region": RNG.choice(["north", "south", "west"], 30),
        "staff": RNG.integers(2, 40, 30),
        "sales": RNG.uniform(10, 900, 30),
    }
)
STAFF, SALES = SHOPS["staff"].sum(), SHOPS["sales"].sum()
CLEAN = SHOPS.to_csv(index=False, float_format="%.1f")


def read(text):
    return load(io.BytesIO(text.encode()), -1)


@pytest.mark.parametrize(
    "below",
    [
        f"Total,{STAFF},{SALES:.1f}",
        f"Gesamtergebnis,{STAFF},{SALES:.1f}",
        f"\n,{STAFF},{SALES:.1f}",
        f"All,{STAFF / 30:.1f},{SALES:.0f}",
        f",Total,{SALES:.1f}",
        "Mean,20.1,450.3\nSD,10.2,250.1",
        f"Totale,{STAFF},{SALES:.1f}\nAverage,20.1,450.3\nSource: the tills,,",
    ],
)
def test_totals_are_skipped_whatever_they_are_called(below):
    data = read(f"{CLEAN}{below}\n")
    assert_same(data, read(CLEAN))
    assert "totals or notes" in data.notices[0]


def test_totals_are_skipped_in_a_workbook(tmp_path):
    total = pd.DataFrame({"region": ["All"], "staff": [STAFF], "sales": [SALES]})
    pd.concat([SHOPS, total]).to_excel(tmp_path / "shops.xlsx", index=False)
    assert load(tmp_path / "shops.xlsx", "sales").n_rows == 30


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "east,9000,80000\n",
        CLEAN + "north,,\n",
        "dose,class\n" + "".join(f"{2**i},{i % 2}\n" for i in range(31)),
        "a,b,class\n" + "".join(f"{int(i < 3)},{i % 4},c{i % 2}\n" for i in range(30)) + "3,1,c1\n",
    ],
    ids=["outlier", "gaps", "doubling", "sum by chance"],
)
def test_a_last_row_of_data_is_kept(text):
    data = read(text)
    assert data.n_rows + data.origin.rows_left_out == 31


ANSWERS = "".join(
    f"{RNG.choice(['agree', 'disagree'])},{RNG.integers(1, 6)},{RNG.choice(['no', 'yes'])}\n"
    for _ in range(30)
)


def test_the_questions_under_the_header_of_a_survey_are_skipped():
    ids = ",".join(f'"{{""ImportId"":""QID{i}""}}"' for i in range(3))
    data = read(f"Q1,Q2,Q3\nI like it,How often?,I would buy\n{ids}\n{ANSWERS}")
    assert_same(data, read(f"Q1,Q2,Q3\n{ANSWERS}"))
    assert data.notices == ('skipped 2 more lines of headings, from "I like it"',)


@pytest.mark.parametrize("first", ["unsure,NA,yes", "unsure,3,maybe"])
def test_a_first_row_with_rare_answers_is_kept(first):
    assert read(f"Q1,Q2,Q3\n{first}\n{ANSWERS}").n_rows == 31


@pytest.mark.parametrize("label", ["north", "shop {}"])
def test_an_ordinary_last_row_is_no_total_because_a_count_adds_up(label):
    rows = [f"{label.format(i)},{int(i % 5 == 0)},{i % 7}.5\n" for i in range(30)]
    assert read("place,faults,sales\n" + "".join(rows) + f"{label.format(30)},6,2.5\n").n_rows == 31
