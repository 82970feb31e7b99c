"""Options of strategies, evaluators and operators: one line declares, documents and checks each."""

import functools
import numbers
import types
import typing
from typing import Any, Literal, TypeVar

import attrs

from statesearch.errors import OptionError, OptionTypeError, suggest

T = TypeVar("T")

_ACCEPTED: dict[object, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    types.NoneType: (types.NoneType, "none"),
}


def option(
    default: T, help: str, *, at_least: float | None = None, at_most: float | None = None
) -> T:
    """An attrs field that is checked against its annotation and range, and shown in the help.

    A `Literal` annotation lists the choices.

    Examples:
        >>> @attrs.frozen
        ... class Beam:
        ...     width: int = option(5, "States kept at each size.", at_least=1)
        >>> Beam(width=0)
        Traceback (most recent call last):
        statesearch.errors.OptionError: width must be at least 1, not 0
    """

    def check(instance: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value is default:
            return
        owner: type = type(instance)
        _check_type(field.name, value, option_types(owner)[field.name])
        if not isinstance(value, numbers.Real):
            return
        # Written with `not`, so that NaN fails.
        if at_least is not None and not float(value) >= at_least:
            raise OptionError(f"{field.name} must be at least {at_least}, not {value}")
        if at_most is not None and not float(value) <= at_most:
            raise OptionError(f"{field.name} must be at most {at_most}, not {value}")

    return attrs.field(default=default, validator=check, metadata={"help": help})


@functools.cache
def option_types(cls: type) -> dict[str, tuple[Any, ...]]:
    """For each annotated field of a class, the alternatives that its annotation allows."""
    unions = (typing.Union, types.UnionType)
    return {
        name: typing.get_args(hint) if typing.get_origin(hint) in unions else (hint,)
        for name, hint in typing.get_type_hints(cls).items()
    }


def choices_of(alternatives: tuple[Any, ...]) -> list[Any]:
    """The values that the `Literal`s among these alternatives list."""
    literals = (each for each in alternatives if typing.get_origin(each) is Literal)
    return [choice for literal in literals for choice in typing.get_args(literal)]


def _check_type(name: str, value: object, alternatives: tuple[Any, ...]) -> None:
    choices = choices_of(alternatives)
    plain = [each for each in alternatives if typing.get_origin(each) is not Literal]
    if any(each not in _ACCEPTED for each in plain):
        return  # Richer types are checked where they are used.
    if isinstance(value, bool):
        fits = bool in plain
    else:
        fits = any(isinstance(value, _ACCEPTED[each][0]) for each in plain)
    if fits or any(value == choice for choice in choices):
        return
    if choices:
        raise OptionError(f'{name} cannot be "{value}"; {suggest(str(value), map(str, choices))}')
    wanted = " or ".join(_ACCEPTED[each][1] for each in plain)
    raise OptionTypeError(f"{name} must be {wanted}, not {value!r}")


def check_count(name: str, value: object) -> None:
    """Refuse anything but a whole number from 1."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise OptionError(f"{name} must be a whole number, at least 1, not {value!r}")
