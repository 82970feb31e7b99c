"""The one answer that is shown everywhere, and the marks on its features."""

import json

import attrs
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import statesearch as ss
from statesearch.analysis.assess import confirmation
from statesearch.errors import OutOfTimeError
from statesearch.machine.deadline import seconds_left
from tests.analysis.tables import signal, table


def twins():
    """The target is x0 + x1 + x2 and noise. x3 is all but x2, and x4 and x5 are noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 6))
    X[:, 3] = X[:, 2] + X[:, 3] / 1e4
    return table(X, X[:, :3].sum(axis=1) + rng.normal(size=200) / 2)


def marks(**keywords):
    found = ss.assess(twins(), "sfs", "ridge", **keywords)
    return json.loads(json.dumps(found.summary(), allow_nan=False))["confirmation"]


def test_each_chosen_feature_is_confirmed_one_of_a_group_or_unconfirmed():
    assert marks(size=6) == {
        **dict.fromkeys(["x0", "x1"], "confirmed"),
        **dict.fromkeys(["x2", "x3"], "one of a group"),
        **dict.fromkeys(["x4", "x5"], "unconfirmed"),
    }


def test_an_excluded_feature_is_no_substitute():
    assert marks(size=3, excluded=["x3"]) == dict.fromkeys(["x0", "x1", "x2"], "confirmed")


def test_what_a_required_feature_already_tells_is_not_confirmed():
    found = marks(size=6, required=["x3"])
    assert (found["x3"], found["x2"], found["x0"]) == ("required", "unconfirmed", "confirmed")


def test_a_users_group_is_marked_as_one():
    groups = {"both": ["x2", "x3"], "padded": ["x0", "x4"]}
    expected = dict.fromkeys(["both", "padded", "x1"], "confirmed") | {"x5": "unconfirmed"}
    assert marks(size=4, feature_groups=groups) == expected


def test_a_confirmed_feature_that_was_not_chosen_is_named():
    answer = ss.assess(twins(), "sfs", "ridge", size=1, excluded=["x3"]).answer
    assert sorted([answer.features[0].name, *answer.passed_over]) == ["x0", "x1", "x2"]


def test_confirming_waits_until_it_is_asked_for_and_keeps_to_the_calls_limits(monkeypatch):
    calls = []

    def slow(data, **keywords):
        calls.append((keywords["n_jobs"], keywords["max_seconds"] < seconds_left() < 30))
        raise OutOfTimeError("no time")

    monkeypatch.setattr(confirmation, "relevance", slow)
    found = ss.assess(twins(), "sfs", "ridge", n_jobs=1, max_seconds=60)
    assert (found.score > 0.8, "beats" in found.verdict, calls) == (True, True, [])
    assert "Nothing could be confirmed: no time." in repr(found)
    assert found.summary()["confirmation"]["x0"] == "unconfirmed"
    assert calls == [(1, True)]


def test_a_walk_that_the_clock_cut_short_confirms_nothing(monkeypatch):
    unsettled = attrs.evolve(ss.relevance(twins()), converged=False)
    monkeypatch.setattr(confirmation, "relevance", lambda *_, **__: unsettled)
    assert unsettled.strong == ["x0", "x1"]
    assert set(marks(size=3, max_seconds=600).values()) == {"unconfirmed"}


def test_a_table_that_relevance_cannot_take_still_gets_its_answer():
    X = pd.DataFrame(twins().X).add_prefix("x")
    two_targets = (X, np.column_stack([X.x0, X.x1]))
    for found in (
        ss.assess(two_targets, "sfs", LinearRegression(), size=2, folds=2),
        ss.assess(twins().take_rows(np.arange(7)), "sfs", "knn", size=2, folds=2),
    ):
        assert [each.mark for each in found.answer.features] == ["unconfirmed"] * 2
        assert found.answer.confirmation.startswith("Nothing could be confirmed")


@pytest.mark.parametrize("bound", ["size", "min_size"])
def test_no_size_is_recommended_that_the_call_ruled_out(bound):
    found = ss.assess(signal(200, 8), "sfs", "lda", **{bound: 5})
    assert found.sufficient_size < 5
    assert (found.recommended_size, found.answer.other_features) == (None, [])


def test_a_leak_withholds_praise_in_json_too():
    data = signal(150, 3)
    found = ss.assess(table(np.column_stack([data.X, data.y]), data.y), "sfs")
    told = found.answer.summary()
    assert (told["tone"], told["verdict"]) == ("doubtful", found.doubts[0])
    assert {each["mark"] for each in told["features"]} == {"unconfirmed"}


def test_a_baseline_that_guesses_the_rare_class_is_not_called_the_commonest():
    X = np.random.default_rng(0).normal(size=(200, 2))
    found = ss.assess(
        ss.load(X, target=X[:, 0] > 0.8), "sfs", "lda:scoring=f1", judge="blend:scoring=f1"
    )
    assert found.baseline > 0.2  # The commonest class has an F1 of 0.
    assert found.answer.figures[-1].remark == "one guess for all rows"


def test_the_answer_says_that_the_users_estimator_predicted():
    found = ss.assess(twins(), "sfs", LinearRegression(), size=1, folds=2)
    assert found.answer.tested.endswith("by your estimator")
