"""The journal: an append-only file of scores. docs/formats.md gives its layout."""

import base64
import contextlib
import json
import math
import os
import time
import weakref
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import portalocker

from statesearch.arrays import Floats
from statesearch.core.scorers import Details
from statesearch.core.subset import Positions
from statesearch.engine.dispatch.cache import Block, ScoreCache, Scored, digest_of
from statesearch.engine.dispatch.calls import ScoreSource
from statesearch.engine.dispatch.objective import Objective
from statesearch.engine.space.batch import Batch, Fan, Listing, key_of, key_terms
from statesearch.errors import FileError, JournalError
from statesearch.output.files import PathLike
from statesearch.output.strict_json import json_score, json_scores

FORMAT = "statesearch-journal"
VERSION = 2

_LONGEST_HEADER = 1 << 16
_CHECKSUM = len('["00000000",')
_SECONDS_BETWEEN_SYNCS = 1.0
# Other work than whole scores comes in a record with no scores, which any reader can pass over.
_NO_SCORES: dict[str, Any] = {"subsets": [], "scores": []}
_OWNERS = {"data": "other data", "n_features": "another number of features"}

_open_files: weakref.WeakSet[BinaryIO] = weakref.WeakSet()


def _close_in_child() -> None:
    """A forked child shares the lock, and would hold it after the search has ended."""
    for file in _open_files:
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)


@contextlib.contextmanager
def open_journal(
    path: PathLike, objective: Objective, calls: ScoreSource | None
) -> Iterator["Journal"]:
    """Lock, read and verify a journal, or begin one. One that is refused is left as it was.

    Two of its scores are computed again through `calls`, if that is given.
    """
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise OSError("it is not an ordinary file")
        file = Path(path).open("a+b", buffering=0)  # noqa: SIM115
    except OSError as error:
        raise FileError(f"cannot open the journal {path}: {error.strerror or error}") from error
    with file:
        _open_files.add(file)
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked as error:
            raise FileError(
                f"the journal {path} is in use by another search; wait for it, or name another file"
            ) from error
        except portalocker.LockException:
            pass  # Some network file systems have no locks.
        journal = Journal(file, str(path), objective)
        journal.resume(calls)
        try:
            yield journal
        finally:
            if not file.closed:
                journal.sync()


class _Records(ScoreCache):
    """A cache that is filled from a journal's records, and makes a record of all that is added.

    New scores are kept in memory too only where they may be asked for again.
    """

    def __init__(self, n_features: int, write: Callable[[Mapping[str, Any]], None]) -> None:
        super().__init__()
        self._terms, self._write = key_terms(n_features), write
        self._batches: list[Batch] = []  # Those that were read, with whole scores.
        self._of_tables: defaultdict[str, list[Any]] = defaultdict(list)
        self._keeps_new = False

    def add(self, batch: Batch, scores: list[float], fold: int | None = None) -> None:
        fields = ("base", "flips") if isinstance(batch, Fan) else ("subsets",)
        record = {name: getattr(batch, name) for name in fields} | {"scores": json_scores(scores)}
        self._write(record if fold is None else _NO_SCORES | {"fold": fold, "on_fold": record})
        if self._keeps_new:
            super().add(batch, scores, fold)

    def add_details(self, positions: Positions, key: int, details: Details) -> None:
        stored = {
            "subset": positions,
            "losses": _packed(details.losses),
            "error": None if details.error is None else json_score(details.error),
            "importances": _packed(details.importances),
        }
        self._write(_NO_SCORES | {"details": stored})

    def add_block(self, digest: str, survivors: Scored, extra: Any = None) -> None:
        subsets, scores = [each[0] for each in survivors], (each[1] for each in survivors)
        record = {"block": digest, "subsets": subsets, "scores": json_scores(scores)}
        self._write(record if extra is None else record | {"extra": extra})

    def for_table(self, objective: Objective) -> ScoreCache:
        envelope = _NO_SCORES | {"table": objective.identity["data"]}
        other = _Records(len(objective.names), lambda it: self._write(envelope | {"on_table": it}))
        for record in self._of_tables[envelope["table"]]:
            other._remember(record)
        return other

    def keep_in_memory(self) -> None:
        self._keeps_new = True

    def earlier(self, search: str) -> Scored:
        digest = digest_of(f"earlier {search}")
        if digest not in self.blocks:
            self.blocks[digest] = Block([], len(self._batches))
            self.add_block(digest, *self.blocks[digest])
        batches = self._batches[: self.blocks[digest].extra]
        subsets = {key: it for batch in batches for it, key in zip(batch, batch.keys, strict=True)}
        return [(positions, self.scores[key]) for key, positions in subsets.items()]

    def _remember(self, record: dict[str, Any], fold: int | None = None) -> None:
        terms, n = self._terms, len(self._terms)
        if "on_fold" in record:
            self._remember(record["on_fold"], int(record["fold"]))
        if "on_table" in record:
            self._of_tables[record["table"]].append(record["on_table"])
        if stored := record.get("details"):
            self.details[key_of(stored["subset"], n)] = Details(
                losses=_unpacked(stored["losses"]),
                error=None if stored["error"] is None else float(stored["error"]),
                importances=_unpacked(stored["importances"]),
            )
        scores = [float(score) for score in record["scores"]]
        batch: Batch
        if "base" in record:
            base, flips = tuple(record["base"]), record["flips"]
            key, sign = key_of(base, n), -1 if flips[0] in base else 1
            batch = Fan(base, sign > 0, flips, [key + sign * terms[flip] for flip in flips])
        else:
            subsets = [tuple(subset) for subset in record["subsets"]]
            batch = Listing(subsets, [key_of(subset, n) for subset in subsets])
        self.known(fold).update(zip(batch.keys, scores, strict=True))
        if "block" in record:
            survivors = list(zip(batch, scores, strict=True))
            self.blocks[record["block"]] = Block(survivors, record.get("extra"))
        if scores and fold is None:
            self._batches.append(batch)


class Journal(_Records):
    """The records' file."""

    def __init__(self, file: BinaryIO, name: str, objective: Objective) -> None:
        super().__init__(len(objective.names), self._write_record)
        self._file, self._name, self._objective = file, name, objective
        self._length = 0  # Up to the end of the last whole record.
        self._synced = time.monotonic()
        self._tolerance = 0.0

    def resume(self, calls: ScoreSource | None) -> None:
        owner = {"n_features": len(self._terms), **self._objective.identity}
        header = _encode({"format": FORMAT, "version": VERSION, **owner}) + b"\n"
        with open(self._file.fileno(), "rb", closefd=False) as lines:
            lines.seek(0)
            first = lines.readline(_LONGEST_HEADER)
            if first == header or not header.startswith(first):
                self._tolerance = self._checked_header(first, owner).get("tolerance", 0.0)
                self._length = len(first)
                self._read_records(lines)
        if calls is not None:
            self._spot_check(calls)
        self._file.truncate(self._length)
        if not self._length:
            self._append(header)

    def sync(self) -> None:
        self._synced = time.monotonic()
        with self._writing():
            os.fsync(self._file.fileno())

    def _checked_header(self, line: bytes, owner: Mapping[str, Any]) -> Mapping[str, Any]:
        try:
            header = json.loads(line)
            is_journal = header["format"] == FORMAT and line.endswith(b"\n")
        except (ValueError, KeyError, TypeError, RecursionError):
            is_journal = False
        if not is_journal:
            raise JournalError(f"{self._name} is not a statesearch journal; name another file")
        if header.get("version") not in (1, VERSION):
            raise JournalError(
                f"the journal {self._name} has format version {header.get('version')}, and this "
                f"statesearch reads versions 1 to {VERSION}; upgrade statesearch"
            )
        header = self._objective.upgraded(header)
        refusal = f"the journal {self._name} belongs to"
        if header.get("data") != owner.get("data") and header["version"] == 1:
            raise JournalError(
                f"{refusal} other data, or to this table as an earlier release loaded it; to "
                "resume it, load it with row_groups=COLUMN for the groups that were then inferred, "
                "or include=COLUMN for one now left out, or else name another file"
            )
        for field, other in _OWNERS.items():
            if header.get(field) != owner.get(field):
                raise JournalError(f"{refusal} {other}; name another file")
        if (evaluator := header.get("evaluator")) != owner.get("evaluator"):
            advice = f'evaluator="{evaluator}"'
            if "(" in advice:  # An object, which no spec can name.
                advice = "the estimator, cv and scoring that wrote it"
            advice = header.get("advice", advice)
            raise JournalError(
                f"{refusal} another evaluator; to resume it, give {advice}, or name another file"
            )
        return header

    def _read_records(self, lines: BinaryIO) -> None:
        for number, line in enumerate(lines, 2):
            body = line[_CHECKSUM:-2]
            try:
                if line != _with_checksum(body):
                    raise ValueError("wrong checksum")
                self._remember(json.loads(body))
            except (ValueError, LookupError, TypeError, zlib.error) as error:
                if not lines.read(1):
                    return  # Torn by a crash, so its scores are computed again.
                raise JournalError(
                    f"the journal {self._name} is damaged at line {number}; delete that line to "
                    "keep the rest, or name another file"
                ) from error
            self._length += len(line)

    def _spot_check(self, calls: ScoreSource) -> None:
        """A function has no identity to compare, and a plugin's code may change under its name."""
        tolerance = max(self._objective.traits.tolerance, self._tolerance)
        scores: list[float] = []
        batches = self._batches
        for positions in dict.fromkeys([batches[0].at(0), batches[-1].at(-1)] if batches else ()):
            listing = Listing([positions], [key_of(positions, len(self._terms))])
            stored = self.scores[listing.keys[0]]
            calls.score(listing, lambda _, piece: scores.extend(piece))
            # Another machine's linear algebra may differ in the last digits.
            share = max(tolerance, 1e-9)
            if not math.isclose(scores[-1], stored, rel_tol=share, abs_tol=tolerance):
                raise JournalError(
                    f"the journal {self._name} belongs to another evaluator: it holds {stored} for "
                    f"the subset {list(positions)}, which now scores {scores[-1]}; "
                    "name another file"
                )

    def _write_record(self, record: Mapping[str, Any]) -> None:
        self._append(_with_checksum(_encode(record)))
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            self.sync()

    def _append(self, line: bytes) -> None:
        with self._writing():
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        self._length += len(line)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self._length)
            raise FileError(
                f"cannot write to the journal {self._name}: {error.strerror}. "
                "The scores already in it are safe; make room, and run again to resume"
            ) from error


def _packed(values: Floats | None) -> str | None:
    """Every bit of the floats, in far less room than their digits would take."""
    if values is None:
        return None
    return base64.b64encode(zlib.compress(values.astype("<f8").tobytes(), 1)).decode()


def _unpacked(text: str | None) -> Floats | None:
    return None if text is None else np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f8")


def _encode(value: Mapping[str, Any]) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _with_checksum(body: bytes) -> bytes:
    return b'["%08x",%s]\n' % (zlib.crc32(body), body)
