"""A `select` command as text: the one that was run, and the one to try next."""

import shlex
from collections.abc import Mapping
from typing import Any

import attrs

from statesearch.analysis.assess.assessment import Assessment
from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.cli.flags import SearchFlags, TableFlags

_DEFAULTS = {"outer_folds": DEFAULT_FOLDS}
_NO_EFFECT_ON_THE_ANSWER = ("journal", "progress", "n_jobs", "backend")
_MOST_FOR_BACKWARD = 100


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


def next_command(found: Assessment, command: Command) -> Command | None:
    """What to try when the selection disappoints."""
    if found.misses_rare_class and not found.result.evaluator.startswith("logistic"):
        return command.changing(evaluator="logistic")  # It weights the classes equally.
    if found.finding not in ("no_better_than_baseline", "worse", "slightly_worse"):
        return None
    if found.all_features > max(found.score, found.baseline + 2 * (found.error or 0)):
        return _wider_search(found, command)
    # Not even all features help this learner, so another may see what it misses.
    linear = "logistic" if found.data.classes else "linear"
    is_linear = found.result.evaluator.startswith(linear)
    return command.changing(evaluator="knn:k=5" if is_linear else linear)


def _wider_search(found: Assessment, command: Command) -> Command:
    result, flags = found.result, command.flags
    size = result.size
    if result.stopped in ("max_evaluations", "max_seconds"):
        return command.changing(**{result.stopped: 10 * (flags[result.stopped] or 1)})
    available = len(result.feature_map.units) + result.feature_map.required_size
    if flags.get("keep") and size * 2 > available:
        return command.changing(keep=4 * flags["keep"])
    more = min(2 * size, available)
    for bound in ("size", "max_size"):
        if flags.get(bound) == size:
            return command.changing(**{bound: more})
    # Features that matter only together are kept by a search that starts with them all.
    went_forward = result.states[0].size < available
    if went_forward and available <= _MOST_FOR_BACKWARD:
        return command.changing(strategy="best-first:direction=backward")
    return command.changing(min_size=more, max_size=None)
