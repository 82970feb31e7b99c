"""From the text of flags to the library's arguments."""

import contextlib
import csv
import os
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import attrs

from statesearch.cli.flags import SearchFlags, TableFlags
from statesearch.data.dataset import Dataset
from statesearch.data.load import load
from statesearch.engine.space.settings import FeatureKey
from statesearch.errors import FileError, OptionError, import_extra, suggest
from statesearch.output.files import suffix_of
from statesearch.output.waiting import tell
from statesearch.plugins.registry import load_from_file

_SECONDS_TO_CONNECT = 10
_MOST_NOTES = 4


def given(flags: Any) -> dict[str, Any]:
    """Those of a group of flags that have a value. With none typed, the group itself is None."""
    return attrs.asdict(flags, filter=lambda _, value: value is not None) if flags else {}


def load_keywords(flags: TableFlags | None) -> dict[str, Any]:
    """The keywords of `load`."""
    lists = {name: texts for name, texts in given(flags).items() if isinstance(texts, list)}
    return given(flags) | {name: [*chain(*map(split, texts))] for name, texts in lists.items()}


def read_table(
    source: str, flags: TableFlags | None, target: str | None = None, *, verbose: bool = True
) -> Dataset:
    """Load the table, and say what was taken from it. `target` overrides the flag."""
    keywords = load_keywords(flags)
    if target:
        keywords["target"] = target
    data = load(source, **keywords)
    for text in notes_on(data, verbose):
        tell(text)
    return data


def notes_on(data: Dataset, verbose: bool) -> list[str]:
    notes = [repr(data), *data.notices]
    notes += [f'left out "{column.name}": {column.reason}' for column in data.left_out]
    if verbose or len(notes) <= _MOST_NOTES + 1:
        return notes
    return [*notes[:_MOST_NOTES], f"--verbose prints {len(notes) - _MOST_NOTES:,} more notes"]


def search_keywords(flags: SearchFlags | None, data: Dataset) -> dict[str, Any]:
    """The keywords of `select`."""
    keywords, names = given(flags), set(data.feature_names)
    keywords.setdefault("progress", True)
    keywords.pop("backend", None)
    if "feature_groups" in keywords:
        keywords["feature_groups"] = _groups(keywords["feature_groups"], names)
        names |= keywords["feature_groups"].keys()
    for name in keywords.keys() & {"required", "excluded", "start"}:
        keywords[name] = feature_list(keywords[name], names)
    if "penalty" in keywords:
        keywords["penalty"] = _penalty(keywords["penalty"], names)
    for name in filter(keywords.get, ("accept", "feasible", "callback")):
        keywords[name] = load_from_file(keywords[name])
    return keywords


def feature_list(texts: Iterable[str], names: Collection[str]) -> list[FeatureKey]:
    """Features from lists such as `a,b,3`. A name wins over a position, and may hold a comma."""
    words = (word for text in texts for word in ([text] if text in names else split(text)))
    return [int(word) if word.isdecimal() and word not in names else word for word in words]


@contextlib.contextmanager
def workers(flags: SearchFlags | None) -> Iterator[None]:
    """Run the block's searches on the kind of worker that `--backend` names."""
    if (backend := flags.backend if flags else "processes") == "processes":
        yield
        return
    import joblib

    if backend == "threads":
        with joblib.parallel_config(backend="threading"):
            yield
        return
    if ":" not in backend:
        hint = suggest(backend, ["processes", "threads", "tcp://HOST:PORT"])
        raise OptionError(f'no backend "{backend}"; {hint}')
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(backend, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise OptionError(f"no Dask scheduler answers at {backend}: {error}") from error
    with client, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield


def check_destinations(inputs: Iterable[str | None], **outputs: str | None) -> None:
    """Refuse, before a long search, files that could not be written or would replace another."""
    taken = {_identity(path): "the input" for path in inputs if path and os.path.isfile(path)}
    for flag, path in outputs.items():
        if path is None:
            continue
        folder = Path(path).resolve().parent
        if os.path.isdir(path) or not path:
            raise FileError(f"--{flag} {path} is a folder; name a file")
        if not folder.is_dir():
            raise FileError(f"--{flag} {path}: there is no folder {Path(path).parent}")
        if not os.access(folder, os.W_OK):
            raise FileError(f"--{flag} {path}: its folder cannot be written to")
        if (other := taken.setdefault(_identity(path), f"--{flag}")) != f"--{flag}":
            raise FileError(f"--{flag} {path} would overwrite {other}; name another file")
        if flag.startswith("plot"):
            suffix_of(path, (".png", ".svg", ".pdf"), "picture")
            import_extra("matplotlib", "plot")


def _identity(path: str) -> object:
    """The same for every name of one file."""
    if not os.path.exists(path):
        return Path(path).resolve()
    status = os.stat(path)
    return status.st_dev, status.st_ino


def split(text: str) -> list[str]:
    """As in CSV, quotes keep a name with a comma whole."""
    (words,) = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [word.strip() for word in words if word.strip()]


def _groups(texts: Iterable[str], names: Collection[str]) -> dict[str, list[FeatureKey]]:
    groups: dict[str, list[FeatureKey]] = {}
    for text in texts:
        name, equals, members = text.partition("=")
        if not equals or name.strip() in groups:
            raise OptionError(f'--feature-groups takes name=a,b once for each group, not "{text}"')
        groups[name.strip()] = feature_list([members], names)
    return groups


def _penalty(text: str, names: Collection[str]) -> Any:
    items = [item.rpartition("=") for item in split(text)]
    try:
        costs = [float(cost) for _, _, cost in items]
        if not any(equals for _, equals, _ in items):
            return costs[0] if len(costs) == 1 else costs
        return dict(zip(feature_list((key for key, _, _ in items), names), costs, strict=True))
    except ValueError:
        raise OptionError(
            f'--penalty takes a number, or name=cost,name=cost, not "{text}"'
        ) from None
