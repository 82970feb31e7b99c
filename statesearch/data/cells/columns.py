"""The one step that types the cells, whichever reader they came from."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any, Literal

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from statesearch.arrays import Floats
from statesearch.data.cells import dates, labels, missing, numbers
from statesearch.data.messages import listed, quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Table
from statesearch.errors import DataError

_FEW = 10
_PROBE = 200


@attrs.frozen(eq=False)
class Column:
    """Typed cells. Missing is NaN. Dates and nested values carry no values."""

    kind: Literal["numeric", "categorical", "dates", "nested"]
    values: Floats = attrs.field(factory=lambda: np.empty(0))
    categories: tuple[str, ...] = ()
    notice: str | None = None


@attrs.frozen(eq=False)
class _Distinct:
    """A column as its distinct texts, so that each is examined once."""

    texts: Cells
    codes: NDArray[Any]

    @classmethod
    def of(cls, cells: Cells) -> "_Distinct":
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        return cls(encoded.dictionary, encoded.indices.to_numpy().astype(np.intp))

    def first_row(self, chosen: NDArray[np.bool_]) -> int:
        return int(chosen[self.codes].argmax())


@attrs.define(slots=False)
class Typist:
    """Types the columns of one table, whose other columns may settle what `1,234` means."""

    table: Table
    options: ReadOptions
    # The table of which this one is a further part.
    precedent: "Typist | None" = None

    def infer(self, name: str, cells: Cells) -> Column:
        """The kind that the cells suggest."""
        if name in self.table.nominal:
            return self.categorical(name, cells)
        if name in self.table.numeric or isinstance(cells, np.ndarray):
            return self.numeric(name, cells)
        if pa.types.is_temporal(cells.type):
            return Column("dates")
        if not is_text(cells):
            return Column("nested")
        first = cells[0].as_py() or ""
        wordy = first.isalpha() and not missing.is_missing(first)
        if not wordy and (plain := self._plain(cells)) is not None:
            self._refuse_lists(name, cells)
            return Column("numeric", plain)
        distinct = _Distinct.of(cells)
        if not any(re.search(r"\d", text or "") for text in distinct.texts[:_PROBE].to_pylist()):
            return self._coded(name, distinct.texts.to_pylist(), distinct.codes)
        if are_dates(distinct.texts):
            return Column("dates")
        if len(distinct.texts) <= _FEW and _are_codes(distinct.texts):
            return self._coded(name, distinct.texts.to_pylist(), distinct.codes)
        values, words = self._marked(name, distinct)
        if not words.any():
            return Column("numeric", values[distinct.codes])
        counts = np.bincount(distinct.codes)
        figures = np.isfinite(values)
        word_rows, figure_rows = counts[words].sum(), counts[figures].sum()
        if figure_rows < word_rows and figures.sum() <= max(words.sum(), _FEW):
            return self._coded(name, distinct.texts.to_pylist(), distinct.codes)
        # Grades such as 2, 3, 4, 5more, and codes such as ticket numbers, are not slips.
        graded = figures.sum() <= _FEW and counts[words].min() > 1 and numbers.are_whole(values)
        coded = words.sum() > _FEW and numbers.are_whole(values)
        if not (graded or coded) or 10 * word_rows < word_rows + figure_rows:
            raise self._stray_word(name, distinct, words)
        notice = (
            f"column {quoted(name)} mixes numbers with words such as "
            f"{quoted(distinct.texts[int(words.argmax())])}, so it is read as text"
        )
        return attrs.evolve(self.categorical(name, cells), notice=notice)

    def numeric(self, name: str, cells: Cells) -> Column:
        """The cells as numbers; dates as seconds since 1970."""
        if isinstance(cells, np.ndarray):
            return Column("numeric", cells.astype(np.float64))
        cells = self._as_text(name, cells)
        if (plain := self._plain(cells)) is not None:
            return Column("numeric", plain)
        distinct = _Distinct.of(cells)
        texts = missing.nulled(distinct.texts).to_pylist()
        if are_dates(distinct.texts):
            try:
                values = dates.read_seconds(texts, self._day_first(name, texts))
            except dates.DateError as error:
                row = distinct.first_row(np.arange(len(texts)) == error.index)
                raise DataError(
                    f"{self.table.place(row, name)}: {quoted(texts[error.index])} {error.problem}"
                ) from None
        elif all(text is None or text.lower() in ("true", "false") for text in texts):
            values = np.array([text and text.lower() == "true" for text in texts], np.float64)
        else:
            values, words = self._marked(name, distinct)
            if words.any():
                raise self._stray_word(name, distinct, words)
        return Column("numeric", values[distinct.codes])

    def categorical(self, name: str, cells: Cells, known: Sequence[str] = ()) -> Column:
        """The cells as codes of labels, which `known` ones lead."""
        if isinstance(cells, np.ndarray):
            levels, codes = np.unique(cells, return_inverse=True)
            spell = numbers.spelled if cells.dtype.kind == "f" else lambda value: str(int(value))
            texts = [None if level != level else spell(level) for level in levels.tolist()]
        else:
            distinct = _Distinct.of(self._as_text(name, cells))
            texts, codes = distinct.texts.to_pylist(), distinct.codes
        return self._coded(name, texts, codes, known)

    def _coded(
        self, name: str, texts: Sequence[str | None], codes: NDArray[Any], known: Sequence[str] = ()
    ) -> Column:
        declared = name in self.table.nominal
        found = labels.clean(texts, declared=declared, known=known)
        counts: dict[str, int] = collections.Counter()
        for label, count in zip(found, np.bincount(codes).tolist(), strict=True):
            if label is not None:
                counts[label] += count
        # Known labels outweigh all others, so that they keep their spelling.
        counts |= dict.fromkeys(known, len(codes) + 1)
        same = {label: label for label in counts}
        if not (declared or self.options.match_case):
            same = labels.merge_spellings(counts) | {label: label for label in known}
        categories = (*known, *labels.ordered(set(same.values()).difference(known)))
        code_of = {label: code for code, label in enumerate(categories)}
        values = np.array([np.nan if label is None else code_of[same[label]] for label in found])
        notice = None
        if merged := sorted(label for label in same if same[label] != label):
            notice = (
                f"column {quoted(name)}: took {listed(merged)} as other spellings of "
                f"{listed(sorted({same[label] for label in merged}))}; "
                f"{setting('match_case')} keeps them apart"
            )
        return Column("categorical", values.astype(np.float64).take(codes), categories, notice)

    def check_finite(self, name: str, values: Floats) -> None:
        if (infinite := np.isinf(values)).any():
            raise DataError(
                f"{self.table.place(int(infinite.argmax()), name)}: the value is infinite; "
                "replace it with a number, or leave the cell empty"
            )

    def _as_text(self, name: str, cells: Cells) -> Cells:
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp(cells.type.unit))
        elif not (is_text(cells) or pa.types.is_temporal(cells.type)):
            raise DataError(
                f"column {quoted(name)} of {self.table.name} holds {cells.type}, "
                "which is neither numbers nor labels; give each value a column of its own"
            )
        return cells.cast(pa.string())

    def _plain(self, cells: Cells) -> Floats | None:
        """The quick way, for columns of bare numbers with nothing to settle."""
        if self.options.decimal != "," and (values := numbers.read_plain(cells)) is not None:
            may_group = self.table.commas or self._semicolons
            in_doubt = numbers.reads_either_way if may_group else numbers.seems_grouped
            return values if self.options.decimal == "." or not in_doubt(cells) else None
        if self.options.decimal != "." and (values := numbers.read_plain_comma(cells)) is not None:
            return None if numbers.reads_either_way(cells) else values
        return None

    def _marked(self, name: str, distinct: _Distinct) -> tuple[Floats, NDArray[np.bool_]]:
        """The value of each distinct text, and which of them are words."""
        bare = numbers.undressed(distinct.texts)
        present = pc.is_valid(bare).to_numpy(zero_copy_only=False)
        if self.options.decimal:
            values = numbers.read_marked(bare, self.options.decimal)
            return values, present & np.isnan(values)
        point, comma = (numbers.read_marked(bare, mark) for mark in ".,")
        counts = np.bincount(distinct.codes)
        lead = counts[~np.isnan(point)].sum() - counts[~np.isnan(comma)].sum()
        values = point if lead >= 0 else comma
        words = present & np.isnan(values)
        if lead == 0 and not words.any() and (unsure := present & (point != comma)).any():
            mark = self._table_decimal or (self.precedent and self.precedent._table_decimal)
            if mark is None and (
                self._semicolons or numbers.has(bare, ",") or numbers.seems_grouped(bare)
            ):
                index = int(unsure.argmax())
                raise DataError(
                    f"{self.table.place(distinct.first_row(unsure), name)}: "
                    f"{quoted(distinct.texts[index])} may mean {numbers.spelled(point[index])} or "
                    f"{numbers.spelled(comma[index])}, and nothing in the table settles it; set "
                    f"{setting('decimal', '.')} or {setting('decimal', ',')}"
                )
            values = comma if mark == "," else point
        return values, words

    @property
    def _semicolons(self) -> bool:
        """A lone point is a decimal point, except in the dialect made for the decimal comma."""
        return self.table.details.get("delimiter") == ";"

    def _refuse_lists(self, name: str, cells: Cells) -> None:
        """Beside columns with a decimal point, "1,2" may be two answers to one question."""
        if (
            self.options.decimal
            or not self.table.commas
            or self.table.details.get("delimiter") != ","
        ):
            return
        text = next((text for text in cells[:_PROBE].to_pylist() if "," in (text or "")), None)
        if text and "." in self._marks:
            raise DataError(
                f"{self.table.place(pc.index(cells, text).as_py(), name)}: {quoted(text)} may be "
                "one number or a list, as other columns have a decimal point; name the column in "
                f"{setting('numeric')} or {setting('categorical')}"
            )

    def _day_first(self, name: str, texts: Sequence[str | None]) -> bool | None:
        """As the user has set it; else as these dates have it, or the table that they add to."""
        if self.options.day_first is not None:
            return self.options.day_first
        own, whole = dates.has_day_first(texts), self.precedent and self.precedent.table
        if own is None and whole and name in whole.names and is_text(cells := whole.cells(name)):
            return dates.has_day_first(missing.nulled(pc.unique(cells)).to_pylist())
        return own

    @property
    def _table_decimal(self) -> str | None:
        """The decimal mark, if the columns that can be read in only one way agree on it."""
        return min(self._marks) if len(self._marks) == 1 else None

    @functools.cached_property
    def _marks(self) -> set[str]:
        marks: set[str] = set()
        for cells in filter(is_text, self.table.columns):
            if numbers.read_plain(cells) is not None:
                if "." not in marks and numbers.has(cells, "."):
                    marks.update([] if numbers.reads_either_way(cells) else ".")
            elif numbers.read_plain_comma(cells) is not None:
                marks.update([] if numbers.reads_either_way(cells) else ",")
            else:
                bare = pc.drop_null(numbers.undressed(pc.unique(cells)))
                fit = [m for m in ".," if not np.isnan(numbers.read_marked(bare, m)).any()]
                marks.update(fit if len(fit) == 1 else [])
        return marks

    def _stray_word(self, name: str, distinct: _Distinct, words: NDArray[np.bool_]) -> DataError:
        row = distinct.first_row(words)
        text = distinct.texts[int(distinct.codes[row])].as_py()
        remedy = "correct it, empty the cell, or name the column in "
        remedy += f"{setting('categorical')} or {setting('ignore')}"
        if numbers.resembles_number(text):
            problem = "is not written like the column's other numbers"
        else:
            problem = "is no number"
            if row == 0 and self.table.details.get("header"):
                remedy = f"delete the line if it holds units or more names; else {remedy}"
        return DataError(f"{self.table.place(row, name)}: {quoted(text)} {problem}; {remedy}")


def _are_codes(texts: Cells) -> bool:
    """Like 2D and 3D, or 4G and 5G, whose letters are no unit."""
    some = pc.drop_null(missing.nulled(texts)).to_pylist()
    return all(re.fullmatch(r"\d+[^\W\d]+", text) for text in some)


def is_text(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and pa.types.is_string(cells.type)


def blank(cells: Cells) -> NDArray[np.bool_]:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells)
    empty = (
        pc.equal(pc.utf8_trim(cells, missing.SPACES), "") if is_text(cells) else pc.is_null(cells)
    )
    return np.asarray(pc.fill_null(empty, True).to_numpy(zero_copy_only=False))


def is_empty(cells: Cells) -> bool:
    return bool(blank(cells[:8]).all() and blank(cells).all())


def are_dates(texts: Cells) -> bool:
    some = pc.drop_null(missing.nulled(texts[:_PROBE])).to_pylist()
    return 2 * sum(map(dates.resembles_date, some)) > len(some)
