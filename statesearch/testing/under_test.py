"""The plugin under test, and what a case may show about it."""

import copy
import logging
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

from statesearch import registry
from statesearch.errors import OptionError
from statesearch.spec_parser import make
from statesearch.specs import make_evaluator, spec_of
from statesearch.testing import tracebacks
from statesearch.testing.time_limit import watched

T = TypeVar("T")


class Broken(Exception):
    """What the plugin did wrong in one case. `advice`, if any, replaces that of the clause."""

    def __init__(self, fault: str, advice: str | None = None) -> None:
        super().__init__(fault)
        self.advice = advice


class Excused(Exception):
    """Why a case says nothing about the plugin."""


class UnderTest:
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

    def call(self, work: Callable[[], T], seconds: float = math.inf) -> T:
        """Use the plugin, under the time limit or a shorter one."""
        # Notices about a made-up problem would only be noise.
        logger = logging.getLogger("statesearch")
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            return watched(work, min(self.timeout, seconds))
        finally:
            logger.setLevel(level)

    def attempt(self, work: Callable[[Any], None]) -> None:
        """Give `work` a fresh copy. An exception breaks the contract, unless it is a refusal."""

        def guarded() -> None:
            try:
                work(self.fresh())
            except (Broken, Excused):
                raise
            except (Exception, SystemExit) as error:
                kind = Excused if tracebacks.is_refusal(error) else Broken
                raise kind(tracebacks.describe(error)) from error

        self.call(guarded)

    def suited(self, case: Any) -> Any:
        """One of the kit's cases, changed into the nearest that the plugin does not refuse."""
        return case

    def simpler(self, case: Any) -> Iterable[Any]:
        """Cases to try in place of one that fails, where Hypothesis cannot shrink it further."""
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
        chosen = f"only={check!r}" if claim is None else f"claims=[{claim!r}], only={check!r}"
        return "\n".join(
            [*lines, "", f"case = {code}", f"{function}({plugin}, {chosen}, case=case)"]
        )


def _is_importable(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    return cls.__module__ != "__main__" and getattr(module, cls.__name__, None) is cls
