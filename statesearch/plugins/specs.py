"""From a spec, `name` or `name:option=value,...`, to the plugin that it names, and back."""

import contextlib
import hashlib
import inspect
import numbers
import re
import types
from typing import Any

import attrs

from statesearch.errors import OptionError, OptionTypeError, StateSearchError, suggest
from statesearch.machine.workers import Maker
from statesearch.plugins import registry
from statesearch.plugins.options import choices_of, option_types
from statesearch.plugins.registry import Kind

# In `name:option=file.py:Class`, the file belongs to the option.
_FILE_AND_CLASS = r"(?![\w -]+:[\w ,-]+=).+?\.py:\w+"
_SPEC = re.compile(rf"(?P<name>{_FILE_AND_CLASS}|[^:]*)(?::(?P<options>.*))?", re.DOTALL)
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_LONGEST_IDENTITY = 200


_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def make(kind: Kind, given: Any) -> Any:
    """An object of a kind, from a spec, a class or such an object."""
    if isinstance(given, str):
        name, options = split_spec(given)
        return construct(registry.find_class(kind, name), name, options)
    if not callable(getattr(given, registry.METHODS[kind], None)):
        hint = "; maximize takes a plain function" if callable(given) else ""
        raise OptionTypeError(
            f"{kind} must be a name, or an object with a {registry.METHODS[kind]} method, "
            f"not {given!r}{hint}"
        )
    return construct(given, given.__name__, "") if isinstance(given, type) else given


def split_spec(spec: str) -> tuple[str, str]:
    """A spec's name, or its `file.py:Class`, and the text of its options."""
    match = _SPEC.fullmatch(spec.strip())
    assert match is not None
    return match["name"].strip(), match["options"] or ""


def option_fields(cls: type) -> list[Any]:
    return [field for field in attrs.fields(cls) if field.init] if attrs.has(cls) else []


def construct(cls: type, name: str, options: str, *arguments: Any) -> Any:
    fields = {field.alias: field for field in option_fields(cls)}
    values: dict[str, Any] = {}
    for item in filter(str.strip, options.split(",")):
        key, equals, text = (part.strip() for part in item.partition("="))
        key = key.replace("-", "_")
        if key not in fields:
            raise OptionError(f'{name} has no option "{key}"; {suggest(key, fields)}')
        if key in values:
            raise OptionError(f"{name}: {key} is given twice")
        alternatives = types_of(cls, fields[key])
        if not equals and bool not in alternatives:
            raise OptionError(f"{name}: {key} needs a value, as in {key}=...")
        values[key] = _parse(f"{name}: {key}", text if equals else "true", alternatives)
    try:
        return cls(*arguments, **values)
    except (ValueError, TypeError) as error:
        kind = type(error) if isinstance(error, StateSearchError) else OptionError
        # attrs' own validators put the field and the bound after the message.
        raise kind(f"{name}: {error.args[0] if error.args else repr(error)}") from error


def types_of(cls: type, field: Any) -> tuple[Any, ...]:
    with contextlib.suppress(NameError, KeyError):
        return option_types(cls)[field.name]
    return (type(field.default),) if isinstance(field.default, int | float | str) else (Any,)


def _parse(what: str, text: str, alternatives: tuple[Any, ...]) -> Any:
    """The value that the text spells, of the first of the annotated types that it fits."""
    for choice in choices_of(alternatives):
        if text == str(choice):
            return choice
    readers: dict[Any, tuple[Any, str]] = {
        types.NoneType: ({"none": None}.__getitem__, "none"),
        int: (int, "a whole number"),
        float: (float, "a number"),
        bool: (_TRUTH.__getitem__, "true or false"),
    }
    is_open = any(each not in readers for each in alternatives)
    for kind, (read, _) in readers.items():
        if kind in alternatives or (is_open and str not in alternatives):
            with contextlib.suppress(ValueError, KeyError):
                return read(text.lower())
    if is_open:
        return text
    wanted = " or ".join(readers[each][1] for each in alternatives)
    raise OptionError(f'{what} must be {wanted}, not "{text}"')


def spec_of(kind: Kind, plugin: Any) -> str:
    """The spec of an object: its name, and the options that differ from their defaults."""
    cls = type(plugin)
    changed = [
        f"{field.alias}={text}"
        for field in option_fields(cls)
        if (text := _spell(getattr(plugin, field.name))) != _spell_default(field)
    ]
    return registry.name_of_class(kind, cls) + (":" + ",".join(changed) if changed else "")


def identity_of(evaluator: Any) -> str:
    """What a journal knows an evaluator by. Its spot check covers what this cannot show.

    The spec serves where it can, since a later release's new option leaves it as it was.
    """
    values = attrs.astuple(evaluator, recurse=False) if attrs.has(type(evaluator)) else ()
    if all(isinstance(value, str | numbers.Real | None) for value in values):
        stable = spec_of("evaluator", evaluator)
    else:
        stable = re.sub(r" at 0x[0-9a-fA-F]+", "", repr(evaluator))
    if len(stable) <= _LONGEST_IDENTITY:
        return stable
    return f"{stable[:_LONGEST_IDENTITY]} {hashlib.sha256(stable.encode()).hexdigest()[:16]}"


def maker_of(*plugins: object) -> Maker:
    """Whose code these plugins run, with whatever their options hold. None stands for no plugin."""
    makers = set(map(_maker_of, plugins))
    return "other" if "other" in makers else "wrapper" if "wrapper" in makers else "built-in"


def _maker_of(plugin: object) -> Maker:
    if isinstance(plugin, str | numbers.Real | None):
        return "other" if registry.is_in_file(str(plugin)) else "built-in"
    module = type(plugin).__module__
    if module.startswith("statesearch.evaluators.wrappers."):
        return "wrapper"  # It fits a clone each time, so its estimator is never shared.
    if not module.startswith(("statesearch.evaluators.", "statesearch_strategies.")):
        return "other"
    return maker_of(*(getattr(plugin, field.name) for field in option_fields(type(plugin))))


def describe(cls: type) -> dict[str, Any]:
    """A plugin's help: its docstring's first paragraph, and its options in the signature's order.

    An option's `default` is spelled as in a spec; None if it is required.
    """
    options = [
        {
            "name": field.alias,
            "default": _spell_default(field),
            "help": field.metadata.get("help", ""),
            "choices": list(map(str, choices_of(types_of(cls, field)))),
        }
        for field in sorted(option_fields(cls), key=lambda field: field.kw_only)
    ]
    summary = " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())
    return {"summary": summary, "options": options}


def _spell_default(field: Any) -> str | None:
    if field.default is attrs.NOTHING or hasattr(field.default, "factory"):
        return None
    return _spell(field.default)


def _spell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return " ".join(str(value).split())
