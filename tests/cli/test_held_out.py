"""What `statesearch select` says beyond the search."""

import html
import math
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


def test_the_answer_is_printed_as_the_library_shows_it_and_the_search_only_on_request(command):
    found, flags = ss.assess("wine", "sfs", "lda"), ("wine", "--strategy=sfs", "--evaluator=lda")
    out, verbose = (command("select", *flags, *more).out for more in ([], ["--verbose"]))
    answer = "\n".join(found.answer.lines(math.inf))
    assert all(each.startswith(answer) for each in (out, verbose, repr(found)))
    assert "{:.3f}  95% interval {:.3f} to {:.3f}".format(found.score, *found.interval) in out
    for detail in (f"{found.result.score:.4f}", "subsets in", "loss if dropped", "Stability"):
        assert (detail in out, detail in verbose) == (False, True)


@pytest.mark.parametrize("folds", ["0", "3"])
def test_a_wide_answer_on_an_untidy_table_fits_a_screen(command, folds):
    data, names = signal(80, 400), [f"expression_of_gene_{at:03}" for at in range(400)]
    frame = pd.DataFrame(data.X, columns=names).assign(**{f"e{at}": None for at in range(40)})
    frame.assign(label=data.y).to_csv("wide.csv", index=False)
    flags = ["wide.csv", "--strategy=rfe:step=0.1", "--evaluator=ridge", "--min-size=200"]
    flags += ["--outer-folds", folds, "--no-progress"]
    lines = "".join(command("select", *flags)).splitlines()
    assert sum(len(line) // 80 + 1 for line in lines if "compiling" not in line) <= 30
    out, err = command("select", *flags, "--verbose")
    assert all(name in out for name in command("select", *flags, "--json")["features"])
    assert err.count("left out") == 40


def test_names_are_printed_as_written_and_a_printed_list_can_be_given_back(command):
    names = [
        "血圧\u3000上",
        "prix\u00a0net",
        "\u0645\u06cc\u200c\u0631\u0648\u062f",
        'weight, "kg"',
        "a\u202eb",
        "c",
    ]
    data = signal()
    pd.DataFrame(data.X, columns=names).assign(label=data.y).to_csv("t.csv", index=False)
    flags = ("select", "t.csv", "--strategy=sfs", "--outer-folds=0")
    assert "\u202e" not in command(*flags, "--size=6").out
    out = command(*flags, "--size=4", "--excluded=4,5").out
    listed = re.search("Selected 4 of 6 features: (.*)", out)[1]
    assert listed == ", ".join([*names[:3], '"weight, ""kg"""'])
    assert command(*flags, "--size=4", "--required", listed, "--json")["features"] == names[:4]


def test_a_change_to_stricter_folds_is_told_once(command):
    walks = np.random.default_rng(0).normal(size=(300, 9)).cumsum(axis=0)
    np.save("walks.npy", walks)
    found = ss.assess("walks.npy", "sfs")
    (told,) = set(found.data.notices) - set(ss.load("walks.npy").notices)
    assert "".join(command("select", "walks.npy", "--strategy=sfs")).count(told) == 1


def test_a_rare_class_that_is_mostly_missed_is_named(command):
    rng = np.random.default_rng(0)
    is_rare = np.arange(1000) < 50
    np.save("rare.npy", np.column_stack([rng.normal(size=1000) + 1.5 * is_rare, is_rare]))
    answer = command("select", "rare.npy", "--evaluator", "knn", "--json")["answer"]
    assert "misses most rows of a rare class" in answer["verdict"]
    assert answer["tone"] != "good"


def test_json_holds_what_assess_gives(command):
    printed = command(
        "select", "diabetes", "--evaluator=linear", "--outer-folds", "3", "--seed", "4", "--json"
    )
    found = ss.assess("diabetes", None, "linear", folds=3, seed=4)
    assert printed["held_out"] == found.summary()
    assert (printed["score"], printed["answer"]) == (found.result.score, found.answer.summary())
    for name in ("score", "all_features", "baseline"):
        assert printed["held_out"][name] == getattr(found, name)


def test_no_outer_folds_give_no_held_out_score(command):
    assert command("select", "iris", "--outer-folds", "0", "--json")["held_out"] is None


def test_on_noise_it_says_not_to_rely_on_the_features(command):
    save(noise(40, 30), "noise.csv")
    out = command("select", "noise.csv", "--max-size=2", "--evaluator=knn", "--verbose").out
    assert out.startswith("The selection does not beat the baseline")
    assert "loss if dropped" not in out


@pytest.mark.parametrize("folds", ["0", "5"])
def test_an_early_stop_is_the_first_thing_printed(command, folds):
    flags = ("--strategy=sbs", "--max-evaluations=5", "--outer-folds", folds)
    assert command("select", "wine", *flags).out.startswith("The search was stopped early")


@pytest.mark.parametrize("flags", [[], ["--independent"]])
def test_a_test_table_that_is_the_training_table_is_refused(command, flags):
    rows = [f"{row % 2},{row % 3},{row % 5 % 2}" for row in range(60)]  # Rows repeat by nature.
    for name in ("a.csv", "copy.csv"):
        Path(name).write_text("\n".join(["u,v,class", *rows]))
        out, err = command("select", "a.csv", "--test", name, "--strategy=sfs", *flags, status=2)
        assert (out, "test on new rows" in err) == ("", True)


@pytest.mark.parametrize("folds", ["0", "5"])
def test_a_test_tables_columns_are_matched_by_name(command, folds):
    save(signal(), "train.csv")
    save(signal(40, seed=1), "test.csv", order=-1)
    flags = ("--test", "test.csv", "--outer-folds", folds, "--strategy=sfs", "--json")
    printed = command("select", "train.csv", *flags)
    expected = ss.assess(signal(), "sfs", test=signal(40, seed=1), folds=int(folds))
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
    assert re.search(r"Selected 1 of 1 feature:\s+(\w+: )?a\n", out)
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
