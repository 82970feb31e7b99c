import json
import pickle
import shlex

import numpy as np
import pandas as pd
import pytest

from statesearch import DataError, NoTargetError, OptionError, load
from statesearch.data.description import describe, describe_source
from statesearch.data.load import load_like
from tests.data.tables import assert_same

RNG = np.random.default_rng(0)


def with_target(values, name="outcome", **options):
    return load({"x": np.linspace(0, 1, len(values)), name: values}, **{"target": name} | options)


@pytest.mark.parametrize(
    ("header", "given", "target"),
    [
        ("a,LABEL,c", None, "LABEL"),
        ("y,Class,c", None, "Class"),
        ("a,class,c", "a", "a"),
        ("Age,b,c", "age", "Age"),
        ("a,b,c", 1, "b"),
        ("a,b,c", "-3", "a"),
    ],
)
def test_the_target_is_the_named_column_else_a_usual_name(header, given, target, save):
    assert load(save(header + "\n1,2,3\n5,4,7\n"), given).target == target


@pytest.mark.parametrize(
    ("values", "task", "close"),
    [
        (["a", "b", "c"], "classification", False),
        ([0, 1, 2] * 5, "classification", False),
        ([0.5, 1.5] * 5, "classification", False),
        ([0.5, 1.5, 2.5] * 5, "regression", False),
        ([3, 4, 5, 6, 7, 8] * 5, "regression", True),
        (list(range(40)) * 10, "classification", True),
        (RNG.integers(25, 350, 400), "regression", False),
        (RNG.poisson(5, 12), "regression", True),
    ],
)
def test_the_task_follows_from_the_target_with_a_notice_if_close(values, task, close):
    data = with_target(values)
    assert (data.task, any("--task" in notice for notice in data.notices)) == (task, close)


@pytest.mark.parametrize("scale", ["out of twenty", "deciles", "counts"])
def test_whole_numbers_on_a_scale_are_a_regression(scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 8))
    merit = 1.2 * X[:, :4].sum(axis=1) + 2.5 * rng.normal(size=400)
    y = {
        "out of twenty": np.clip(np.rint(10 + merit), 1, 20),
        "deciles": pd.qcut(merit, 10, labels=False),
        "counts": rng.poisson(np.exp(merit / 7)),
    }[scale]
    assert load(X, y).task == "regression"


@pytest.mark.parametrize("share", [1.0, 0.7])
def test_codes_of_classes_stay_classes_also_when_uneven_and_sorted(share):
    digits = load("digits")
    rows = np.concatenate(
        [np.flatnonzero(digits.y == k)[: int(170 * share**k) + 5] for k in range(10)]
    )
    assert (
        load(np.c_[np.arange(len(rows)), digits.X[rows]], digits.y[rows]).task == "classification"
    )


def test_the_task_can_be_set():
    assert with_target([0, 1, 5] * 2, task="regression").y.tolist() == [0, 1, 5] * 2
    assert with_target([2.5, 0.5, 10.0], task="classification").classes == ("0.5", "2.5", "10")
    assert with_target([0, 1, 5] * 2, numeric="outcome").task == "regression"
    with pytest.raises(DataError, match='"a" is no number'):
        with_target(["a", "b"], task="regression")


def test_rows_with_no_target_are_left_out_and_counted(save):
    data = load(save("x,g,class\n1.5,p,a\nbad,,\n2.5,q,b\n3.5,p,?\n"), row_groups="g")
    assert (data.X.tolist(), data.row_groups.tolist()) == ([[1.5], [2.5]], [0, 1])
    assert describe(data)["rows_left_out"] == 2
    assert "2 rows with no target, first at table.csv, line 3" in data.notices[0]


def test_a_class_of_one_row_is_kept_and_named_if_the_others_are_common():
    assert with_target(["cat", "dog"] * 2 + ["emu"]).notices == ()
    data = with_target(["healthy", "sick"] * 9 + ["heal"])
    assert data.classes == ("heal", "healthy", "sick")
    assert data.notices == ('only one row has the class "heal"',)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["yes", "yes", None], {}, "only one class"),
        ([2.5, 2.5], {"task": "regression"}, "only one value"),
        ([None, None], {"target": "outcome"}, "has no values"),
        ([f"n{i}" for i in range(30)], {}, "like an identifier"),
        (np.array(["2024-01-01", "2024-01-02"], "M8[D]"), {}, "holds dates"),
        ([0, 1], {"row_groups": ["a", None]}, "row 1.*no group"),
        ([0, 1], {"row_groups": [4, 4]}, "one group"),
        ([0, 1], {"time": [1, np.nan]}, "row 1.*no time"),
        ([0, 1], {"time": [1]}, "time has 1 value"),
    ],
)
def test_a_table_that_cannot_be_learned_from_is_refused(values, options, message):
    with pytest.raises(DataError, match=message):
        with_target(values, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "clas"}, 'no column "clas" in orchard.csv; did you mean "class"'),
        ({"include": ["remarks"]}, 'did you mean "remark"'),
        ({"row_groups": "class", "target": "class"}, "cannot be the target"),
        ({"numeric": "yield", "categorical": "yield"}, "both numeric and categorical"),
        ({"task": "ranking"}, "classification or regression"),
        ({"decimal": ";"}, "--decimal"),
        ({"delimiter": "::"}, "--delimiter"),
        ({"delimiter": 5}, "--delimiter"),
        ({"encoding": "klingon"}, "--encoding"),
        ({"header": "yes"}, "True or False"),
        ({"target": 1.5}, "a value for each row"),
    ],
)
def test_bad_options_are_refused(options, message, orchard):
    with pytest.raises(OptionError, match=message):
        load(orchard, **options)


def test_a_column_in_a_role_or_ignored_is_no_feature(orchard):
    data = load(orchard, row_groups="région", ignore=["frost"], categorical="yield")
    assert data.feature_names == ("height", "yield", "irrigated")
    assert data.categorical.tolist() == [False, True, True]
    assert data.row_groups[:3].tolist() == [0, 2, 1]
    assert set(np.diff(load(orchard, time="planted").time)) == {37 * 86400}


def test_the_default_target_is_never_the_groups():
    assert load([[1.5, 0, 1], [2, 1, 2]], row_groups=2).target == "x1"


def test_a_data_set_passes_through_or_takes_new_roles(orchard):
    data = load(orchard)
    assert load(data) is data
    for options in (
        {"row_groups": "région"},
        {"time": "planted"},
        {"row_groups": np.arange(30) // 2},
    ):
        revised, direct = load(data, **options), load(orchard, **options)
        assert_same(revised, direct)
        assert revised.fingerprint == direct.fingerprint
    assert load(data, target=np.arange(30) / 7).y.tolist() == (np.arange(30) / 7).tolist()


def test_new_roles_keep_what_they_do_not_mention():
    cancer = load("breast-cancer", row_groups=np.arange(569) // 2)
    fewer = load(cancer, ignore=[0])
    assert (fewer.n_features, fewer.classes) == (29, ("malignant", "benign"))
    assert fewer.row_groups.tolist() == cancer.row_groups.tolist()
    alcohol = load("wine", "alcohol")
    assert (alcohol.task, alcohol.features[-1].kind) == ("regression", "categorical")


def test_common_copies_become_groups_with_one_notice():
    X = RNG.normal(size=(40, 2))
    few, many = (load(np.r_[X, X[:k]], np.arange(40 + k) % 2) for k in (4, 5))
    assert (few.notices, few.inner_groups) == ((), None)
    assert many.notices[0].startswith("5 of 45 rows repeat an earlier row")
    assert many.inner_groups[0] == many.inner_groups[40]
    assert load(many, row_groups=np.arange(45) // 3).notices == many.notices


def test_a_tall_table_is_typed_on_threads_to_the_same_values():
    X = RNG.normal(size=(20_000, 11))
    data = load({"id": np.arange(20_000), **{f"f{i}": X[:, i] for i in range(11)}}, X[:, 0] > 0)
    np.testing.assert_array_equal(data.X, X)


def test_the_sign_of_zero_does_not_change_the_fingerprint():
    signed, plain = (load({"x": [zero, "1.5"], "y": [0, 1]}) for zero in ("-0.00", "0"))
    assert signed.fingerprint == plain.fingerprint


def test_the_cells_do_not_travel_to_workers(orchard):
    data = load(orchard)
    copy = pickle.loads(pickle.dumps(data))
    assert copy.origin.table is None
    assert describe(copy) == describe(data)


def test_the_description_is_strict_json_that_tells_how_the_file_was_read(orchard):
    found = json.loads(json.dumps(describe(load(orchard)), allow_nan=False))
    assert (found["rows"], found["target"], found["task"]) == (30, "class", "classification")
    assert [(f["name"], f["kind"], f["missing"]) for f in found["features"]] == [
        ("région", "categorical", 0),
        ("height", "numeric", 0),
        ("yield", "numeric", 0),
        ("frost", "numeric", 1),
        ("irrigated", "categorical", 0),
    ]
    assert found["left_out"][0] == {
        "name": "tree_id",
        "reason": "an identifier",
        "kind": "identifier",
    }
    assert found["classes"]["sick"] == orchard.read_text("utf-8").count(",sick\n")
    assert (found["read"]["delimiter"], found["read"]["encoding"]) == (",", "utf-8")


def test_constant_and_empty_columns_are_flagged():
    found = describe(load([[1, np.nan, 1], [1, np.nan, 2]], [0.5, 1.5], task="regression"))
    assert [feature["constant"] for feature in found["features"]] == [True, True, False]
    assert json.loads(json.dumps(found, allow_nan=False))["classes"] is None


def test_a_table_with_a_header_and_no_usual_name_needs_its_target(save):
    text = "id,sick,age,pay\n" + "".join(f"{i},{i % 2},{i % 9 + 30},{i * 1.7}\n" for i in range(30))
    for source in save(text), pd.read_csv(save(text)):
        with pytest.raises(NoTargetError, match=r'--target\)\. Likely: "sick", "pay"$'):
            load(source)
    found = describe_source(save(text))
    assert (found["target"], found["likely_targets"]) == (None, ["sick", "pay"])
    assert [feature["name"] for feature in found["features"]] == ["sick", "age", "pay"]


def test_weights_are_no_feature_and_are_read_from_a_test_table_too():
    table = {"x": [0.5, 1.5, 2.5], "w": [2, 0, 1.5], "y": [0, 1, 0]}
    data = load(table, weights="w")
    assert (data.feature_names, data.weights.tolist()) == (("x",), [2, 0, 1.5])
    assert load_like(data, table | {"w": [1, 2, 3]}).weights.tolist() == [1, 2, 3]
    assert load(load(table), weights="w").fingerprint == data.fingerprint
    assert load(data, row_groups=[0, 1, 1]).weights.tolist() == [2, 0, 1.5]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "row 1.*negative"),
        ([0, 0], "all zero"),
        ([1, None], "no weight"),
        ([1, np.inf], "infinite"),
    ],
)
def test_weights_that_cannot_count_are_refused(weights, message):
    with pytest.raises(DataError, match=message):
        with_target([0, 1], weights=weights)


def test_groups_and_time_go_together(orchard):
    data = load(orchard, row_groups="région", time="planted")
    again = load_like(data, orchard)
    assert len(set(data.row_groups)) == 3
    assert (again.row_groups == data.row_groups).all()
    assert (again.time == data.time).all()


def test_every_notice_has_a_kind_and_a_hint_is_quoted_for_the_shell(save):
    rows = (f"2024-01-{i + 1:02},{i / 7},{'aAb'[i % 3]}\n" for i in range(12))
    data = load(save("A title\nthe $(day)'s,x,class\n" + "".join(rows) + "2024-02-01,1,\n"))
    assert [notice.kind for notice in data.notices] == ["skipped", "spellings", "unlabelled_rows"]
    flag = data.left_out[0].reason.partition("(--")[2].removesuffix(")")
    assert shlex.split(flag) == ["time", "the $(day)'s"]
