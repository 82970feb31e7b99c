from pathlib import Path

import pytest

import statesearch as ss


def test_raw_against_standardized_columns_is_one_command(command):
    evaluators = "--evaluator", "knn", "--evaluator", "knn:k=1,scale=none"
    found = command("compare", "wine", "--strategy", "sfs", *evaluators, "--size", "3", "--json")
    assert [run["evaluator"] for run in found["runs"]] == ["knn", "knn:scale=none"]
    for run in found["runs"]:
        alone = ss.select("wine", "sfs", run["evaluator"], size=3)
        assert (run["score"], run["features"]) == (alone.score, alone.features)
        assert run["curve"][-1][1] == alone.score


def test_the_table_ranks_the_strategies_and_shows_their_gaps(command):
    strategies = "--strategy", "ranking", "--strategy", "sffs"
    lines = command("compare", "wine", *strategies, "--find-optimum").out.splitlines()
    assert "optimum 0.9944" in lines[0]
    assert [line.split()[:3] for line in lines[1:4]] == [
        ["strategy", "score", "gap"],
        ["sffs", "0.9944", "0.0000"],
        ["ranking", "0.9719", "0.0225"],
    ]


def test_the_runs_go_to_a_csv_and_the_curves_to_a_picture(command):
    files = "--csv", "runs.csv", "--plot", "curves.svg"
    command("compare", "iris", "--strategy", "random", "--seeds", "3", *files)
    assert len(Path("runs.csv").read_text().splitlines()) == 1 + 3
    assert "<svg" in Path("curves.svg").read_text()


def test_ctrl_c_prints_the_runs_that_ended(command):
    Path("stop.py").write_text("class Stop:\n    def run(self, search): raise KeyboardInterrupt\n")
    strategies = "--strategy", "sfs", "--strategy", "stop.py:Stop"
    found = command("compare", "iris", *strategies, "--json", status=130)
    assert [run["strategy"] for run in found["runs"]] == ["sfs"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--strategy", "sffz"], 'did you mean "sffs"'),
        (["--plot", "curves.txt"], "must end in .png"),
        (["--csv", "absent/runs.csv"], "no folder"),
        (["--seeds", "0"], "seeds must be"),
    ],
)
def test_bad_input_gets_one_message(command, flags, message):
    assert message in command("compare", "iris", *flags, status=2).err
