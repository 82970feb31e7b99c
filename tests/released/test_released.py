"""What releases 0.1 and 0.2 stored still opens, and resumes to the same answer."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statesearch as ss
from statesearch.sklearn import SearchSelector

FOLDER = Path(__file__).parent
CALLS = {
    f"{release}{name}": call
    for release in ("", "0.2/")
    for name, call in json.loads((FOLDER / release / "calls.json").read_text()).items()
}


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


def resuming(call, **keywords):
    """The call's result, with the evaluator that a refusal names, if there is one."""
    try:
        return call(**keywords)
    except ss.JournalError as refusal:
        (evaluator,) = re.findall(r'give evaluator="(.*)"', str(refusal))
        return call(**keywords | {"evaluator": evaluator})


@pytest.mark.parametrize("name", CALLS)
def test_a_journal_resumes(name, tmp_path):
    for path in FOLDER.glob(f"{name}.journal*"):
        shutil.copyfile(path, tmp_path / path.name)
    journal = tmp_path / f"{Path(name).name}.journal"
    before = journal.read_bytes()
    result = resuming(ss.select, **CALLS[name]["call"], journal=journal)
    assert result.features == CALLS[name]["features"]
    assert result.score == pytest.approx(CALLS[name]["score"], rel=1e-9)
    assert journal.read_bytes().startswith(before)


def test_a_journal_never_picks_the_method(tmp_path):
    journal = shutil.copyfile(FOLDER / "default.journal", tmp_path / "journal")
    with pytest.raises(ss.JournalError, match='to resume it, give evaluator="knn"'):
        ss.select("wine", journal=journal)
    assert journal.read_bytes() == (FOLDER / "default.journal").read_bytes()


def test_an_ask_and_tell_resumes_with_nothing_left_to_ask(tmp_path):
    journal = shutil.copyfile(FOLDER / "0.2" / "ask-tell.journal", tmp_path / "journal")
    with ss.AskTell(8, "sffs", max_size=3, journal=journal) as search:
        assert (search.ask(), search.result.indices) == ([], [5, 7])


def journals_in(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.mark.parametrize(
    ("name", "selector", "indices"),
    [
        ("default", SearchSelector("knn"), [2, 3]),
        ("default", SearchSelector(strategy="sbs"), [2, 3]),
        ("estimator", SearchSelector(GaussianNB(), "sfs", cv=2), [2, 3]),
        ("preselect", SearchSelector("lda", cv=5, preselect="cfs", keep=3), [0, 2, 3]),
    ],
)
def test_a_selectors_folder_resumes_with_nothing_left_to_score(name, selector, indices, tmp_path):
    folder = shutil.copytree(FOLDER / "selector" / name, tmp_path / name)
    before = journals_in(folder)
    selector.set_params(journal=folder).fit(*load_iris(return_X_y=True))
    assert selector.result_.indices == indices
    assert not selector.result_.tried
    assert journals_in(folder) == before


@pytest.mark.parametrize(
    ("name", "call", "score"),
    [
        ("default", {}, 142 / 150),
        ("lda", {"strategy": "sfs", "evaluator": "lda"}, 145 / 150),
        ("preselect", {"preselect": "cfs", "keep": 3}, 144 / 150),
    ],
)
def test_an_assessment_resumes_in_every_fold(name, call, score, tmp_path):
    folder = shutil.copytree(FOLDER / "assess" / name, tmp_path / name)
    before = journals_in(folder)
    found = resuming(ss.assess, data="iris", folds=3, journal=folder / "run.journal", **call)
    assert found.score == pytest.approx(score)
    assert journals_in(folder) == before


@pytest.mark.parametrize(("name", "score"), [("equal-rows", 0.9893410725), ("subjects", 73 / 120)])
def test_a_journal_resumes_although_its_rows_are_now_grouped_otherwise(name, score, tmp_path):
    rng, patient = np.random.RandomState(0), np.repeat(np.arange(30), 4)
    hour, workday = rng.randint(24, size=400), rng.randint(2, size=400)
    table = {"hour": hour, "workday": workday, "y": hour * (1 + workday) + rng.normal(size=400)}
    if name == "subjects":
        a, b = rng.normal(size=(2, 120))
        table = {"patient_id": patient, "a": a, "b": b, "y": patient % 2}
    journal = shutil.copyfile(FOLDER / f"{name}.journal", tmp_path / "journal")
    found = resuming(ss.assess, data=table, journal=journal)
    assert found.result.score == pytest.approx(score)
    assert "as its journal did" in repr(found.result)
    assert journal.read_bytes() == (FOLDER / f"{name}.journal").read_bytes()
    assert found.score == ss.assess(table, "best-first", "knn").score


def as_0_2_wrote(journal, data, then, written):
    """A journal of the scores of `then`, under the text that 0.2 had for `written`."""
    ss.select(data, "sfs", then, size=1, journal=journal)
    header, records = journal.read_text().split("\n", 1)
    identity = ss.Procedure("sfs", written).identity
    header = json.loads(header) | {"version": 1, "evaluator": identity}
    journal.write_text(json.dumps(header) + "\n" + records)


LONG = make_pipeline(*(StandardScaler(with_mean=False) for _ in range(5)), GaussianNB())


@pytest.mark.parametrize(
    ("written", "then", "advice"),
    [
        ("tree", "tree:cv=5,scoring=balanced_accuracy", "tree:cv=5,scoring=balanced_accuracy"),
        ("svm:C=2", "svm:C=2,cv=5", "svm:cv=5,C=2"),
        ("cfs", "cfs:untested=none", "cfs:untested=none"),
        ("mrmr", "mrmr:untested=40", "mrmr:untested=40"),
        (LONG, ss.Wrapper(LONG, cv=5, scoring="balanced_accuracy"), "SearchSelector cv=5"),
    ],
)
def test_a_journal_of_a_former_default_is_refused_with_what_resumes_it(
    written, then, advice, tmp_path
):
    rng, journal = np.random.default_rng(0), tmp_path / "journal"
    table = {
        "a": rng.normal(size=200),
        "zone": rng.integers(20, size=200),
        "y": rng.random(200) < 0.15,
    }
    data = ss.load(table, categorical="zone")
    as_0_2_wrote(journal, data, then, written)
    with pytest.raises(ss.JournalError, match=advice):
        ss.select(data, "sfs", written, size=1, journal=journal)
    assert not ss.select(data, "sfs", then, size=1, journal=journal).tried
