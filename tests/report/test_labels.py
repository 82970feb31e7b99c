from hypothesis import given, settings
from hypothesis import strategies as st

from statesearch.report.labels import short_names


def test_a_long_name_keeps_the_part_that_tells_it_apart():
    names = [f"customer_average_monthly_spend_{part}_in_us_cents" for part in ("food", "fuel")]
    labels = short_names([*names, "age"])
    assert ("food" in labels[names[0]], "fuel" in labels[names[1]]) == (True, True)
    assert max(map(len, labels.values())) == 24
    assert labels["age"] == "age"


@settings(max_examples=100, derandomize=True)
@given(st.sets(st.lists(st.sampled_from(["a" * 15, "b", "c" * 9]), max_size=6).map("".join)))
def test_no_two_names_get_one_label(names):
    assert len(set(short_names(names).values())) == len(names)
