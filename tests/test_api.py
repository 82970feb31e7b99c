import subprocess
import sys

import attrs
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import statesearch as ss
from statesearch.plugins.specs import spec_of


@attrs.frozen
class Weighted:
    weight: float = 1.0

    def bind(self, data):
        return lambda subset: self.weight * sum(subset)


def test_an_evaluator_needs_only_bind():
    assert ss.select("iris", "sfs", Weighted(), size=2).indices == [2, 3]


def test_scorer_takes_names_and_positions():
    score = ss.scorer("wine")
    assert score(["flavanoids", 9]) == score(ss.Subset([6, 9])) == 165 / 178
    assert score([]) == 71 / 178  # The commonest class.
    for bad in ([13], [0, 1] * 6 + [1], ["flavonoids"]):
        with pytest.raises(ss.OptionError):
            score(bad)


def test_a_proof_among_preselected_features_is_no_proof_of_optimality():
    narrowed = ss.select("monk-1", "exhaustive", preselect="knn", keep=1)
    whole = ss.select("monk-1", "exhaustive", preselect="knn", keep=6)
    assert narrowed.score < whole.score
    assert (narrowed.optimal, whole.optimal) == (False, True)


def test_preselect_keeps_the_best_single_features_besides_the_required():
    result = ss.select("wine", "sbs", Weighted(), preselect=Weighted(-1), keep=3, required=[1, 9])
    assert result.indices[-4:] == [1, 2, 3, 9]
    assert result.states[0].subset == {0, 1, 2, 3, 9}
    assert result.settings == {"required": [1, 9], "seed": 0, "keep": 3} | {
        "preselect": "Weighted:weight=-1"
    }


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"strategy": "sffz"}, 'no strategy "sffz"; did you mean "sffs"'),
        ({"strategy": "best-first:patiense=3"}, 'did you mean "patience"'),
        ({"strategy": "best-first:patience=0"}, "patience must be at least 1, not 0"),
        ({"strategy": "best-first:patience=two"}, "whole number"),
        ({"strategy": "best-first:patience"}, "needs a value"),
        ({"strategy": "best-first:epsilon=nan"}, "at least 0"),
        ({"strategy": "best-first:direction=back"}, 'did you mean "backward"'),
        ({"strategy": "best-first:operators=add+swop"}, 'did you mean "swap"'),
        ({"strategy": "gsfs:step=2,step=3"}, "given twice"),
        ({"evaluator": "knn:k=0"}, "k must be at least 1"),
        ({"evaluator": len}, "maximize takes a plain function"),
        ({"target": "y"}, "keyword of load"),
        ({"keep": 2}, "go together"),
        ({"preselect": "knn", "keep": 1, "size": 2}, "too few"),
    ],
)
def test_a_bad_spec_gets_a_message_that_says_what_to_change(keywords, message):
    with pytest.raises(ss.OptionError, match=message):
        ss.select("iris", **keywords)


@pytest.mark.parametrize(
    "spec", ["sfs", "best-first:operators=add+swap:n=2,compound=true,patience=none,epsilon=0.5"]
)
def test_a_spec_survives_the_way_to_an_object_and_back(spec):
    assert spec_of("strategy", ss.make_strategy(spec)) == spec


def test_importing_and_help_load_nothing_heavy():
    code = "import sys; from statesearch.cli import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "statesearch.api" in loaded
    heavy = {"numba", "sklearn", "matplotlib", "scipy", "networkx", "pyarrow", "pandas"}
    assert not heavy & set(loaded)


def test_a_strategy_alone_gets_a_learner_that_works_on_a_numeric_target(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 20))
    table = X, X[:, :3].sum(axis=1) + 1.7 * rng.normal(size=300)
    for _ in range(2):
        found = ss.assess(table, "sfs", max_size=5, journal=tmp_path / "journal")
        assert (found.result.evaluator, found.learner) == ("additive", "additive")
        assert found.score > 0.4
    assert ss.select("iris", "sfs").evaluator == "knn"


@pytest.mark.parametrize("estimator", [LinearRegression(), KNeighborsRegressor()])
def test_an_estimator_alone_gets_a_short_search_of_a_wide_table(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 85))
    result = ss.select((X, X[:, :3].sum(axis=1) + 0.1 * rng.normal(size=200)), None, estimator)
    assert {0, 1, 2} <= set(result.indices)
    assert len(result.states) < 25
    assert ss.select((X[:, :4], X[:, 0]), None, estimator).strategy == "best-first"


def test_a_small_budget_gets_the_strategy_that_makes_the_most_of_it():
    assert ss.maximize(sum, 30, max_evaluations=20).strategy == "bayesian"
    assert ss.maximize(sum, 5).strategy == "best-first"
    with ss.AskTell(30, max_evaluations=20) as search:
        search.tell(subsets := search.ask(), map(sum, subsets))
        assert search.result.strategy == "bayesian"
