import re

import numpy as np
import pandas as pd
import pytest

from statesearch import DataError, load, select
from tests.data.tables import as_file

N = 60
RNG = np.random.default_rng(0)
Y = ["a"] * 30 + ["b"] * 30
NOISE = RNG.normal(size=N)
SHUFFLED = RNG.permutation(N)
SCATTERED = RNG.choice(100_000, N, replace=False)


def read(name, values, **options):
    return load(as_file({name: values, "noise": NOISE, "class": Y}), **options)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", np.arange(N) + 1001, "row numbers"),
        ("n", np.arange(N)[::-1], "row numbers"),
        ("n", SHUFFLED, "row numbers"),
        ("customer", np.sort(SCATTERED), "an identifier"),
        ("key", np.sort(SCATTERED), "row numbers"),
        ("Unnamed: 0", np.arange(N) % 30, "row numbers"),
        ("PassengerId", SCATTERED, "an identifier"),
        ("Sample code number", SCATTERED, "an identifier"),
        ("PATID", SCATTERED, "an identifier"),
        ("EmployeeNumber", SCATTERED, "an identifier"),
        ("subject", SHUFFLED // 3, "--row-groups subject"),
        ("X", 1000 + SHUFFLED + SHUFFLED // 4, "row numbers"),
        ("pressure", [f"{100 + i}/{60 + i % 7}" for i in SHUFFLED], 'like "100/60".*own'),
        ("patient_id", SHUFFLED // 3, "--row-groups patient_id"),
        ("name", [f"s{min(i, 57)}" for i in SHUFFLED], "an identifier"),
        ("ticket", [f"A/{i}" if i % 4 else str(i) for i in SCATTERED], "an identifier"),
        ("note", [f"it was seen on day {i}, and fine" for i in range(N)], "free text"),
        ("day", [f"2024-01-{1 + i % 9:02}" for i in range(N)], "dates.*--time day"),
        ("visit date", 20240101 + SHUFFLED % 20, "dates"),
        ("empty", [None] * N, "no values"),
    ],
)
def test_a_spoiling_column_is_left_out_with_its_reason_and_can_be_put_back(name, values, reason):
    data = read(name, values, independent=True)
    assert data.feature_names == ("noise",)
    assert data.left_out[0].name == name
    assert re.search(reason, data.left_out[0].reason)
    assert read(name, values, include=[name]).feature_names == (name, "noise")
    assert read(name, values, include="*").left_out == ()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", SCATTERED),
        ("depth", np.sort(NOISE)),
        ("lipid", SCATTERED),
        ("URIC_ACID", SCATTERED),
        ("NO", SHUFFLED // 2),
        ("sales_to_date", SCATTERED + 10_000),
        ("weight", [f"{i + 40}.5kg" for i in SHUFFLED]),
        ("price index", SCATTERED),
        ("Reynolds number", SCATTERED),
        ("store_id", SHUFFLED % 3),
        ("constant", [7] * N),
        ("country", [f"c{i % 15}" for i in range(N)]),
        ("odour", [f"o{i // 10}" for i in range(N)]),
    ],
)
def test_a_real_feature_is_kept(name, values):
    assert read(name, values).feature_names == (name, "noise")


def test_labels_that_fix_the_class_are_kept_with_a_notice():
    data = read("product", [f"m{i // 3}" for i in range(N)])
    assert (data.feature_names, data.row_groups) == (("product", "noise"), None)
    assert "--row-groups product" in data.notices[0]
    assert select(data).features == ["product"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("specimen", np.arange(N) + 1),
        ("n", SHUFFLED),
        ("heat", np.arange(N) + 20),
        ("subject", SHUFFLED // 3),
        ("mouse", SHUFFLED // 3),
    ],
)
def test_a_frame_is_screened_as_its_file_is(name, values):
    frame, file = load(pd.DataFrame({name: values, "noise": NOISE, "class": Y})), read(name, values)
    assert (frame.left_out, frame.notices) == (file.left_out, file.notices)
    assert frame.fingerprint == file.fingerprint


def test_a_table_of_identifiers_only_says_why_nothing_is_left():
    with pytest.raises(DataError, match=r'no features.*"id" \(row numbers\).*--include'):
        load({"id": np.arange(N), "class": Y})


def test_row_numbers_with_gaps_are_left_out_in_any_column():
    table = {"noise": NOISE, "n": np.arange(N) + 1001, "class": [*Y[:9], None, *Y[10:]]}
    assert load(as_file(table)).feature_names == ("noise",)
    assert load(as_file(table | {"n": np.delete(np.arange(N + 1), 7)})).feature_names == ("noise",)


def test_an_index_in_front_does_not_shield_an_identifier():
    data = load(
        as_file({"Unnamed: 0": np.arange(N), "k": np.sort(SCATTERED), "noise": NOISE, "class": Y})
    )
    assert data.feature_names == ("noise",)


def test_a_rank_among_the_features_is_kept():
    assert load(as_file({"noise": NOISE, "rank": SHUFFLED + 1, "class": Y})).left_out == ()


@pytest.mark.parametrize("spread", [10, 100, 1000, 10_000])
def test_a_first_column_of_measured_integers_is_kept(spread):
    rng = np.random.default_rng(spread)
    for _ in range(40):
        assert read("amount", rng.normal(scale=spread, size=N).round()).left_out == ()


def test_integers_that_may_be_day_numbers_are_kept_with_a_notice():
    days = 45_000 + SCATTERED % 40
    assert "may be a spreadsheet's dates" in read("picked", days).notices[0]
    assert read("picked", days, numeric="picked").notices == read("pay", SCATTERED).notices == ()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("heat", np.arange(N) + 20),
        ("heat", SHUFFLED + 20),
        ("Jahr", 2020 - np.arange(N)),
        ("dose (mg)", np.arange(N)),
    ],
)
def test_a_measurement_in_steps_of_one_is_kept(name, values):
    assert read(name, values).feature_names == (name, "noise")


@pytest.mark.parametrize(("name", "first"), [("Zeile", 1), ("Kundennummer", 1001), ("No.", 77)])
def test_a_count_from_one_or_under_a_counters_name_numbers_the_rows(name, first):
    assert read(name, np.arange(N) + first).left_out[0].kind == "row numbers"
