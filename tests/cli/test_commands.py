"""The commands, as a user meets them."""

import json
import os
import signal
import subprocess
import sys

import networkx as nx
import pytest

import statesearch as ss

SEARCH_ONLY = ("--outer-folds", "0")
TABLE = "id,[red]a,b\x1b[2J,class\n" + "".join(
    f"{row},{row % 2 * 5 + row % 3}.5,{row * 7 % 11}.25,{'pq'[row % 2]}\n" for row in range(30)
)


@pytest.fixture
def run(command, tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    return command


def test_select_prints_the_features_each_size_and_why_it_stopped(run):
    out, err = run("select", "wine", "--strategy", "sfs", "--max-size", "3", *SEARCH_ONLY)
    for expected in ("flavanoids, color_intensity, proline", "0.9270", "0.9663", "finished"):
        assert expected in out
    assert '178 rows, 13 features, target "target" (classification)' in err


def test_flags_are_the_librarys_keywords(run, tmp_path):
    (tmp_path / "rules.py").write_text("def no_ash(subset):\n    return 2 not in subset\n")
    printed = run(
        *("select", "wine", "--json", "--required", "hue,0", "--excluded", "6", "--start", "g"),
        *("--feature-groups", "g=magnesium,proline", "--penalty", "g=0.01,ash=0.02"),
        *("--accept", "rules.py:no_ash", "--max-evaluations", "25", "--backend", "threads"),
        *("--graph", "g.graphml", "--save", "r.json", "--journal", "j", *SEARCH_ONLY),
    )
    expected = ss.select(
        "wine",
        required=[10, 0],
        excluded=[6],
        start=[4],
        feature_groups={"g": [4, 12]},
        penalty={"g": 0.01, 2: 0.02},
        accept=lambda subset: 2 not in subset,
        max_evaluations=25,
    )
    assert (printed["indices"], printed["score"]) == (expected.indices, expected.score)
    assert (printed["stopped"], printed["held_out"]) == ("max_evaluations", None)
    assert printed["data"] == run("inspect", "wine", "--json")
    assert ss.Result.load("r.json").states == expected.states
    assert len(nx.read_graphml("g.graphml")) == 25


def test_score_takes_names_and_positions(run):
    assert run("score", "wine", "--features", "flavanoids,9", "--json")["score"] == 165 / 178


def test_plugins_lists_packages_and_options(run):
    listed = run("plugins", "--json")
    (gsfs,) = (each for each in listed["strategies"] if each["name"] == "gsfs")
    assert (gsfs["package"], gsfs["options"][0]["default"]) == ("statesearch", "2")
    assert "knn:k=1" in run("plugins").out
    assert "forward, backward" in run("plugins", "best-first").out


@pytest.mark.parametrize("verb", ["inspect", "select"])
def test_names_stay_text(run, verb):
    out = run(verb, "table.csv").out
    assert "[red]a" in out
    assert "\x1b" not in out


def test_inspect_shows_what_is_left_out_and_a_flag_puts_it_back(run):
    assert [each["name"] for each in run("inspect", "table.csv", "--json")["left_out"]] == ["id"]
    assert not run("inspect", "table.csv", "--include", "id", "--json")["left_out"]


def test_output_keeps_the_identifier_the_chosen_features_and_the_target(run, tmp_path):
    run("select", "table.csv", "--size", "1", "--output", "chosen.csv", *SEARCH_ONLY)
    assert (tmp_path / "chosen.csv").read_text().splitlines()[:2] == ["id,[red]a,class", "0,0.5,p"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wine --strategy sbf", "did you mean"),
        ("wine --max-siz 3", "--max-size"),
        ("wine --max-size many", "--max-size"),
        ("wine --min-size 14", "cannot be met"),
        ("wine --evaluator knn:k=500", "rows"),
        ("wine --penalty dear", "--penalty"),
        ("wine --feature-groups hue", "name=a,b"),
        ("wine --backend thread", 'did you mean "threads"'),
        ("wine --accept absent.py:f", "absent.py"),
        ("wine --graph graph.png", "graphml"),
        ("wine --graph absent/graph.dot", "no folder"),
        ("wine --graph same.json --save same.json", "would overwrite --graph"),
        ("table.csv --save table.csv", "would overwrite the input"),
        ("table.csv --output ./table.csv", "would overwrite the input"),
        ("table.csv --target clas", 'did you mean "class"'),
        ("absent.csv", "absent.csv"),
        ("digits --strategy exhaustive", "18,446,744,073,709,551,615"),
    ],
)
def test_bad_input_gets_one_message(run, tmp_path, arguments, message):
    out, err = run("select", *arguments.split(), status=2)
    assert (out, err.count("error: ")) == ("", 1)
    assert message in err.partition("error: ")[2]
    assert (tmp_path / "table.csv").read_text() == TABLE


def test_files_are_written_although_nobody_reads_the_output(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "statesearch", "select", "iris", "--save", "r.json"]
    for form in ([], ["--json"]):
        done = subprocess.run(
            [*command, *form], cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE
        )
        assert b"Traceback" not in done.stderr
        assert ss.Result.load(tmp_path / "r.json").stopped == "finished"
        (tmp_path / "r.json").unlink()
    os.close(writer)


@pytest.mark.parametrize("flags", ["--outer-folds=0", "--outer-folds=2", "--verbose"])
def test_each_note_is_printed_once(command, tmp_path, flags):
    rows = "".join(f"{at},{at * 7 % 5},{at % 2}\n" for at in range(1, 41))
    (tmp_path / "t.csv").write_text("id,a,class\n" + rows)
    out, err = command("select", "t.csv", "--evaluator=knn", flags)
    assert (err.count("left out"), out.count("left out")) == (1, 0)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", ["1", "2"])
def test_ctrl_c_prints_the_best_so_far_and_exits_with_130(tmp_path, n_jobs):
    (tmp_path / "slow.py").write_text(
        "import os, time\n"
        "class Slow:\n"
        "    def bind(self, data):\n"
        "        def score(subset):\n"
        "            if len(subset) == 2:\n"
        "                os.write(2, b'waiting\\n')\n"
        "                time.sleep(600)\n"
        "            return sum(subset)\n"
        "        return score\n"
    )
    command = ["select", "wine", "--evaluator", "slow.py:Slow", "--json", "--n-jobs", n_jobs]
    with subprocess.Popen(
        [sys.executable, "-m", "statesearch", *command],
        cwd=tmp_path,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        for _ in range(int(n_jobs)):
            assert "waiting\n" in iter(process.stderr.readline, "")
        os.killpg(process.pid, signal.SIGINT)  # A terminal signals the workers too.
        out, err = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in err) == (130, False), err
    assert (json.loads(out)["stopped"], json.loads(out)["indices"]) == ("interrupted", [12])
