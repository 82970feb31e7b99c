import pytest

from statesearch.evaluators.jit import switch


@pytest.fixture(autouse=True, scope="module")
def _kernels_even_for_small_tables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(switch, "MOST_SECONDS_AT_ONCE", -1)
        yield
