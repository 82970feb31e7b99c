from pathlib import Path

import pytest

IDEA = """
class Idea:
    def run(self, search):
        search.evaluate([search.n_features])

class Both(Idea):
    def bind(self, data):
        return len

class Neither:
    pass
"""


@pytest.fixture(autouse=True)
def idea(command):
    Path("idea.py").write_text(IDEA)


@pytest.mark.parametrize(
    ("spec", "kind"),
    [("branch-and-bound", "strategy"), ("lda:cv=3", "evaluator"), ("swap:n=2", "operator")],
)
def test_an_installed_plugin_of_any_kind_passes(command, spec, kind):
    found = command("check", spec, "--examples", "3", "--json")
    assert (found["kind"], found["passed"]) == (kind, True)
    assert sum(each["status"] == "passed" for each in found["checks"]) >= 5
    assert [path.name for path in Path().iterdir()] == ["idea.py"]


def test_a_failure_exits_with_1_and_shows_the_line_and_the_code(command):
    printed = command("check", "idea.py:Idea", "--examples", "3", status=1).out
    assert "failed   stays-in-space" in printed
    assert "idea.py, line 4, in run:\n    search.evaluate([search.n_features])" in printed
    assert "check_strategy('idea.py:Idea', only='stays-in-space', case=case)" in printed


def test_a_claim_given_as_a_flag_is_checked(command):
    flags = "--claim", "optimal", "--only", "optimal", "--examples", "120", "--json"
    found = command("check", "sfs", *flags, status=1)
    assert [(each["name"], each["status"]) for each in found["checks"]] == [("optimal", "failed")]


def test_kind_settles_a_name_that_could_be_either(command):
    assert "say which with --kind" in command("check", "idea.py:Both", status=2).err
    assert command("check", "idea.py:Both", "--kind", "evaluator", "--examples", "2", "--json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sffz"], 'did you mean "sffs"'),
        (["absent.py:Idea"], "no file absent.py"),
        (["idea.py:Neither"], "is no plugin"),
        (["sfs:tak=2"], 'did you mean "take"'),
        (["knn", "--claim", "optimal"], "--claim is for strategies"),
    ],
)
def test_bad_input_exits_with_2(command, arguments, message):
    assert message in command("check", *arguments, status=2).err
