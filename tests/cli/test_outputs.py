import os
import subprocess
import sys

import pytest

import statesearch as ss
from statesearch.errors import FileError

SEARCH = ("select", "iris", "--strategy", "sfs", "--outer-folds", "0")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_gives_a_message_and_the_files_are_still_written(tmp_path):
    with open("/dev/full", "w") as full:
        arguments = [sys.executable, "-m", "statesearch", *SEARCH, "--save", tmp_path / "r.json"]
        ended = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert ended.stderr.endswith("error: cannot write the output: No space left on device\n")
    assert ss.Result.load(tmp_path / "r.json").features


def test_one_failed_output_does_not_skip_the_others(command, monkeypatch):
    def fail(result, path):
        raise FileError(f"cannot write {path}")

    monkeypatch.setattr(ss.Result, "save", fail)
    monkeypatch.setattr(ss.Result, "write_graph", fail)
    err = command(*SEARCH, "--save=a.json", "--graph=b.gexf", "--report=c.html", status=2).err
    assert "cannot write a.json" in err
    assert "cannot write b.gexf" in err
    assert os.path.exists("c.html")
