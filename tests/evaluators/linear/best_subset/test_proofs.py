import attrs
import numpy as np
import pytest

import statesearch as ss
from statesearch.engine.exact import sweep
from tests.evaluators.filters.tables import table
from tests.evaluators.linear.best_subset.tables import OPTIMA, awkward, powers, quadratic_diabetes

KINDS = ["plain", "categories", "copies", "constants", "perfect", "wide"]
DISTANCES = [f"distance:measure={each}" for each in ("scatter", "mahalanobis", "bhattacharyya")]


def leaders(result):
    return {size: (list(state.subset), state.score) for size, state in result.by_size.items()}


def assert_proof_is_the_listing(data, evaluator, strategy="exhaustive", **keywords):
    listed = ss.select(data, "exhaustive", evaluator, **keywords)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep, "MOST_RECORDED_IF_PRUNABLE", 0)
        patch.setattr(sweep, "MOST_RECORDED", 0)
        proved = ss.select(data, strategy, evaluator, **keywords)
    assert proved.covered
    assert proved.indices == listed.indices
    if strategy != "exhaustive:each_size=false":
        expected = {n: (s, pytest.approx(score, 1e-6)) for n, (s, score) in leaders(listed).items()}
        assert leaders(proved) == expected


@pytest.mark.parametrize("n_columns", [30, 40, 50, 64])
def test_every_optimum_is_that_of_leaps_and_lmsubsets(n_columns):
    optima = OPTIMA["best"][f"first_{n_columns}"]
    result = ss.select(quadratic_diabetes(n_columns), "exhaustive", "rss", max_size=len(optima))
    r2 = [1 - each["rss"] / OPTIMA["total_sum_of_squares"] for each in optima]
    assert result.optimal
    assert [subset for subset, _ in leaders(result).values()] == [o["columns"] for o in optima]
    assert [score for _, score in leaders(result).values()] == pytest.approx(r2, abs=1e-9)


@pytest.mark.parametrize("evaluator", ["rss", "aic", "bic"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_proof_finds_what_a_listing_does(evaluator, kind):
    for seed in range(2):
        assert_proof_is_the_listing(awkward(kind, seed), evaluator)
    assert_proof_is_the_listing(awkward(kind, 2), evaluator, "exhaustive:each_size=false")


@pytest.mark.parametrize(("evaluator", "n_classes"), [("rss", 2), ("aic", 3), ("bic", 2)])
@pytest.mark.parametrize("kind", ["plain", "categories", "constants"])
def test_a_proof_for_classes_finds_what_a_listing_does(evaluator, n_classes, kind):
    assert_proof_is_the_listing(awkward(kind, 0, n_classes), evaluator)


@pytest.mark.parametrize("evaluator", DISTANCES)
@pytest.mark.parametrize("kind", ["plain", "categories", "constants"])
def test_branch_and_bound_on_distance_finds_what_a_listing_does(evaluator, kind):
    assert_proof_is_the_listing(awkward(kind, 0, 3), evaluator, "branch-and-bound")


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize(
    "keywords",
    [
        {"size": 4},
        {"min_size": 7},
        {"required": [0, 4], "excluded": [2], "max_size": 5},
        {"feature_groups": {"a": [0, 5], "b": [3, 4, 8]}},
        {"penalty": 0.02},
        {"penalty": {f"x{at}": 0.01 * (at % 4) for at in range(9)}},
        {"accept": lambda subset: not {2, 5} <= set(subset)},
    ],
    ids=lambda keywords: "+".join(keywords),
)
def test_a_proof_keeps_the_constraints(keywords, n_classes):
    assert_proof_is_the_listing(awkward("categories", 3, n_classes), "rss", **keywords)


def test_a_proof_honours_weights():
    weights = np.random.default_rng(0).integers(4, size=80).astype(float)
    assert_proof_is_the_listing(attrs.evolve(awkward("plain", 0), weights=weights), "bic")


def test_a_perfect_fit_is_proved_without_visiting_its_ties():
    X = np.random.default_rng(0).normal(size=(200, 45))
    result = ss.select(table(X, X[:, [9, 30, 44]].sum(axis=1)), "exhaustive", "rss")
    assert (result.indices, result.optimal) == ([9, 30, 44], True)
    assert leaders(result)[6][0] == [0, 1, 2, 9, 30, 44]
    assert result.n_evaluations < 100_000


def test_few_of_many_features_are_proved_where_bounds_cannot_help():
    X = np.random.default_rng(0).normal(size=(30, 150))
    X[:, 140] = X[:, 70] + 0.01 * X[:, 140]
    data = table(X, X[:, 140] - X[:, 70] + 0.01 * X[:, 3])
    assert ss.select(data, "exhaustive", "rss", max_size=3).indices == [3, 70, 140]


@pytest.mark.parametrize("budget", [1, 30, 5000])
def test_a_budget_ends_a_proof_with_the_best_so_far(budget):
    result = ss.select(quadratic_diabetes(40), "exhaustive", "bic", max_evaluations=budget)
    assert (result.stopped, result.optimal) == ("max_evaluations", False)
    assert result.n_evaluations <= budget
    assert result.indices


def test_a_stopped_proof_resumes_without_repeating_its_work(tmp_path):
    data, journal = quadratic_diabetes(46), tmp_path / "journal"
    whole = ss.select(data, "exhaustive", "rss")
    ss.select(data, "exhaustive", "rss", journal=journal, max_evaluations=whole.n_evaluations - 99)
    first = journal.read_text()
    assert len(first.splitlines()) > 1
    resumed = ss.select(data, "exhaustive", "rss", journal=journal)
    assert (leaders(resumed), resumed.n_evaluations) == (leaders(whole), whole.n_evaluations)
    lines = journal.read_text().splitlines()
    assert len(set(lines)) == len(lines)


def test_a_space_too_large_to_prove_is_refused_unless_it_has_a_budget():
    X = np.random.default_rng(0).normal(size=(300, 121))
    data = table(X[:, 1:], X[:, 0])
    with pytest.raises(ss.SearchError, match="even for branch and bound"):
        ss.select(data, "exhaustive", "rss")
    assert ss.select(data, "exhaustive", "rss", max_seconds=0.01).stopped == "max_seconds"


def test_nothing_is_called_optimal_where_rounding_may_hide_a_better_subset(tmp_path):
    data = powers(18)
    for _ in range(2):  # The second time, from the journal.
        result = ss.select(data, "exhaustive", "rss", journal=tmp_path / "journal")
        assert (result.stopped, result.optimal, result.covered) == ("finished", False, False)
        assert "nearly collinear" in result.extras["not proved"]
    X = np.polynomial.legendre.legvander(2 * data.X[:, 0] - 1, 18)
    most = 1 - np.linalg.lstsq(X, data.y)[1][0] / (200 * data.y.var())
    assert result.score == pytest.approx(most, abs=0.005)


@pytest.mark.parametrize("gap", [1e-3, 1e-5, 1e-6])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(30, 90), (200, 90)])
def test_a_target_in_the_gap_between_two_columns_is_found_or_not_proved(gap, n_rows, n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)
    X[:, 70] = X[:, 40] + gap * (y + rng.normal(0, 0.1, n_rows))
    result = ss.select(table(X, y), "exhaustive", "rss", size=3)
    assert result.optimal or gap < 1e-3
    assert {40, 70} < set(result.indices) or not result.optimal


@pytest.mark.parametrize("kind", ["copies", "constants", "categories"])
def test_columns_that_are_plainly_redundant_leave_the_proof_standing(kind):
    assert ss.select(awkward(kind, 0, n_features=20), "exhaustive", "bic").optimal


@pytest.mark.parametrize(
    ("strategy", "evaluator", "n_features"),
    [
        ("branch-and-bound", "rss", 200),
        ("exhaustive", "bic", 200),
        ("exhaustive", "ridge", 12),
        ("exhaustive", "ridge", 60),
        ("branch-and-bound", "consistency", 25),
    ],
)
def test_an_unfinished_search_is_no_worse_than_greedy(strategy, evaluator, n_features):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(200, n_features))
    y = X[:, -10::2].sum(axis=1) + rng.normal(0, 0.3, 200)
    data = table(X, y > 2.5 if evaluator == "consistency" else y)
    greedy = ss.select(data, "sfs", evaluator, size=5)
    cut = ss.select(data, strategy, evaluator, size=5, max_evaluations=greedy.n_evaluations + 5)
    assert cut.stopped == "max_evaluations"
    assert cut.score >= greedy.score
