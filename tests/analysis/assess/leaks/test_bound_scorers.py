import functools

import attrs
import pytest

import statesearch as ss

WHOLE = {}


@attrs.frozen
class Carrying:
    load: object = None

    def run(self, search):
        search.expand(search.evaluate([]), ss.Add())


class Global(Carrying):
    def run(self, search):
        search.evaluate(max(([i] for i in search.full), key=lambda s: WHOLE["scorer"](s)))


class Simple:
    def bind(self, data):
        return lambda subset: data.X[:, subset].sum()


def closure(scorer):
    return lambda subset: scorer(subset)


@pytest.mark.parametrize(
    "bind",
    [
        lambda data: ss.scorer(data, "cfs"),
        lambda data: ss.make_evaluator("cfs").bind(data),
        Simple().bind,
    ],
)
@pytest.mark.parametrize(
    "carry",
    [
        Carrying,
        lambda scorer: Carrying({"filters": [scorer]}),
        lambda scorer: Carrying(functools.partial(scorer)),
        lambda scorer: Carrying(closure(scorer)),
        lambda scorer: WHOLE.update(scorer=scorer) or Global(),
    ],
)
def test_a_scorer_bound_beforehand_is_refused_with_the_right_way_named(bind, carry):
    data = ss.load("iris")
    with pytest.raises(ss.OptionError, match=r"search\.helper"):
        ss.assess(data, carry(bind(data)), "knn")


def test_an_evaluator_that_is_not_bound_passes():
    assert ss.assess("iris", Carrying([Simple(), ss.make_evaluator("cfs")]), "knn").score > 0.8
