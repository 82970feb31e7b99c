"""What came of one run, and the folder that keeps it. docs/formats.md gives its layout."""

import hashlib
import json
import math
from pathlib import Path
from typing import NamedTuple

import attrs

from statesearch.errors import DataError, FileError
from statesearch.output.files import PathLike, replacing
from statesearch.output.strict_json import json_values

FORMAT = "statesearch-benchmark-run"
VERSION = 2
_NOT_STORED = ("precision", "recall", "stability")  # They depend on more than the run.


class Place(NamedTuple):
    """Which run of a benchmark. Folds count from 0."""

    table: str
    method: str
    seed: int
    fold: int


@attrs.frozen(kw_only=True)
class Outcome:
    """What one run gave. What it lacks is NaN or None.

    Attributes:
        score: The score on the fold's held-out rows.
        own_score: The search's own score, on the training rows.
        size: How many features it chose.
        n_evaluations: The subsets that its own evaluator scored, in subsearches too.
        n_helper_evaluations: Those that its helpers scored.
        stopped: Why the search ended.
        seconds: How long choosing them took.
        metric: The name of `score`.
        own_metric: The name of `own_score`.
        judge: The spec of the learner behind `score`.
        curve: The number of evaluations at each rise of the search's best score, with that score.
        precision: The share of its features that are in the table's `truth`; 1 if it chose none.
        recall: The share of the true features that it chose.
        stability: How far the folds of its table, method and seed agree: 1 if wholly, and about 0
            if by chance. It is the index of Nogueira, Sechidis and Brown (2018).
        error: Why the run failed.
    """

    score: float = math.nan
    own_score: float = math.nan
    size: int | None = None
    n_evaluations: int | None = None
    n_helper_evaluations: int | None = None
    stopped: str | None = None
    seconds: float = math.nan
    metric: str | None = None
    own_metric: str | None = None
    judge: str | None = None
    features: tuple[str, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()
    precision: float | None = None
    recall: float | None = None
    stability: float | None = None
    error: str | None = None


_STORED = [name for name in attrs.fields_dict(Outcome) if name not in _NOT_STORED]


class Folder:
    """Outcomes by a key that holds all that they depend on, and none of the user's names."""

    def __init__(self, path: PathLike) -> None:
        self._path = Path(path)
        try:
            self._path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"cannot keep runs in {path}: {error.strerror}") from error

    def read(self, key: str) -> Outcome | None:
        """None if there is no such run, or its file is damaged: it is then run again."""
        try:
            document = json.loads(self._file(key).read_bytes())
            if (version := document["version"]) == 1:  # Of its searches, only k-NN's are asked for.
                document["own_metric"] = document["metric"] if document["curve"] else None
                document |= {"n_helper_evaluations": None, "stopped": None}
            if version <= VERSION:
                fields = {name: document[name] for name in _STORED}
                fields |= {name: float(fields[name]) for name in ("score", "own_score")}
                fields["features"] = tuple(fields["features"])
                fields["curve"] = tuple((count, float(top)) for count, top in fields["curve"])
                return Outcome(**fields)
        except (OSError, ValueError, LookupError, TypeError):
            return None
        raise DataError(
            f"{self._file(key)} has format version {version}, and this statesearch reads "
            f"version {VERSION}; upgrade statesearch"
        )

    def write(self, key: str, place: Place, outcome: Outcome) -> None:
        document = {"format": FORMAT, "version": VERSION, **place._asdict()}
        document |= {name: getattr(outcome, name) for name in _STORED}
        with replacing(self._file(key)) as scratch:
            text = json.dumps(json_values(document), allow_nan=False)
            scratch.write_text(text + "\n", encoding="utf-8")

    def _file(self, key: str) -> Path:
        return self._path / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
