"""From a spec, `name` or `name:option=value,option=value`, to the plugin that it names."""

import contextlib
import re
import types
from typing import Any

import attrs

from statesearch import registry
from statesearch.core.operators import Operator
from statesearch.errors import OptionError, OptionTypeError, StateSearchError, suggest
from statesearch.options import choices_of, option_types
from statesearch.registry import Kind

# In `name:option=file.py:Class`, the file belongs to the option.
_FILE_AND_CLASS = r"(?![\w -]+:[\w ,-]+=).+?\.py:\w+"
_SPEC = re.compile(rf"(?P<name>{_FILE_AND_CLASS}|[^:]*)(?::(?P<options>.*))?", re.DOTALL)
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def make_operators(specs: str) -> tuple[Operator, ...]:
    """The operators that specs joined by `+` name, such as `add+remove+swap:n=2`."""
    return tuple(make("operator", spec) for spec in specs.split("+"))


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
