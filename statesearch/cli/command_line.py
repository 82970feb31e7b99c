"""A `select` command as text, quoted for the shell."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from statesearch.analysis.assess.run import DEFAULT_FOLDS
from statesearch.cli.flags import SearchFlags, TableFlags

_DEFAULTS = {"outer_folds": DEFAULT_FOLDS}
_NO_EFFECT_ON_THE_ANSWER = ("journal", "progress", "n_jobs", "backend")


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
