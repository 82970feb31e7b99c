import pytest

from statesearch.evaluators.jit import switch
from statesearch.evaluators.jit.switch import use_kernels


@pytest.fixture(autouse=True)
def _as_in_a_new_process(monkeypatch):
    monkeypatch.setattr(switch, "_plain_seconds", 0.0)


def test_small_work_is_plain_until_there_has_been_much_of_it():
    choices = [use_kernels("not.loaded", 0.001) for _ in range(3000)]
    assert not any(choices[:1000])
    assert all(choices[-100:])


def test_large_work_and_loaded_kernels_are_compiled_at_once():
    assert use_kernels("not.loaded", 1)
    assert use_kernels("pytest", 1e-9)
