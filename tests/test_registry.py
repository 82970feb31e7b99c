import sys
import uuid

import pytest

import statesearch as ss
from statesearch.cli import main
from statesearch.plugins import registry

FIRST = """
import attrs

@attrs.frozen
class First:
    '''Takes the first features.'''

    n: int = 1

    def run(self, search):
        return search.evaluate(range(self.n))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution with one strategy on the path, laid out as pip leaves it."""
    modules = []

    def add(package, name, source):
        modules.append(module := f"plugin_{uuid.uuid4().hex}")
        info = tmp_path / package / f"{package.replace('-', '_')}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[statesearch.strategies]\n{name}={module}:First\n")
        (info.parent / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        return module

    yield add
    for module in modules:
        sys.modules.pop(module, None)


def test_an_installed_plugin_is_loaded_only_when_named(install):
    module = install("my-ideas", "first", FIRST)
    ss.maximize(len, 3, "sfs")
    assert module not in sys.modules
    result = ss.maximize(len, 3, "first:n=2")
    assert (result.indices, result.strategy) == ([0, 1], "first:n=2")


@pytest.mark.parametrize(
    "source", ["import absent_package", "def (", "raise SystemExit(1)", "First = 3", ""]
)
def test_a_broken_plugin_costs_a_warning_that_names_its_package(install, source, capsys):
    install("my-ideas", "first", source)
    with pytest.warns(registry.PluginWarning, match="my-ideas"):
        names = [plugin.name for plugin, _ in registry.working("strategy")]
    assert "sfs" in names
    assert "first" not in names
    assert main(["plugins"]) == 0
    assert "my-ideas" in capsys.readouterr().err
    assert ss.maximize(len, 2, "sfs").indices == [0, 1]
    with pytest.raises(ss.PluginError, match="my-ideas"):
        ss.make_strategy("first")


def test_plugins_that_crash_or_need_options_do_not_end_a_comparison_of_all(install):
    install("crashes", "first", FIRST.replace("range(self.n)", "1 / 0"))
    install("needy", "needy", FIRST.replace("n: int = 1", "n: int"))
    with pytest.warns(registry.PluginWarning, match='"needy" of needy is left out'):
        found = ss.compare("iris", evaluators="distance", size=2)
    assert [run.strategy for run in found.runs if run.error] == ["first"]
    with pytest.raises(ZeroDivisionError):
        ss.compare("iris", ["sfs", "first"], "distance")


def test_two_plugins_with_one_name_are_an_error_that_names_both(install):
    install("one-lab", "first", FIRST)
    install("other-lab", "first", FIRST)
    with pytest.raises(ss.PluginError, match="other-lab and one-lab"):
        ss.make_strategy("first")
    assert ss.maximize(len, 2, "sfs").indices == [0, 1]


def test_a_plugin_cannot_silently_replace_a_built_in(install):
    install("my-ideas", "sfs", FIRST)
    with pytest.raises(ss.PluginError, match="my-ideas and statesearch"):
        ss.make_strategy("sfs")


def test_a_spec_may_name_a_file_and_an_edit_takes_effect(tmp_path):
    path = tmp_path / "my idea.py"
    path.write_text(FIRST)
    result = ss.maximize(len, 4, f"{path}:First:n=3")
    assert (result.indices, result.strategy) == ([0, 1, 2], "my idea.py:First:n=3")
    path.write_text(FIRST.replace("= 1", "= 2"))
    assert ss.maximize(len, 4, f"{path}:First").indices == [0, 1]


def test_a_file_may_hold_an_operator_and_an_evaluator(tmp_path):
    path = tmp_path / "ideas.py"
    path.write_text(
        "class Next:\n    def children(self, subset, n): return [range(min(len(subset) + 1, n))]\n"
        "class Size:\n    def bind(self, data): return len\n"
    )
    result = ss.select("iris", f"hill-climbing:operators={path}:Next", f"{path}:Size", start=[0])
    assert [state.size for state in result.states] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("source", "name", "error", "message"),
    [
        (None, "First", FileNotFoundError, "no file"),
        (FIRST, "Frist", ss.OptionError, 'did you mean "First"'),
        (FIRST, "attrs", ss.PluginError, "a class with a run method"),
        ("1 / 0", "First", ss.PluginError, "idea.py is broken: ZeroDivisionError"),
    ],
)
def test_a_wrong_file_spec_says_what_is_wrong(tmp_path, source, name, error, message):
    if source is not None:
        (tmp_path / "idea.py").write_text(source)
    with pytest.raises(error, match=message):
        ss.make_strategy(f"{tmp_path / 'idea.py'}:{name}")
