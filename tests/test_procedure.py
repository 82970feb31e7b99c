import re
import typing

import attrs
import numpy as np

import statesearch as ss
from statesearch.engine.space.settings import ProcedureKeywords, SearchKeywords
from statesearch.procedure import BaseProcedure
from statesearch.report import write_report

CALLS = []


@attrs.frozen
class Counting:
    weight: float = 1.0

    def bind(self, data):
        def score(subset):
            CALLS.append(subset)
            return self.weight * float(data.X[:, list(subset)].sum() % 7)

        return score


def test_a_procedure_gives_what_select_gives():
    procedure = ss.Procedure(
        "sfs", "knn:k=3", settings=ss.Settings(max_size=2), preselect="cfs", keep=5
    )
    selected = ss.select("wine", "sfs", "knn:k=3", max_size=2, preselect="cfs", keep=5)
    assert procedure.run("wine").states == selected.states


def test_editors_see_every_keyword():
    settings = set(attrs.fields_dict(ss.Settings))
    assert SearchKeywords.__optional_keys__ == settings
    narrowing = set(attrs.fields_dict(BaseProcedure)) - {"settings"}
    assert ProcedureKeywords.__optional_keys__ == settings | narrowing
    for door in (ss.select, ss.assess, ss.compare):
        assert typing.get_type_hints(door)["keywords"] == typing.Unpack[ProcedureKeywords]
    assert typing.get_type_hints(ss.maximize)["keywords"] == typing.Unpack[SearchKeywords]


def test_a_result_shows_its_target_and_what_was_left_out_wherever_it_appears(tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"p{row},{rng.normal():.3f},{'ab'[row % 2]}" for row in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["patient,x,class", *rows, "p99,0.5,"]))
    result = ss.select(tmp_path / "t.csv", "sfs")
    write_report(result, tmp_path / "page.html")
    for shown in (repr(result), result._repr_html_(), (tmp_path / "page.html").read_text()):
        assert "Target: class; 40 rows, with 1 more left out" in shown
        assert re.search(r"patient( \(|</td><td[^>]*>)an identifier", shown)
    assert result.summary()["reading"]["left_out"] == {"patient": "an identifier"}


def test_a_file_may_name_an_estimator_with_the_options_of_wrapper(tmp_path):
    from sklearn.naive_bayes import GaussianNB

    file = tmp_path / "models.py"
    file.write_text(
        "from sklearn.naive_bayes import GaussianNB\nsmooth = GaussianNB(var_smoothing=1)"
    )
    wrapped = ss.Wrapper(GaussianNB(var_smoothing=1), cv=3, scoring="f1_macro")
    named = ss.scorer("iris", f"{file}:smooth:cv=3,scoring=f1_macro")
    assert named([0, 1]) == ss.scorer("iris", wrapped)([0, 1])
    assert ss.scorer("iris", f"{file}:GaussianNB")([0]) == ss.scorer("iris", GaussianNB())([0])
