import json

import pytest

from statesearch.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives what it printed; with --json, parsed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(arguments) == status
        printed = capsys.readouterr()
        if "--json" in arguments:
            return json.loads(printed.out, parse_constant=pytest.fail)
        return printed

    return run
