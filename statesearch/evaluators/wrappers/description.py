"""Text that tells any two estimators apart, and is the same in every process."""

import functools
import hashlib
import inspect
import re
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

_DEEPEST = 12  # Objects may refer to each other.


def describe(value: Any, depth: int = 0) -> str:
    """Like `repr`, but with nothing cut short, no addresses, and sets in order."""
    if depth > _DEEPEST:
        return "..."
    inner = functools.partial(describe, depth=depth + 1)
    if inspect.isclass(value) or inspect.isroutine(value):
        return str(getattr(value, "__qualname__", value.__name__))
    if isinstance(value, np.ndarray | np.generic):
        listed = inner(value.tolist()) if value.dtype == object else repr(value.tolist())
        digest = hashlib.sha256(listed.encode()).hexdigest()[:12]
        return listed if value.size <= 20 else f"<array {value.shape} {digest}>"
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{inner(k)}: {inner(v)}" for k, v in value.items())) + "}"
    if isinstance(value, Set):
        return "{" + ", ".join(sorted(map(inner, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inner, value)) + "]"
    if (state := _state(value)) is None:
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    return f"{type(value).__name__}({', '.join(f'{k}={inner(v)}' for k, v in state.items())})"


def _state(value: Any) -> Mapping[str, Any] | None:
    """What makes the object what it is; None if its own repr says so."""
    if hasattr(value, "get_params"):
        declared = inspect.signature(type(value)).parameters
        return {
            name: each
            for name, each in value.get_params(deep=False).items()
            if name not in declared or describe(each, _DEEPEST) != describe(declared[name].default)
        }
    if isinstance(value, np.random.RandomState):
        return {"state": value.get_state()}
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if hasattr(value, "get_n_splits") or repr(value) == object.__repr__(value):
        return getattr(value, "__dict__", None)
    return None
