import os
import shlex
import subprocess
import sys

import numpy as np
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


def _suggested(out):
    lines = [line for line in out.splitlines() if line.startswith("Try: ")]
    return shlex.split(lines[0])[2:] if lines else None


def test_a_suggestion_never_tunes_on_the_test_table(command):
    wine = ss.load("wine")
    for name, start in (("a.npy", 0), ("b.npy", 1)):
        np.save(name, np.column_stack([wine.X, wine.y])[start::2])
    flags = ["--strategy", "sfs", "--max-size"]
    out = command("select", "a.npy", *flags, "1", "--test", "b.npy", "--outer-folds", "0").out
    assert _suggested(out) == ["select", "a.npy", *flags, "2"]


def test_a_suspect_is_excluded_by_a_command_that_quotes_its_name(command):
    rng = np.random.default_rng(0)
    rows = [f"{row % 2 + rng.random() / 9:.3f},{rng.normal():.3f},{row % 2}" for row in range(60)]
    with open("t.csv", "w") as file:
        file.write("\n".join(['"it\'s $HOME, too",x,class', *rows]))
    suggested = _suggested(command("select", "t.csv", "--strategy", "sfs").out)
    assert command(*suggested, "--json")["features"] == ["x"]
