import pytest
from hypothesis import given
from hypothesis import strategies as st

import statesearch as ss
from tests.landscapes import Landscape, seeds


def unbeaten(states, cost):
    """Of the states that tie on both counts, the best in the order of states."""
    front = [
        state
        for state in states
        if not any(
            cost(other.subset) <= cost(state.subset)
            and other.score >= state.score
            and (cost(other.subset) < cost(state.subset) or other > state)
            for other in states
        )
    ]
    return sorted(front, key=lambda state: cost(state.subset))


@given(seeds, st.lists(st.integers(0, 4), min_size=5, max_size=5))
def test_the_front_holds_the_states_that_no_other_beats(seed, costs):
    def cost(subset):
        return sum(costs[i] for i in subset)

    result = ss.maximize(Landscape(5, seed), 5, "sffs")
    states = list(result.states)
    assert result.front == unbeaten(states, len)
    by_name = {f"x{i}": each / 10 for i, each in enumerate(costs)}
    for spelling in (cost, costs, by_name):
        assert result.front_by(spelling) == unbeaten(states, cost)


def test_a_front_holds_only_what_accept_takes():
    def accept(subset):
        return 3 not in subset

    result = ss.maximize(sum, 4, "exhaustive", accept=accept)
    assert [list(state.subset) for state in result.front] == [[2], [1, 2]]
    assert result.front_by([1] * 4, accept) == result.front
    with pytest.raises(ss.OptionError, match="accept"):
        result.front_by([1] * 4)
