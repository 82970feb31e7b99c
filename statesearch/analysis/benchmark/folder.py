"""A benchmark's folder: a file for each finished run. docs/formats.md gives its layout."""

import hashlib
import json
from pathlib import Path

import attrs

from statesearch.analysis.benchmark.outcome import Outcome, Place
from statesearch.errors import DataError, FileError
from statesearch.output.files import PathLike, replacing
from statesearch.output.strict_json import json_values

FORMAT = "statesearch-benchmark-run"
VERSION = 1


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
            if (version := document["version"]) == VERSION:
                fields = {name: document[name] for name in attrs.fields_dict(Outcome)}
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
        with replacing(self._file(key)) as scratch:
            text = json.dumps(json_values(document | attrs.asdict(outcome)), allow_nan=False)
            scratch.write_text(text + "\n", encoding="utf-8")

    def _file(self, key: str) -> Path:
        return self._path / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.json"
