import pytest

from statesearch import registry, testing


def built_in(kind):
    return [each.name for each in registry.installed(kind) if each.package == "statesearch"]


def passed(outcomes):
    return {each.name for each in outcomes if each.status == "passed"}


@pytest.mark.parametrize("name", built_in("strategy"))
def test_every_strategy_keeps_the_contract_and_its_claims(name):
    outcomes = testing.check_strategy(name, examples=18)
    assert {each.name for each in outcomes} - passed(outcomes) <= {"honest-optimum"}
    assert "reaches-bounds" in passed(outcomes)


@pytest.mark.parametrize(
    "spec",
    [
        "sfs:take=2,sample=3",
        "sbfs:sample=2",
        "hill-climbing:direction=backward,operators=remove+swap,compound",
        "best-first:epsilon=2",
    ],
)
def test_claims_follow_the_options(spec):
    checks = testing.strategy_checks(spec, examples=30)
    for check in checks:
        if check.name in testing.CLAIMS:
            check()
    assert ("order-only" in map(str, checks)) == ("epsilon" not in spec)


OFFERS = {
    "knn": {"children-agree", "batches-agree", "pruning-agrees", "threads-agree"},
    **{name: {"children-agree", "monotone"} for name in ("consistency", "entropy", "distance")},
    "cfs": {"children-agree"},
}


@pytest.mark.parametrize("name", built_in("evaluator"))
def test_every_evaluator_keeps_the_contract(name):
    spec = f"{name}:trees=2" if name in ("forest", "boosting") else name
    outcomes = testing.check_evaluator(spec, examples=30 if name in OFFERS else 2)
    assert passed(outcomes) >= {"gives-scores", "repeats", *OFFERS.get(name, {"travels"})}


@pytest.mark.parametrize("spec", [*built_in("operator"), "swap:n=2"])
def test_every_operator_keeps_the_contract(spec):
    assert {each.status for each in testing.check_operator(spec, examples=20)} == {"passed"}
