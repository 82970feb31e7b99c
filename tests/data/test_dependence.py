import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from statesearch.data.dependence import count_repeats, find_copies


@given(st.lists(st.lists(st.sampled_from([0, 0, 0, 1, None]), min_size=4, max_size=4), min_size=1))
def test_copies_are_exactly_the_rows_that_are_equal_in_every_feature(endings):
    rows = [(i, 0, 0, 0, 0) for i in range(25)] + [(i % 3, *end) for i, end in enumerate(endings)]
    copies = find_copies(np.array(rows, dtype=float), np.ones(5, bool))
    assert count_repeats(copies) == len(rows) - len(set(rows))
    if copies is not None:
        assert len(set(zip(copies, rows, strict=True))) == len(set(rows))
