"""Strategies and evaluators from whatever names them, and any plugin back to its spec."""

import hashlib
import inspect
import numbers
import re
from typing import Any

import attrs

from statesearch import registry
from statesearch.engine.search import Strategy
from statesearch.evaluators.protocols import Evaluator
from statesearch.machine.workers import Maker
from statesearch.options import choices_of
from statesearch.registry import Kind
from statesearch.spec_parser import construct, make, option_fields, split_spec, types_of

_LONGEST_IDENTITY = 200


@attrs.frozen
class OptionInfo:
    """One option of a plugin, for the help. `default` is spelled as in a spec; None if required."""

    name: str
    default: str | None
    help: str
    choices: tuple[str, ...]


def make_strategy(strategy: str | Strategy) -> Strategy:
    """The strategy that a spec names. An object passes through."""
    made: Strategy = make("strategy", strategy)
    return made


def make_evaluator(evaluator: Any) -> Evaluator:
    """The evaluator that a spec names, or that wraps a scikit-learn estimator.

    `file.py:name` may name an estimator, and then takes the options of `Wrapper`.
    """
    given, name, options = evaluator, "Wrapper", ""
    if isinstance(evaluator, str):
        name, options = split_spec(evaluator)
        given = registry.load_from_file(name) if registry.is_in_file(name) else evaluator
    if hasattr(given, "fit") and not hasattr(given, "bind"):
        from statesearch.evaluators.wrappers import Wrapper

        estimator = given() if isinstance(given, type) else given
        evaluator = construct(Wrapper, name, options, estimator)
    made: Evaluator = make("evaluator", evaluator)
    return made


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


def summary_of(cls: type) -> str:
    """The first paragraph of a plugin's docstring."""
    return " ".join(inspect.cleandoc(cls.__doc__ or "").partition("\n\n")[0].split())


def options_of(cls: type) -> list[OptionInfo]:
    """The options of a plugin's class, in the order of its signature."""
    return [
        OptionInfo(
            field.alias,
            _spell_default(field),
            field.metadata.get("help", ""),
            tuple(map(str, choices_of(types_of(cls, field)))),
        )
        for field in sorted(option_fields(cls), key=lambda field: field.kw_only)
    ]


def _spell_default(field: Any) -> str | None:
    if field.default is attrs.NOTHING or hasattr(field.default, "factory"):
        return None
    return _spell(field.default)


def _spell(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return " ".join(str(value).split())
