"""Refusing a strategy that carries a scorer which has seen the rows to be held out."""

import dis
import gc
import types
from collections.abc import Iterator
from typing import Any

from statesearch.api import SubsetScorer
from statesearch.core.scorers import Traits
from statesearch.data.dataset import Dataset
from statesearch.engine.insight import Helper
from statesearch.engine.search import Search
from statesearch.errors import OptionError

_MOST_OBJECTS = 20_000
# What a finished search leaves behind cannot serve another, and the rest leads to every module.
_DEAD_ENDS = (Helper, Search, Dataset, types.ModuleType, types.FrameType, types.BuiltinFunctionType)


def refuse_bound_scorers(strategy: object) -> None:
    """Look through the strategy's fields, and the variables that its code names."""
    home = type(strategy).__module__
    queue, seen = [strategy], {id(strategy)}
    for value in queue:
        if _is_bound_scorer(value):
            raise OptionError(
                f"the strategy {type(strategy).__name__} carries a scorer that was bound to a "
                "table beforehand. It would show each fold its held-out rows, and so inflate the "
                'score. Give the strategy an evaluator, such as "cfs", and call '
                "search.helper(evaluator) in run: that is bound to each fold's own rows"
            )
        if len(queue) < _MOST_OBJECTS and not isinstance(value, _DEAD_ENDS):
            for each in _held_by(value, home):
                if id(each) not in seen and not isinstance(each, str | int | float):
                    seen.add(id(each))
                    queue.append(each)


def _is_bound_scorer(value: object) -> bool:
    if isinstance(value, SubsetScorer):
        return True
    if isinstance(value, types.FunctionType):  # What a simple `bind` returns.
        return ".bind.<locals>." in value.__qualname__
    if isinstance(value, type) or not callable(value):
        return False
    return isinstance(getattr(value, "traits", None), Traits)


def _held_by(value: Any, home: str) -> Iterator[object]:
    """Only the code of the strategy's own module is read, since a library's leads everywhere."""
    if isinstance(value, types.FunctionType):
        yield from gc.get_referents(*value.__closure__ or ())
        yield from (value.__defaults__, value.__kwdefaults__, getattr(value, "__wrapped__", None))
        if value.__module__ in (home, "__main__"):
            yield from map(value.__globals__.get, _global_names(value.__code__))
    elif isinstance(value, type):
        for cls in value.__mro__:
            if cls.__module__ in (home, "__main__"):
                yield from vars(cls).values()
    else:
        yield from gc.get_referents(value)


def _global_names(code: types.CodeType) -> list[str]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return names + [name for each in nested for name in _global_names(each)]
