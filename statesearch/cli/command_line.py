"""A `select` command as text: the one that repeats a run, or a quicker one."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from statesearch.engine.progress import QUICK_SECONDS
from statesearch.output.text import printable

_NO_EFFECT_ON_THE_ANSWER = ("journal", "progress", "n_jobs", "backend")
_MAY_NAME_CODE = ("strategy", "evaluator", "judge", "preselect", "accept", "feasible", "callback")

Flags = Mapping[str, Any]  # By the names of `select`'s parameters; "data" is the table.


def spelled(flags: Flags) -> str:
    words = ["statesearch", "select", flags["data"]]
    for name, value in flags.items():
        flag = name.replace("_", "-")
        if value is None or name in ("data", *_NO_EFFECT_ON_THE_ANSWER):
            continue
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            for each in map(str, value if isinstance(value, list) else [value]):
                words += [f"--{flag}={each}"] if each.startswith("-") else [f"--{flag}", each]
    return " ".join(map(_quoted, words))


def without_folders(flags: Flags) -> Flags:
    """For others to read. A file keeps a folder only where that tells it from a namesake."""
    paths = {name: flags[name] for name in ("data", "test") if flags.get(name)}
    for name in _MAY_NAME_CODE:
        if code := re.match(r".*\.py(?=:)", flags.get(name) or ""):
            paths[name] = code[0]
    parts = {name: Path(os.path.abspath(path)).parts for name, path in paths.items()}
    changed = dict(flags)
    for name, own in parts.items():
        depth = 1
        while any(other != own and other[-depth:] == own[-depth:] for other in parts.values()):
            depth += 1
        changed[name] = "/".join(own[-depth:]) + flags[name].removeprefix(paths[name])
    return changed


def quicker(flags: Flags) -> str:
    """With a budget; if that gave no answer, with the default, which samples; or with more time."""
    seconds, named = flags.get("max_seconds"), ("strategy", "evaluator", "preselect", "keep")
    if seconds is not None and any(map(flags.get, named)):
        return spelled({**flags, **dict.fromkeys(named)})
    return spelled({**flags, "max_seconds": max(10 * (seconds or 0), QUICK_SECONDS)})


def _quoted(word: str) -> str:
    """What cannot be shown is given by its bytes, in the $'...' that bash and zsh read."""
    if printable(word) == word:
        return shlex.quote(word)
    escaped = os.fsencode(word).decode("latin-1").encode("unicode_escape").decode()
    return "$'" + escaped.replace("'", r"\'") + "'"
