"""The worked example is table 6 of Demšar 2006, JMLR 7: four variants of C4.5 on 14 data sets."""

import math

import numpy as np
import pytest
from scipy import stats

import statesearch as ss
from statesearch.analysis.benchmark.significance import cliques, holm

NAMES = ["C4.5", "+m", "+cf", "+m+cf"]
# The paper ranks the two 0.975 of the thirteenth table apart, so they differ beyond its digits.
AUC = np.array(
    [
        [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
        [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
        [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
        [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
    ]
).T / 1000  # fmt: skip


def from_scores(scores, names=NAMES):
    return ss.Benchmark(
        {
            ss.Place(f"t{row}", names[column], 0, 0): ss.Outcome(error="no")
            if math.isnan(score)
            else ss.Outcome(score=score, size=1)
            for (row, column), score in np.ndenumerate(scores)
        }
    )


def test_ranks_and_friedmans_statistic_are_the_published_ones():
    found = from_scores(AUC)
    published = {"+m+cf": 1.964, "+m": 2.0, "+cf": 2.893, "C4.5": 3.143}
    assert found.ranks() == pytest.approx(published, abs=1e-3)
    assert list(found.ranks()) == list(published)
    # The paper's 9.28 is not corrected for ties: three pairs, and one table with all four equal.
    ties = sum(n**3 - n for row in AUC for n in np.unique(row, return_counts=True)[1])
    uncorrected = found.friedman().statistic * (1 - ties / (14 * (4**3 - 4)))
    assert uncorrected == pytest.approx(9.28, abs=0.01)


@pytest.mark.parametrize(("n_tables", "n_levels"), [(9, 2**20), (6, 4), (15, 4)])
def test_wilcoxons_p_is_scipys_with_and_without_ties(n_tables, n_levels):
    scores = np.random.default_rng(0).integers(n_levels, size=(n_tables, 4)) / n_levels
    scores += np.arange(4) / 4
    for pair in from_scores(scores).pairwise():
        lead = scores[:, NAMES.index(pair.better)] - scores[:, NAMES.index(pair.worse)]
        assert pair.p_value == pytest.approx(stats.wilcoxon(lead).pvalue)
        assert (pair.wins, pair.losses) == (sum(lead > 0), sum(lead < 0))


def test_holms_correction_steps_down_and_never_falls():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_cliques_are_the_longest_runs_without_a_difference():
    differing = {("a", "c"), ("a", "d"), ("a", "e"), ("b", "e"), ("c", "e"), ("d", "e")}
    assert cliques("abcde", differing) == [["a", "b"], ["b", "c", "d"]]


def test_a_clear_winner_is_named_and_equal_methods_are_joined():
    scores = np.random.default_rng(0).random((12, 1)) + np.array([0, 0, 0.1, 0])
    found = from_scores(scores)
    assert found.cliques() == [["C4.5", "+m", "+m+cf"]]
    assert "+cf beats C4.5, +m, +m+cf" in repr(found)
    assert "No two methods differ" in repr(from_scores(np.ones((12, 4))))


def test_with_too_few_tables_it_says_so():
    few = from_scores(AUC[:5])
    assert (few.friedman(), few.pairwise()) == (None, [])
    assert "Too few tables for a test" in repr(few)
    assert "6 pairs need 8" in repr(from_scores(AUC[:7]))


def test_a_failure_ranks_last():
    found = from_scores(np.array([[math.nan, -5.0, 0.5], [0.9, 0.1, 0.5], [math.nan] * 3]))
    assert found.ranks() == {"+cf": 1.5, "C4.5": 2, "+m": 2.5}


def test_names_stay_text_in_every_table():
    found = from_scores(np.array([[0.5, 0.75]]), ["=1+1", r"a|b_*c* 5% \x"])
    assert found.table().splitlines()[::2] == [
        r"| table | =1+1 | a\|b\_\*c\* 5% \\x |",
        "| t0 | 0.500 (1.0) | **0.750** (1.0) |",
    ]
    assert r"a\textbar{}b\_{*}c{*} 5\% \textbackslash{}x \\" in found.table("latex")
    assert r"t0 & 0.500 (1.0) & \textbf{0.750} (1.0) \\" in found.table("latex")
    assert found.table("csv") == "table,'=1+1,a|b_*c* 5% \\x\nt0,0.5,0.75\nmean rank,2.0,1.0\n"
