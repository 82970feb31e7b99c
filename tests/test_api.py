import subprocess
import sys

import attrs
import pytest

import statesearch as ss
from statesearch.specs import spec_of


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
    for bad in ([], [13], [0, 1] * 6 + [1], ["flavonoids"]):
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
