"""Flags as text: in a message, in the `select` that repeats a run, or in a quicker one."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from statesearch.output.text import printable
from statesearch.output.waiting import QUICK_SECONDS

_NO_EFFECT_ON_THE_ANSWER = ("journal", "progress", "n_jobs", "backend")
_MAY_NAME_CODE = ("strategy", "evaluator", "judge", "preselect", "accept", "feasible", "callback")
# Users' text, a command, and a keyword that has its flag beside it
_AS_WRITTEN = r'"[^"]*"|(?:choose from|statesearch select) .*|\w+(?:="[^"]*"|=\S+)? \(--[^)]*\)'
# A word that is no part of a path, a spec or a call
_KEYWORD = r"(?<![\w/\\.:,-])(?<!\w\()(?P<name>\w++)(?![./]\w)=?"

Flags = Mapping[str, Any]  # By the names of `select`'s parameters; "data" is the table.


def with_flags(message: str, keywords: Collection[str]) -> str:
    """A message of the library's, with the command's flags in place of these keywords.

    A plain word such as size is taken for a keyword only before an equals sign.
    """

    def flag(found: re.Match[str]) -> str:
        is_keyword = found["name"] in keywords and re.search("[_=]", found[0])
        return "--" + found[0].replace("_", "-").replace("=", " ") if is_keyword else found[0]

    return re.sub(f"{_AS_WRITTEN}|{_KEYWORD}", flag, message)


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
