"""The plugin under test, and what a case may show about it."""

import copy
import logging
import math
import sys
import sysconfig
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from statesearch import registry
from statesearch.errors import OptionError, StateSearchError
from statesearch.machine.deadline import checking
from statesearch.spec_parser import make
from statesearch.specs import make_evaluator, spec_of

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Broken(Exception):
    """What the plugin did wrong in one case. `advice`, if any, replaces that of the clause."""

    def __init__(self, fault: str, advice: str | None = None) -> None:
        super().__init__(fault)
        self.advice = advice


class Excused(Exception):
    """Why a case says nothing about the plugin."""


class Hung(BaseException):
    """Cuts off a plugin that does not end. `except Exception` lets it by."""


class UnderTest:
    """Hands out unused copies of a plugin, and writes the code that checks it."""

    kind: ClassVar[registry.Kind]

    def __init__(self, given: Any, timeout: float | None) -> None:
        if timeout is not None and not timeout > 0:
            raise OptionError(f"timeout must be above 0, not {timeout}")
        self._timeout = timeout or math.inf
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

    def call(self, work: Callable[[], T]) -> T:
        """Use the plugin. The user's timeout is looked at in checkpoints, and at the end."""
        logger, deadline = logging.getLogger("statesearch"), time.monotonic() + self._timeout

        def check_time() -> None:
            if time.monotonic() > deadline:
                raise Hung(f"It took longer than timeout={self._timeout:g} allows")

        level = logger.level
        logger.setLevel(logging.ERROR)  # Notices about a made-up problem would only be noise.
        try:
            with checking(check_time):
                result = work()
        finally:
            logger.setLevel(level)
        check_time()
        return result

    def attempt(self, work: Callable[[Any], None]) -> None:
        """Give `work` a fresh copy. An exception breaks the contract, unless it is a refusal."""

        try:
            self.call(lambda: work(self.fresh()))
        except (Broken, Excused):
            raise
        except (Exception, SystemExit) as error:
            raise (Excused if is_refusal(error) else Broken)(describe(error)) from error

    def suited(self, case: Any) -> Any:
        """One of the kit's cases, changed into the nearest that the plugin does not refuse."""
        return case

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


def describe(error: BaseException) -> str:
    """A sentence on an exception that came out of a plugin, with the plugin's own line."""
    if isinstance(error, Hung):
        fact = str(error)
    elif is_refusal(error):
        fact = f'It refused: "{error}"'
    else:
        fact = f"It raised {type(error).__name__}: {str(error).strip().removesuffix('.')}"
    own = [it for it in traceback.extract_tb(error.__traceback__) if not _is_plumbing(it)]
    if not own:
        return f"{fact}."
    # The deepest line in the file at which the plugin was entered.
    last = [each for each in own if each.filename == own[0].filename][-1]
    place = f"{fact}, at {Path(last.filename).name}, line {last.lineno}, in {last.name}"
    return f"{place}:\n    {last.line}" if last.line else f"{place}."


def is_refusal(error: BaseException) -> bool:
    """Whether a plugin raised one of the library's errors itself, to turn a problem down."""
    raiser = traceback.extract_tb(error.__traceback__)[-1]
    return isinstance(error, StateSearchError) and not _is_plumbing(raiser)


def _is_plumbing(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return (
        path.is_relative_to(_PACKAGE)
        or (path.is_relative_to(_STANDARD_LIBRARY) and not is_installed)
        or frame.filename.startswith(("<attrs ", "<frozen "))
    )
