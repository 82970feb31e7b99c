"""Finding strategies, evaluators and operators: through entry points, or in a file."""

import functools
import hashlib
import importlib.metadata
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import attrs

from statesearch.errors import MissingFileError, OptionError, PluginError, suggest

Kind = Literal["strategy", "evaluator", "operator"]

GROUPS: dict[Kind, str] = {
    "strategy": "statesearch.strategies",
    "evaluator": "statesearch.evaluators",
    "operator": "statesearch.operators",
}
METHODS: dict[Kind, str] = {"strategy": "run", "evaluator": "bind", "operator": "children"}


class PluginWarning(UserWarning):
    """An installed plugin cannot be loaded, and is left out."""


@attrs.frozen
class Plugin:
    """An entry point, which stays unloaded until it is used."""

    kind: Kind
    entry_point: importlib.metadata.EntryPoint

    @property
    def name(self) -> str:
        return self.entry_point.name

    @property
    def package(self) -> str:
        return self.entry_point.dist.name if self.entry_point.dist else self.entry_point.module

    def load(self) -> type:
        try:
            loaded = self.entry_point.load()
        except (Exception, SystemExit) as error:
            raise PluginError(f"{self} is broken: {type(error).__name__}: {error}") from error
        return _checked_class(loaded, self.kind, self)

    def __str__(self) -> str:
        return f'the {self.kind} "{self.name}" of the package {self.package}'


def installed(kind: Kind) -> tuple[Plugin, ...]:
    """Every plugin of a kind, by name."""
    return _scan(kind, tuple(sys.path))


def working(kind: Kind) -> Iterator[tuple[Plugin, type]]:
    """Every plugin of a kind that loads, with its class. A broken one costs a warning."""
    for plugin in installed(kind):
        try:
            yield plugin, plugin.load()
        except PluginError as error:
            warnings.warn(str(error), PluginWarning, stacklevel=2)


def is_in_file(name: str) -> bool:
    """Whether a plugin's name has the form `file.py:name`."""
    return ".py:" in name


def find_class(kind: Kind, name: str) -> type:
    """The class of an installed plugin, or the one that `file.py:Class` names."""
    if is_in_file(name):
        return _checked_class(load_from_file(name), kind, name)
    found = [plugin for plugin in installed(kind) if plugin.name == name]
    if not found:
        raise OptionError(f'no {kind} "{name}"; {suggest(name, (p.name for p in installed(kind)))}')
    if len(found) > 1:
        packages = " and ".join(plugin.package for plugin in found)
        raise PluginError(f'the packages {packages} each have a {kind} "{name}"; uninstall one')
    return found[0].load()


def name_of_class(kind: Kind, cls: type) -> str:
    """What `find_class` takes to find this class; failing that, the class's own name."""
    module = sys.modules.get(cls.__module__)
    if module is not None and cls.__module__.startswith(_FILE_MODULE):
        return f"{Path(str(module.__file__)).name}:{cls.__qualname__}"
    for plugin in installed(kind):
        module_name, _, attribute = plugin.entry_point.value.partition(":")
        if getattr(sys.modules.get(module_name), attribute, None) is cls:
            return plugin.name
    return cls.__qualname__


_FILE_MODULE = "statesearch_file_"


def load_from_file(reference: str) -> Any:
    """Run the Python file in `file.py:name`, and return what it defines under that name."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        raise OptionError(f'"{reference}" should have the form file.py:name')
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise MissingFileError(f"no file {file}")
    source = path.read_bytes()
    # Named by content, so that an edit takes effect within one notebook.
    module_name = _FILE_MODULE + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    if module_name not in sys.modules:
        _run_as_module(module_name, path, source)
    defined = vars(sys.modules[module_name])
    if name not in defined:
        public = (each for each in defined if not each.startswith("_"))
        raise OptionError(f'{file} defines no "{name}"; {suggest(name, public)}')
    return defined[name]


def _run_as_module(name: str, path: Path, source: bytes) -> None:
    import cloudpickle

    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise PluginError(f"{path.name} is broken: {type(error).__name__}: {error}") from error
    cloudpickle.register_pickle_by_value(module)  # Workers cannot import it.


@functools.lru_cache(maxsize=16)
def _scan(kind: Kind, search_path: tuple[str, ...]) -> tuple[Plugin, ...]:
    """Reading every package's metadata takes longer than a small search, so it is cached."""
    found = importlib.metadata.entry_points(group=GROUPS[kind])
    return tuple(sorted((Plugin(kind, each) for each in found), key=lambda plugin: plugin.name))


def _checked_class(loaded: object, kind: Kind, source: Plugin | str) -> type:
    if not isinstance(loaded, type) or not callable(getattr(loaded, METHODS[kind], None)):
        raise PluginError(f"{source} is no {kind}: that is a class with a {METHODS[kind]} method")
    return loaded
