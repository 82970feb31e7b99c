import pytest

from statesearch import testing
from statesearch.plugins import registry
from statesearch.testing import CLAIMS
from statesearch.testing.small_datasets import made_up


def built_in(kind):
    return [each.name for each in registry.installed(kind) if each.package == "statesearch"]


def passed(outcomes):
    return {each.name for each in outcomes if each.status == "passed"}


SHORTER = {
    "annealing": "annealing:steps=30",
    "bayesian": "bayesian:steps=12,batch=4,helper=none",
    "boruta": "boruta:learner=lda,rounds=4,alpha=0.9",
    "genetic": "genetic:population=6,generations=4",
    "nsga2": "nsga2:population=6,generations=4",
    "pso": "pso:particles=5,iterations=4",
    "random": "random:draws=30",
    "stability": "stability:halves=2",
}


@pytest.mark.parametrize("name", built_in("strategy"))
def test_every_strategy_keeps_the_contract_and_its_claims(name):
    outcomes = testing.check_strategy(SHORTER.get(name, name), claims="takes-feasible", examples=1)
    may_skip = (
        {"takes-feasible", "prefers-higher"} if name == "branch-and-bound" else {"honest-optimum"}
    )
    if name in ("boruta", "stability"):
        may_skip.add("scores-alone")
    assert {each.name for each in outcomes} - passed(outcomes) <= may_skip
    assert "reaches-bounds" in passed(outcomes)


@pytest.mark.parametrize(
    ("spec", "is_order_only"),
    [
        ("sfs:take=2,sample=3", True),
        ("sbfs:sample=2", True),
        ("hill-climbing:direction=backward,operators=remove+swap,compound", True),
        ("sffs:shortlist=cfs,keep=2", True),
        ("best-first:epsilon=2", False),
        ("sfs:race", False),
    ],
)
def test_claims_follow_the_options(spec, is_order_only):
    checks = [each for each in testing.strategy_checks(spec, examples=9) if each.name in CLAIMS]
    assert {each.run().status for each in checks} == {"passed"}
    assert ("order-only" in map(str, checks)) == is_order_only


LEARNS = {"details", "fit"}
COSTLY = ("blend", "boosted-trees", "lasso")
LINEAR = {"children-agree", "batches-agree", "weights", *LEARNS}
OFFERS = {
    "knn": {"children-agree", "batches-agree", "pruning-agrees", *LEARNS},
    "extra-trees": {"weights", *LEARNS},
    **{key: {"answer-rule", "monotone"} for key in ["consistency", "entropy", "distance"]},
    **{key: {"answer-rule", "children-agree"} for key in ["cfs", "mrmr", "relieff"]},
    **{key: {"folds", *LINEAR} for key in ["ridge", "additive", "linear", "lda", "logistic"]},
    **dict.fromkeys(["naive-bayes", "rss", "aic", "bic"], LINEAR),
}


@pytest.mark.parametrize("name", built_in("evaluator"))
def test_every_evaluator_keeps_the_contract(name):
    if name in OFFERS:
        outcomes = testing.check_evaluator(name, examples=4)
    else:  # It fits an estimator for each fold, or many models, so one table must do.
        spec = f"{name}:cv=2,trees=2" if name in ("forest", "boosting") else f"{name}:cv=2"
        spec = name if name in COSTLY else spec
        outcomes = testing.check_evaluator(
            spec, case=made_up(["noise", "strong"], "classification")
        )
    if name in COSTLY:
        assert passed(outcomes) >= {"gives-scores", "repeats", "fit"}
        return
    expected = OFFERS.get(name, {"travels", "folds", "weights", *LEARNS})
    assert passed(outcomes) >= {"gives-scores", "repeats", *expected}


@pytest.mark.parametrize("spec", [*built_in("operator"), "swap:n=2"])
def test_every_operator_keeps_the_contract(spec):
    assert {each.status for each in testing.check_operator(spec, examples=20)} == {"passed"}
