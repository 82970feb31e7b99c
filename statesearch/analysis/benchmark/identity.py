"""What a stored run knows its method by. Where that cannot be told, the method has no identity.

Two methods that may behave differently must never share one. The reverse only costs a run.
"""

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib
import inspect
import re
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from statesearch.plugins.specs import identity_of, spec_of
from statesearch.procedure import Procedure

_OURS = ("statesearch", "statesearch_strategies")
_INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_PLAIN = str | bytes | int | float | complex | None | types.EllipsisType
# What Python, attrs and dataclasses write into a class says nothing more, and some of it varies.
_GENERATED = re.compile(
    r"_abc_impl|__(attrs_\w+s|dataclass_\w+|annotations|dict|weakref|slotnames|module|hash)__"
)


def identity(value: Any) -> str | None:
    """A digest of all that the value holds, and of the user's code with all that it names."""
    digest = hashlib.sha256()
    try:
        for part in _parts(value, {}):
            digest.update(repr(part).encode(errors="backslashreplace") + b"\0")
    except Exception:  # It holds a lock, a file or the like, which may fail in any way.
        return None
    return digest.hexdigest()


def _parts(value: Any, seen: dict[int, tuple[int, Any]]) -> Iterator[object]:
    """Plain values that describe this one. `seen` numbers the objects so far, and keeps them."""
    if type(value) in _PLAIN.__args__:
        if isinstance(value, str) and ".py:" in value:
            raise LookupError("the file that this spec names is read only during the run")
        yield value
    elif id(value) in seen:
        yield "again", seen[id(value)][0]
    elif name := _installed_name(value):
        yield name
    elif type(value) is np.ndarray and not value.dtype.hasobject:
        yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif type(value) in (set, frozenset):
        yield sorted(repr(list(_parts(each, dict(seen)))) for each in value)
    else:
        if type(value) is not tuple:  # Whether equal tuples are one object is Python's choice.
            seen[id(value)] = len(seen), value
        contents = _contents(value)
        yield type(value).__name__, len(contents)
        for each in contents:
            yield from _parts(each, seen)


def _contents(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, types.FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        held = [value.__defaults__, value.__kwdefaults__, captured, vars(value)]
        return [value.__code__, held, _named_by(value)]
    if isinstance(value, type):
        own = {name: it for name, it in vars(value).items() if not _GENERATED.fullmatch(name)}
        return [value.__qualname__, value.__bases__, own]
    if isinstance(value, staticmethod | classmethod | property | functools.cached_property):
        return [getattr(value, name, None) for name in ("__func__", "fget", "func")]
    if isinstance(value, types.MemberDescriptorType):
        return []
    if attrs.has(type(value)) and _installed_name(type(value)):
        return [type(value), attrs.asdict(value, recurse=False)]  # Without what it has cached.
    reduce = copyreg.dispatch_table.get(type(value), lambda it: it.__reduce_ex__(2))
    if isinstance(reduced := reduce(value), str):  # A function behind a cache.
        return [value.__wrapped__]
    return [list(it) if isinstance(it, Iterator) else it for it in reduced]


def _named_by(function: types.FunctionType) -> dict[str, Any]:
    """What one of the user's functions takes from its module, or imports as it runs."""
    if _is_installed(sys.modules.get(function.__globals__.get("__name__", ""))):
        return {}
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    steps = (step for code in codes for step in dis.get_instructions(code))
    imports = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
    scope = function.__globals__ | {name: importlib.import_module(name) for name in imports}
    return _named_in(scope, [name for code in codes for name in code.co_names])


def _named_in(scope: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """What code with these names may take from a module, or from the user's modules within it."""
    found = {name: scope[name] for name in names if name in scope}
    for name, value in found.items():
        if inspect.ismodule(value) and not _is_installed(value):
            found[name] = _named_in(vars(value), [it for it in names if it != name])
    return found


def _installed_name(value: Any) -> str | None:
    """The name and release of a module, class or function of an installed package."""
    if isinstance(value, np.ufunc):
        return value.__name__
    module, name = value, ""
    if not inspect.ismodule(value):
        if not callable(value):
            return None
        module, name = inspect.getmodule(value), getattr(value, "__qualname__", "?")
        if getattr(module, name, None) is not value:
            return None
    if not _is_installed(module):
        return None
    package, release = module.__name__.partition(".")[0], ""
    # Where a release of ours changes what a method does, the folder's version changes.
    if package not in _OURS:
        release = str(getattr(sys.modules[package], "__version__", ""))
        with contextlib.suppress(AttributeError):  # It may be installed again under one version.
            release += hashlib.sha256(Path(module.__file__).read_bytes()).hexdigest()
    return f"{module.__name__}:{name} {release}"


def _is_installed(module: Any) -> bool:
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None)
    if name.partition(".")[0] in _OURS or name in sys.builtin_module_names:
        return True
    return file is not None and any(map(Path(file).is_relative_to, _INSTALLED))


def identity_in_version_1(value: Any) -> str | None:
    """What 0.2 knew a procedure or a plugin by, if that still names one and the same method.

    It knew functions by their names alone. And the default inner folds, `auto`, the filters and the
    schedule of `annealing` have changed since, which leaves the other built-in searches with k-NN.
    """
    if value is None:
        return ""
    if type(value) is Procedure:
        plugins, settings = [value.strategy, value.evaluator, value.preselect], value.settings
        parts = [*map(identity_in_version_1, plugins), "", "", ""]
        if None in parts or settings.accept or settings.feasible or settings.callback:
            return None
        return f"Procedure {[value.describe(), *parts]}"
    package = type(value).__module__.partition(".")[0]
    is_strategy = package == _OURS[1] and getattr(value, "shortlist", None) is None
    is_strategy &= type(value).__name__ != "Annealing"
    is_knn = package == _OURS[0] and spec_of("evaluator", value).partition(":")[0] == "knn"
    return f"{identity_of(value)} []" if is_strategy or is_knn else None
