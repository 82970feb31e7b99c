"""What release 0.1 stored still opens, and resumes to the same answer."""

import json
import shutil
from pathlib import Path

import pytest

import statesearch as ss

FOLDER = Path(__file__).parent
CALLS = json.loads((FOLDER / "calls.json").read_text())


def check(result, expected):
    graph = result.graph()
    assert (result.features, len(result.states)) == (expected["features"], expected["states"])
    assert result.score == pytest.approx(expected["score"], rel=1e-9)
    assert graph.number_of_edges() == expected["edges"]


@pytest.mark.parametrize("name", CALLS)
def test_a_stored_result_opens_and_survives_being_stored_again(name, tmp_path):
    result = ss.Result.load(FOLDER / f"{name}.json")
    check(result, CALLS[name])
    result.save(tmp_path / "again.json")
    assert ss.Result.load(tmp_path / "again.json").summary() == result.summary()


@pytest.mark.parametrize("name", CALLS)
def test_a_journal_resumes(name, tmp_path):
    journal = shutil.copyfile(FOLDER / f"{name}.journal", tmp_path / "journal")
    call = {"strategy": "best-first", "evaluator": "knn"} | CALLS[name]["call"]
    before = journal.read_bytes()
    result = ss.select(**call, journal=journal)
    assert result.features == CALLS[name]["features"]
    assert result.score == pytest.approx(CALLS[name]["score"], rel=1e-9)
    assert journal.read_bytes().startswith(before)
