import re

import numpy as np
import pytest

from statesearch import DataError, load

N = 60
RNG = np.random.default_rng(0)
Y = ["a"] * 30 + ["b"] * 30
NOISE = RNG.normal(size=N)
SHUFFLED = RNG.permutation(N)
SCATTERED = RNG.choice(100_000, N, replace=False)


def read(name, values, **options):
    return load({name: values, "noise": NOISE, "class": Y}, **options)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("n", np.arange(N) + 1001, "row numbers"),
        ("n", np.arange(N)[::-1], "row numbers"),
        ("n", SHUFFLED, "row numbers"),
        ("customer", np.sort(SCATTERED), "row numbers"),
        ("Unnamed: 0", np.arange(N) % 30, "row numbers"),
        ("PassengerId", SCATTERED, "an identifier"),
        ("Sample code number", SCATTERED, "an identifier"),
        ("patient_id", SHUFFLED // 3, "--row-groups patient_id"),
        ("name", [f"s{min(i, 57)}" for i in SHUFFLED], "an identifier"),
        ("ticket", [f"A/{i}" if i % 4 else str(i) for i in SCATTERED], "an identifier"),
        ("molecule", [f"m{i // 3}" for i in range(N)], "fixes the target.*--row-groups molecule"),
        ("note", [f"it was seen on day {i}, and fine" for i in range(N)], "free text"),
        ("day", [f"2024-01-{1 + i % 9:02}" for i in range(N)], "dates.*--time day"),
        ("visit date", 20240101 + SHUFFLED % 20, "dates"),
        ("empty", [None] * N, "no values"),
    ],
)
def test_a_spoiling_column_is_left_out_with_its_reason_and_can_be_put_back(name, values, reason):
    data = read(name, values)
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


def test_a_table_of_identifiers_only_says_why_nothing_is_left():
    with pytest.raises(DataError, match=r'no features.*"id" \(row numbers\).*--include'):
        load({"id": np.arange(N), "class": Y})
