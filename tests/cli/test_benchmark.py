from pathlib import Path

import statesearch as ss

METHODS = ("--strategy", "sfs", "--strategy", "sbs", "--evaluator", "knn", "--folds", "2")


def test_the_command_ranks_as_the_function_does(command):
    printed = command("benchmark", "iris", "wine", *METHODS, "--max-size", "3", "--json")
    found = ss.benchmark(["iris", "wine"], {"sfs": "sfs", "sbs": "sbs"}, folds=2, max_size=3)
    assert printed["ranks"] == found.ranks()
    assert [run["score"] for run in printed["runs"]] == [run.score for run in found.runs.values()]


def test_it_takes_selectors_and_targets_and_writes_every_output(command):
    Path("peers.py").write_text("from sklearn.feature_selection import *\nbest = SelectKBest(k=1)")
    rows = (f"{'ab'[row % 2]},{row % 2 + row / 50},{row * 7 % 11}" for row in range(40))
    Path("t.csv").write_text("\n".join(["kind,x,z", *rows]))
    files = {"csv": "runs.csv", "results": "r.tex", "plot-ranks": "a.svg"}
    files |= {"plot-sizes": "b.svg", "plot-progress": "c.svg"}
    flags = [f"--{flag}={name}" for flag, name in files.items()]
    out = command(
        "benchmark", "t.csv:kind", "iris", *METHODS, "--selector=peers.py:best", *flags
    ).out
    assert "Too few tables for a test" in out
    assert r"table & sfs & sbs & best \\" in Path("r.tex").read_text()
    assert len(ss.load("runs.csv", target="method").y) == 12
    assert all(Path(name).stat().st_size for name in files.values())


def test_truth_is_a_flag(command):
    flags = "--size", "1", "--truth", "iris=petal length (cm),petal width (cm)", "--json"
    runs = command("benchmark", "iris", *METHODS, *flags)["runs"]
    assert {(run["precision"], run["recall"]) for run in runs} == {(1, 0.5)}
    assert "TABLE=a,b,c" in command("benchmark", "iris", *METHODS, "--truth", "x", status=2).err
