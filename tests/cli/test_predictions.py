from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import statesearch as ss

SELECT = ("select", "known.csv", "--strategy", "sfs", "--size", "1")
PREDICT = ("--predict", "new.csv", "--predictions", "said.csv")


@pytest.fixture
def tables(command):
    rng = np.random.default_rng(0)
    known = pd.DataFrame({"noise": rng.normal(size=60), "height": rng.normal(size=60)})
    known.assign(label=np.where(known.height > 0, "=tall", "short")).to_csv(
        "known.csv", index=False
    )
    Path("new.csv").write_text("other,height\na,1.5\nb,-1.5\nc,1.25\n")


@pytest.mark.parametrize(
    "flags", [(), ("--outer-folds", "0"), ("--evaluator", "cfs", "--judge", "tree")]
)
def test_a_new_table_is_predicted_from_the_chosen_columns(command, tables, flags):
    printed = command(*SELECT, *PREDICT, *flags)
    said = pd.read_csv("said.csv")
    assert list(said) == ["label", "P(label==tall)", "P(label=short)"]
    assert said.label.tolist() == ["'=tall", "short", "'=tall"]
    assert (said["P(label=short)"] > 0.5).tolist() == [False, True, False]
    assert f"3 predictions by {'tree' if '--judge' in flags else 'knn'}" in printed.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (PREDICT[:2], "go together"),
        (("--predict", "absent.csv", *PREDICT[2:]), "absent.csv"),
        ((*PREDICT[:3], "said.xlsx"), ".csv or .tsv"),
        ((*PREDICT[:3], "new.csv"), "new.csv"),
    ],
)
def test_what_cannot_be_predicted_is_refused_before_the_search(command, tables, flags, message):
    printed = command(*SELECT, *flags, status=2)
    assert message in printed.err
    assert not printed.out


def test_a_new_table_that_lacks_a_chosen_column_costs_no_result(command, tables):
    Path("new.csv").write_text("other,noise\na,1.5\nb,2.5\n")
    printed = command(*SELECT, *PREDICT, "--save", "result.json", status=2)
    assert "height" in printed.err.splitlines()[-1]
    assert ss.Result.load("result.json").features == ["height"]


def test_a_new_table_in_other_units_is_remarked_on(command, tables):
    Path("new.csv").write_text("height\n150\n180\n")
    assert "are the units the same?" in command(*SELECT, *PREDICT).err


def test_the_predictions_keep_the_identifiers_as_they_were_written(command, tables):
    known = pd.read_csv("known.csv")
    known.insert(0, "patient_id", [f"{7 * at:05}" for at in range(60)])
    known.to_csv("known.csv", index=False)
    Path("new.csv").write_text("height,patient_id\n1.5,00901\n-1.5,00902\n")
    command(*SELECT, *PREDICT)
    said = pd.read_csv("said.csv", dtype=str)
    assert list(said)[:2] == ["patient_id", "label"]
    assert said.patient_id.tolist() == ["00901", "00902"]
