"""The plugin under test."""

import copy
import sys
from collections.abc import Iterable
from typing import Any, ClassVar

from statesearch import registry
from statesearch.errors import OptionError
from statesearch.specs import make, make_evaluator, spec_of


class Subject:
    """Hands out unused copies of a plugin, and writes the code that checks it.

    Attributes:
        timeout: Seconds after which one use of the plugin counts as hung.
    """

    kind: ClassVar[registry.Kind]
    seconds_a_check: ClassVar[float]

    def __init__(self, given: Any, timeout: float) -> None:
        if not timeout > 0:
            raise OptionError(f"timeout must be above 0, not {timeout}")
        self.timeout = timeout
        self._given = given
        self.plugin = make_evaluator(given) if self.kind == "evaluator" else make(self.kind, given)

    @property
    def label(self) -> str:
        return spec_of(self.kind, self.plugin)

    def fresh(self) -> Any:
        """A copy that has not been used, so that what one case leaves behind spoils no other."""
        try:
            return copy.deepcopy(self.plugin)
        except TypeError:  # It holds a lock, a file or the like.
            return self.plugin

    def simpler(self, case: Any) -> Iterable[Any]:
        """Cases to try in place of one that fails, once Hypothesis has shrunk it."""
        return ()

    def show(self, case: Any) -> str:
        """The case as people read it, where its code is not enough."""
        return ""

    def spell(self, case: Any) -> tuple[str, list[str]]:
        """The case as code, and the names from `statesearch.testing` that the code uses."""
        return repr(case), []

    def reproduction(self, check: str, case: Any, claim: str | None) -> str:
        """Code that fails as this check did."""
        code, names = self.spell(case)
        function, cls = f"check_{self.kind}", type(self.plugin)
        lines = [f"from statesearch.testing import {', '.join(sorted([*names, function]))}"]
        if isinstance(self._given, str):
            plugin = repr(self._given)
        else:
            has_repr = " at 0x" not in repr(self._given) and not isinstance(self._given, type)
            plugin = repr(self._given) if has_repr else f"{cls.__name__}()"
            cls = self._given if isinstance(self._given, type) else type(self._given)
            if _is_importable(cls):
                lines.append(f"from {cls.__module__} import {cls.__name__}")
        chosen = f"claims=[{claim!r}], " * bool(claim) + f"only={check!r}"
        return "\n".join(
            [*lines, "", f"case = {code}", f"{function}({plugin}, {chosen}, case=case)"]
        )


def _is_importable(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return cls.__module__ != "__main__" and getattr(module, cls.__name__, None) is cls
