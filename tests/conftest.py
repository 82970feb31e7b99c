import contextlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.benchmarks.folder import DATA

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False)
settings.load_profile("seeded")

# Hypothesis also draws literals from whichever of our modules happen to be loaded, so a seeded test
# would change with the tests that ran before it.
# It has no public switch for that. If its internals change, only this convenience is lost.
with contextlib.suppress(ImportError, AttributeError):
    from hypothesis.internal.conjecture import providers

    no_constants = providers._local_constants
    providers._get_local_constants = lambda: no_constants


@pytest.fixture(scope="session")
def shared():
    """Finds a public data set, or skips the test. docs/data-sets.md lists them."""
    beside_the_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = (DATA if DATA.exists() else beside_the_checkout).resolve()

    def find(name):
        if not (folder / name).exists():
            pytest.skip(f"the public data set {name} is absent; see docs/data-sets.md")
        return folder / name

    return find


@pytest.fixture
def threads_on_any_table(monkeypatch):
    """A small table is quick to test, but its fits would otherwise run in turn."""
    monkeypatch.setattr("statesearch.machine.cores._FEWEST_ROWS", 0)
