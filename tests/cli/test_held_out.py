"""What `statesearch select` says beyond the search."""

import html
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import statesearch as ss
from tests.analysis.tables import noise, signal

STOPS_IN_A_FOLD = """
class Stops:
    def bind(self, data):
        if data.n_rows < 178:
            raise KeyboardInterrupt
        return lambda subset: -abs(sum(subset) - 12)
"""


def save(data, name, order=1):
    frame = pd.DataFrame(data.X, columns=data.feature_names).assign(label=data.y)
    frame[frame.columns[::order]].to_csv(name, index=False)


def suggestion(out):
    return shlex.split(re.search("^Try: statesearch (.*)$", out, re.MULTILINE)[1])


def test_the_held_out_score_comes_before_the_searchs_own(command):
    found, out = ss.assess("wine"), command("select", "wine").out
    in_order = [
        f"{found.score:.3f} ± {found.error:.3f}",
        f"{found.all_features:.3f}",
        f"{found.baseline:.3f}",
        f"{found.recall['class_1']:.2f} for class_1",
        found.verdict,
        f"{found.result.score:.4f} (optimistic",
        "loss if dropped",
        f"Stability across folds: {found.stability:.2f}",
    ]
    places = [out.index(text) for text in in_order]
    assert places == sorted(places)
    assert len(out.splitlines()) <= 40


def test_a_rare_class_that_is_mostly_missed_is_named_with_a_learner_that_finds_it(command):
    rng = np.random.default_rng(0)
    is_rare = np.arange(1000) < 50
    np.save("rare.npy", np.column_stack([rng.normal(size=1000) + 1.5 * is_rare, is_rare]))
    assert command("select", "rare.npy", "--json")["held_out"]["recall"]["1"] > 0.7
    out = command("select", "rare.npy", "--evaluator", "knn").out
    assert "misses most rows of a rare class" in out
    assert command(*suggestion(out), "--json")["held_out"]["recall"]["1"] > 0.7


def test_json_holds_what_assess_gives(command):
    printed = command("select", "diabetes", "--outer-folds", "3", "--seed", "4", "--json")
    found = ss.assess("diabetes", folds=3, seed=4)
    assert printed["held_out"] == found.summary()
    assert printed["score"] == found.result.score
    for name in ("score", "all_features", "baseline"):
        assert printed["held_out"][name] == getattr(found, name)


def test_no_outer_folds_give_no_held_out_score(command):
    assert command("select", "iris", "--outer-folds", "0", "--json")["held_out"] is None


def test_on_noise_it_says_not_to_rely_on_the_features(command):
    save(noise(40, 30), "noise.csv")
    for flags in ([], ["--evaluator", "knn", "--journal", "scores"]):
        out = command("select", "noise.csv", "--max-size", "2", *flags).out
        assert "does not beat the baseline" in out
        assert "loss if dropped" not in out
    assert suggestion(out) == ["select", "noise.csv", "--evaluator", "logistic", "--max-size", "2"]


@pytest.mark.parametrize(
    ("flags", "change"),
    [
        ("--max-size 1", "--max-size 2"),
        ("--max-evaluations 3", "--max-evaluations 30"),
        ("--preselect cfs --keep 1", "--keep 4"),
        ("--strategy hill-climbing", "--strategy best-first:direction=backward"),
        ("--strategy sbs --tolerance 0.5", "--min-size 2"),
        ("--size 1 --excluded ash,hue --feature-groups 'a b=0,1'", "--size 2"),
    ],
)
def test_when_all_features_do_better_it_suggests_a_command_that_runs(command, flags, change):
    out = command("select", "wine", *shlex.split(flags)).out
    assert "All features together do better" in out
    assert change in " ".join(suggestion(out))
    assert "Selected" in command(*suggestion(out)).out


@pytest.mark.parametrize("folds", ["0", "5"])
def test_a_test_tables_columns_are_matched_by_name(command, folds):
    save(signal(), "train.csv")
    save(signal(40, seed=1), "test.csv", order=-1)
    printed = command("select", "train.csv", "--test", "test.csv", "--outer-folds", folds, "--json")
    expected = ss.assess(signal(), test=signal(40, seed=1), folds=int(folds))
    assert printed["held_out"]["score"] == expected.score
    assert printed["held_out"]["stability"] == expected.stability
    assert printed["held_out"]["tested_on"] == "40 rows of test.csv"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--outer-folds 1", "at least 2, or 0"),
        ("--test narrow.csv", 'no column "x5"'),
        ("--test narrow.csv --report narrow.csv", "would overwrite the input"),
        ("--report absent/page.html", "no folder"),
    ],
)
def test_bad_flags_are_refused_before_the_search(command, flags, message):
    save(signal(), "train.csv")
    save(signal(n_features=5), "narrow.csv")
    out, err = command("select", "train.csv", *flags.split(), status=2)
    assert not out
    assert message in err


@pytest.mark.parametrize(
    ("rows", "flags", "said"),
    [
        ("a,class\n1.5,p\n2.5,q\n", [], "there is no held-out score"),
        (
            "a,g,class\n1.5,u,p\n2.5,u,q\n3.5,v,p\n4.25,v,q\n",
            ["--row-groups", "g"],
            "too small for 5 folds",
        ),
    ],
)
def test_a_table_that_can_be_searched_is_never_refused(command, rows, flags, said):
    Path("tiny.csv").write_text(rows)
    out, err = command("select", "tiny.csv", *flags)
    assert "Selected 1 of 1 features: a" in out
    assert said in err


def test_ctrl_c_in_the_folds_delivers_the_search_on_all_rows(command):
    Path("stops.py").write_text(STOPS_IN_A_FOLD)
    flags = ("--evaluator", "stops.py:Stops", "--json", "--report", "page.html")
    printed = command("select", "wine", *flags, status=130)
    assert (printed["indices"], printed["stopped"], printed["held_out"]) == ([12], "finished", None)
    assert "proline" in Path("page.html").read_text()


def test_a_refused_journal_of_a_fold_does_not_lose_the_search(command, tmp_path):
    features = command("select", "iris", "--journal", "scores", "--json")["features"]
    next(tmp_path.glob("scores.fold-*")).write_text("something else\n")
    out, err = command("select", "iris", "--journal", "scores", status=2)
    assert f"Selected {len(features)} of 4 features: {', '.join(features)}" in out
    assert "not a statesearch journal" in err


def test_the_report_names_no_folder_of_its_author(command):
    folder = Path("private").resolve()
    folder.mkdir()
    for name in ("train.csv", "test.csv"):
        rows = [f"{row % 7 + len(name)},{row * row % 31},{row % 2}" for row in range(40)]
        (folder / name).write_text("\n".join(["a,b,class", *rows]))
    flags = ("--test", str(folder / "test.csv"), "--strategy", "sfs", "--report", "page.html")
    command("select", str(folder / "train.csv"), *flags)
    page = Path("page.html").read_text()
    assert "select train.csv --strategy sfs --test test.csv" in page
    assert str(folder) not in page


def test_the_reports_command_repeats_the_run(command):
    flags = ("--strategy", "sfs", "--size", "3", "--required", "od280/od315_of_diluted_wines")
    first = command("select", "wine", *flags, "--seed", "3", "--json", "--report", "page.html")
    shown = html.unescape(re.search("<pre>(.*)</pre>", Path("page.html").read_text())[1])
    again = command(*shlex.split(shown)[1:], "--json")
    assert again | {"seconds": 0} == first | {"seconds": 0}


def test_the_default_run_and_its_report_need_neither_scikit_learn_nor_matplotlib(tmp_path):
    code = (
        "import sys; from statesearch.cli import main;"
        "assert main(['select', 'wine', '--report', 'page.html']) == 0;"
        "assert not {'sklearn', 'matplotlib', 'networkx', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, capture_output=True)
