"""A `select` command as text, and the one to try next when a selection is slow or poor."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.cli.flags import SearchFlags, TableFlags
from statesearch.engine.progress import QUICK_SECONDS
from statesearch.spec_parser import split_spec

_DEFAULTS = {"outer_folds": DEFAULT_FOLDS}
_NO_EFFECT_ON_THE_ANSWER = ("journal", "progress", "n_jobs", "backend")
_MOST_FOR_BACKWARD = 100
_BACKWARD = "best-first:direction=backward"


@attrs.frozen
class Command:
    """The table, and the flags that can change the answer."""

    data: str
    flags: Mapping[str, Any]

    @classmethod
    def of(
        cls, data: str, table: TableFlags | None, search: SearchFlags | None, **flags: Any
    ) -> "Command":
        for group in (table, search):
            flags |= {} if group is None else attrs.asdict(group)
        return cls(data, flags).changing(**dict.fromkeys(_NO_EFFECT_ON_THE_ANSWER))

    def changing(self, **flags: Any) -> "Command":
        """The same command with these flags. None removes one."""
        return Command(self.data, {**self.flags, **flags})

    def without_folders(self) -> "Command":
        """The same command for files in the current folder, which others may be shown."""
        test = self.flags.get("test")
        return Command(Path(self.data).name, self.flags).changing(test=test and Path(test).name)

    def __str__(self) -> str:
        words = ["statesearch", "select", self.data]
        for name, value in self.flags.items():
            flag = name.replace("_", "-")
            if isinstance(value, bool):
                words.append(f"--{flag}" if value else f"--no-{flag}")
            elif value is not None and value != _DEFAULTS.get(name):
                for each in map(str, value if isinstance(value, list) else [value]):
                    words += [f"--{flag}={each}"] if each.startswith("-") else [f"--{flag}", each]
        return shlex.join(words)


def quicker(command: Command) -> Command:
    """With a budget; if that gave no answer, with the default, which samples; or with more time."""
    seconds, named = command.flags.get("max_seconds"), ("strategy", "evaluator", "preselect")
    if seconds is None:
        return command.changing(max_seconds=QUICK_SECONDS)
    if any(map(command.flags.get, named)):
        return command.changing(**dict.fromkeys(named), keep=None)
    return command.changing(max_seconds=max(10 * seconds, QUICK_SECONDS))


def next_command(found: Assessment, command: Command) -> Command | None:
    """It is judged on folds: choosing among commands by a test table would tune on that table."""
    changes = _without_suspects(found, command) or _remedy(found, command)
    if not changes or str(command.changing(**changes)) == str(command):
        return None
    return command.changing(
        test=None, outer_folds=command.flags.get("outer_folds") or None, **changes
    )


def _without_suspects(found: Assessment, command: Command) -> dict[str, Any] | None:
    result, flags = found.result, command.flags
    n_open = len(result.feature_map.units) - len(found.suspects)
    is_pinned = any(flags.get(name) for name in ("required", "start", "feature_groups"))
    n_needed = flags.get("size") or flags.get("min_size") or 1
    if not found.suspects or is_pinned or n_open < n_needed:
        return None
    return {"excluded": [*(flags.get("excluded") or ()), *found.suspects]}


def _remedy(found: Assessment, command: Command) -> dict[str, Any] | None:
    is_disappointing = found.finding in ("no_better_than_baseline", "worse", "slightly_worse")
    floor = max(found.score, found.baseline + 2 * (found.error or 0))
    if is_disappointing and found.all_features > floor and not found.keeps_everything:
        return _wider_search(found, command)
    if found.result.chosen_by is not None:
        return None  # The other learners have had their turn.
    is_linear = split_spec(found.learner)[0] in ("logistic", "linear")
    if found.misses_rare_class and not is_linear:
        learner = "logistic"  # It weights the classes equally.
    elif not is_disappointing:
        return None
    elif not is_linear:  # Not even all features help this learner; another may see more.
        learner = "logistic" if found.data.classes else "linear"
    else:
        learner = "knn:k=5" if found.data.weights is None else "tree"
    if found.learner != found.result.evaluator:
        return {"judge": learner}
    return {"evaluator": learner, "judge": None}


def _wider_search(found: Assessment, command: Command) -> dict[str, Any] | None:
    """Lift whatever kept the answer small; failing that, search where the answers are larger."""
    result, flags = found.result, command.flags
    if result.stopped in ("max_evaluations", "max_seconds") and flags.get(result.stopped):
        return {result.stopped: 10 * flags[result.stopped]}
    if result.stopped in ("target_score", "callback"):
        return {result.stopped: None}
    available = len(result.feature_map.units) + result.feature_map.required_size
    if flags.get("keep") and 2 * result.size > available:
        return {"keep": 4 * flags["keep"]}
    if (more := min(2 * result.size, available)) == result.size:
        return None
    for bound in ("size", "max_size"):
        if flags.get(bound) == result.size:
            return {bound: more}
    # Features that matter only together are kept by a search that starts with them all. That
    # cannot improve on an optimum, on a choice that has weighed it, or on a wish for few features.
    went_forward = result.states[0].size < available and not flags.get("start")
    is_settled = result.covered or result.chosen_by or result.penalty or flags.get("tolerance")
    if went_forward and available <= _MOST_FOR_BACKWARD and not is_settled:
        return {"strategy": _BACKWARD}
    if result.chosen_by and (more == available or found.finding == "slightly_worse"):
        return None  # It has weighed the larger sizes, and nothing shows that it chose wrongly.
    return {"min_size": more, "max_size": None}
