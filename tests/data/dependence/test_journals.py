"""Journals that release 0.2 wrote, of tables that it stored or grouped in another way."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import statesearch as ss

RNG, SUBJECT = np.random.RandomState(0), np.arange(240) // 4
X, Y = RNG.normal(size=(60, 5))[SUBJECT], RNG.randint(2, size=60)[SUBJECT]
NOISE = RNG.normal(size=(240, 5))
TABLES = {
    "sparse": (sparse.csr_array(NOISE * (NOISE > 0.5)), Y),
    "near-copies": (X + 0.02 * NOISE, Y),
    "one-column-apart": (np.column_stack([X.round(), NOISE[:, 0]]).round(2), Y),
    "labels": {
        "product": [f"p{at // 3}" for at in SUBJECT],
        "a": NOISE[:, 0],
        "y": SUBJECT // 3 % 2,
    },
    "counter": {"a": NOISE[:, 0], "specimen": np.arange(240) + 1, "y": Y},
}


def resume(name, folder, **keywords):
    stored = Path(__file__).parent / "journals" / f"{name}.journal"
    journal = shutil.copyfile(stored, folder / "journal")
    try:
        return ss.select(
            ss.load(TABLES[name], **keywords), "sfs", "knn", max_size=2, journal=journal
        )
    finally:
        assert journal.read_bytes() == stored.read_bytes()


@pytest.mark.parametrize(
    ("name", "keywords", "score"),
    [
        ("sparse", {}, 138 / 240),
        ("near-copies", {}, 161 / 240),
        ("labels", {"row_groups": "product"}, 112 / 240),
        ("counter", {"include": "specimen"}, 215 / 240),
    ],
)
def test_it_resumes_with_nothing_left_to_score(name, keywords, score, tmp_path):
    assert resume(name, tmp_path, **keywords).score == pytest.approx(score)


@pytest.mark.parametrize("name", ["one-column-apart", "labels", "counter"])
def test_it_never_serves_a_table_that_is_now_loaded_otherwise(name, tmp_path):
    with pytest.raises(ss.JournalError, match="other data"):
        resume(name, tmp_path)
