import numpy as np
import pytest

import statesearch as ss
from statesearch.engine.dispatch.objective import Objective
from tests.landscapes import Landscape, trace


class OnlyAdding(Landscape):
    def score_added(self, base, features):
        return np.array([self.score(base | {i}) for i in features])


def test_score_added_is_used_without_score_removed():
    f = OnlyAdding(6, 0)
    ss.maximize(f, 6, "sfs")
    assert not f.calls
    assert trace(ss.maximize(f, 6, "sffs")) == trace(ss.maximize(Landscape(6, 0), 6, "sffs"))


def test_traits_of_the_wrong_type_are_an_error():
    f = Landscape(3, 0)
    f.traits = {"monotone": True}
    with pytest.raises(ss.PluginError, match=r"statesearch\.Traits"):
        ss.maximize(f, 3)


@pytest.mark.parametrize("weighted", [False, True])
def test_weighted_rows_need_a_scorer_that_honours_them(weighted):
    class Evaluator:
        def bind(self, data):
            f = Landscape(2, 0)
            f.traits = ss.Traits(weighted=weighted)
            return f

    X = np.random.default_rng(0).normal(size=(20, 2))
    data = ss.load((X, np.arange(20) % 2), weights=np.arange(1, 21))
    if weighted:
        assert ss.select(data, "sfs", Evaluator()).n_evaluations == 3
    else:
        with pytest.raises(ss.DataError, match="weights"):
            ss.select(data, "sfs", Evaluator())


def test_an_objective_on_threads_keeps_all_else_that_it_knew():
    class Threaded:
        def __call__(self, subset):
            return 0.0

        def with_threads(self, n_threads):
            return lambda subset: n_threads

    threaded = Objective(Threaded(), ["a"], maker="wrapper", recalls=False).on_threads(3)
    assert (threaded.scorer([0]), threaded.maker, threaded.recalls) == (3, "wrapper", False)
