from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def orchard():
    """A made-up table with an identifier, dates, free text, labels, numbers and one gap."""
    return Path(__file__).parent / "samples" / "orchard.csv"
