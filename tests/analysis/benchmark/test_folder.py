"""A folder serves a method's own runs, and never another's."""

import dataclasses
import functools
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import attrs
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import RFECV, SelectFromModel, SelectKBest, chi2, f_classif
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import statesearch as ss
from statesearch.analysis.benchmark.identity import identity, identity_in_version_1
from statesearch.api import make_procedure

SFS = {"strategy": "sfs", "evaluator": "knn", "max_size": 2}
FAVOURITE = 0


def favouring(position):
    return np.arange(4) == position


def by_a_global(X, y):
    return favouring(FAVOURITE)


def by_a_keyword(X, y, position):
    return favouring(position)


def by_a_closure(scores):
    return lambda X, y: scores


class Holds:
    def __init__(self, position):
        self.position = position

    def __repr__(self):
        return "the same"

    def __call__(self, X, y):
        return favouring(self.position)


class HoldsALock(Holds):
    def __init__(self, position):
        self.position, self.lock = position, threading.Lock()

    def __deepcopy__(self, memo):
        return self


def by_a_class_attribute(at):
    return type("Scores", (), {"at": at, "__call__": lambda self, X, y: favouring(self.at)})()


def chosen(score, folder):
    found = ss.benchmark("iris", {"m": SelectKBest(score, k=1)}, folds=2, folder=folder)
    return ss.load("iris").feature_names.index(found.runs["iris", "m", 0, 0].features[0])


@pytest.mark.parametrize(
    "scores",
    [
        [lambda X, y: favouring(0), lambda X, y: favouring(1)],
        [by_a_closure(favouring(at)) for at in (0, 1)],
        [functools.partial(by_a_keyword, position=at) for at in (0, 1)],
        [lambda X, y, *, at=at: favouring(at) for at in (0, 1)],
        [Holds(0), Holds(1)],
        [Holds(0).__call__, Holds(1).__call__],
        [by_a_class_attribute(0), by_a_class_attribute(1)],
    ],
)
def test_selectors_that_differ_only_within_a_function_are_kept_apart(scores, tmp_path):
    assert [chosen(each, tmp_path) for each in scores * 2] == [0, 1, 0, 1]
    assert len(list(tmp_path.iterdir())) == 4


def test_a_global_or_a_function_that_a_method_calls_is_part_of_it(tmp_path, monkeypatch):
    assert chosen(by_a_global, tmp_path) == 0
    monkeypatch.setitem(globals(), "FAVOURITE", 1)
    assert chosen(by_a_global, tmp_path) == 1
    monkeypatch.setitem(globals(), "favouring", lambda position: np.arange(4) == position + 1)
    assert chosen(by_a_global, tmp_path) == 2


@pytest.mark.parametrize("line", ["import mine\ndef f(X, y):", "def f(X, y):\n import mine"])
def test_so_is_what_it_takes_from_a_module_of_the_user(line, tmp_path, monkeypatch):
    scope = {}
    monkeypatch.setitem(sys.modules, "mine", mine := type(sys)("mine"))
    exec(f"{line}\n return mine.scores", scope)
    for position in 0, 1:
        mine.scores = favouring(position)
        assert chosen(scope["f"], tmp_path) == position


def test_a_method_that_cannot_be_identified_runs_again_and_is_not_kept(tmp_path):
    assert [chosen(HoldsALock(at), tmp_path) for at in (0, 1)] == [0, 1]
    assert not list(tmp_path.iterdir())


@attrs.frozen
class Declared:
    depth: int = ss.option(2, "Any.", at_least=1)

    def run(self, search):
        return search.evaluate([self.depth in {"a", "b", "c"}])


@dataclasses.dataclass(frozen=True)
class Plain:
    depth: int = 2

    @property
    def claims(self):
        return ()

    def run(self, search):
        return ss.make_strategy("sfs").run(search)


def identities():
    forest = RandomForestClassifier(random_state=0)
    methods = [
        SelectKBest(chi2),
        SelectKBest(lambda X, y: -f_classif(X, y)[0]),
        make_pipeline(StandardScaler(), RFECV(RidgeClassifier(), cv=KFold(3))),
        SelectFromModel(forest),
        ss.Procedure(Declared(), ss.Wrapper(forest, cv=3)),
        ss.Procedure(Plain(), "lda"),
        ss.Procedure("sffs", "cfs"),
    ]
    return list(map(identity, methods))


def test_ordinary_methods_have_identities_that_another_process_repeats():
    own = identities()
    assert len(set(own) - {None}) == len(own)
    code = f"from {__name__} import identities; print(*identities())"
    variables = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).split()
        == own
    )


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(Path(__file__).parent / "version_1", tmp_path / "runs")


def test_a_folder_of_version_1_is_served(released):
    stored = [json.loads(path.read_text()) for path in released.iterdir()]
    found = ss.benchmark(["iris", "wine"], {"sfs": SFS}, folds=2, judge="knn:k=5", folder=released)
    assert len(list(released.iterdir())) == len(found.runs) == 4
    for each in stored:
        run = found.runs[each["table"], "sfs", 0, each["fold"]]
        assert (run.score, run.seconds) == (each["score"], each["seconds"])
    assert "sfs" in repr(found)


@pytest.mark.parametrize(
    "method",
    [
        ss.Procedure("sfs", "lda"),
        ss.Procedure("annealing", "knn"),
        ss.Procedure("sfs", RidgeClassifier()),
        ss.Procedure("sfs:shortlist=lda", "knn"),
        ss.Procedure("sfs", "knn", preselect="lda", keep=2),
        ss.Procedure(Plain(), "knn"),
        ss.Procedure("sfs", "knn", settings=ss.Settings(accept=len)),
        make_procedure(None, None, {}),
        SelectKBest(lambda X, y: y),
    ],
)
def test_version_1_is_not_asked_for_a_method_that_has_changed_or_that_it_could_mistake(method):
    assert identity_in_version_1(method) is None


def test_a_later_versions_folder_is_refused(tmp_path):
    ss.benchmark("iris", {"a": SFS}, folds=2, folder=tmp_path)
    next(tmp_path.iterdir()).write_text('{"version": 99}')
    with pytest.raises(ss.DataError, match="upgrade"):
        ss.benchmark("iris", {"a": SFS}, folds=2, folder=tmp_path)
