import pytest

from statesearch.evaluators.jit import switch


@pytest.fixture(autouse=True, scope="module")
def _kernels_even_for_small_tables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(switch, "MOST_SECONDS_A_STEP", -1)
        yield
