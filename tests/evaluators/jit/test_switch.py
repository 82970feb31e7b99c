import pytest

from statesearch.evaluators.jit import switch
from statesearch.evaluators.jit.switch import to_be_repeated, use_kernels


@pytest.fixture(autouse=True)
def _as_in_a_new_process(monkeypatch):
    monkeypatch.setattr(switch, "_plain_seconds", 0.0)


def test_small_work_is_plain_until_there_has_been_much_of_it():
    choices = [use_kernels("not.loaded", 0.001) for _ in range(3000)]
    assert not any(choices[:1000])
    assert all(choices[-100:])


@pytest.mark.parametrize(("times", "is_compiled"), [(5, False), (12, True)])
def test_work_that_would_grow_long_is_compiled_from_its_first_repeat(times, is_compiled):
    with to_be_repeated(times):
        assert not any(use_kernels("not.loaded", 0.02) for _ in range(10))
    assert {use_kernels("not.loaded", 0.02) for _ in range(10 * times)} == {is_compiled}


def test_large_work_and_loaded_kernels_are_compiled_at_once():
    assert use_kernels("not.loaded", 1)
    assert use_kernels("pytest", 1e-9)
