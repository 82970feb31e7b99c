"""Typing a column of text, or of one of Arrow's types."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from statesearch.arrays import Floats, Ints
from statesearch.data.cells import dates, missing, numbers
from statesearch.data.cells.column import Column, are_whole, code_exactly, code_spellings, spelled
from statesearch.data.messages import quoted, setting
from statesearch.data.options import ReadOptions
from statesearch.data.table import Cells, Table, as_arrow, is_text
from statesearch.errors import DataError
from statesearch.notices import Notice

_FEW = 10
_PROBE = 200
_CODE = re.compile(r" *(?:\d+-?(?:[A-Z]{1,2}|[a-d])|(?:[A-Z]{1,3}|[a-z])-?\d+) *")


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
class TextParser:
    """Parses the columns of one table, whose other columns may settle what `1,234` means."""

    table: Table
    options: ReadOptions
    precedent: Callable[[], Table] | None = None

    def infer(self, name: str, cells: Cells) -> Column:
        """The kind that the cells suggest."""
        if pa.types.is_temporal(cells.type):
            return Column("dates")
        if _are_numbers(cells) or pa.types.is_decimal(cells.type):
            return Column("numeric", self.numbers(name, cells))
        if pa.types.is_boolean(cells.type):
            cells = cells.cast(pa.string())
        if not is_text(cells):
            return Column("nested")
        if self.table.in_memory:
            distinct = _Distinct.of(cells)
            if not are_dates(distinct.texts) and not _are_amounts(distinct.texts):
                return self._labels(name, distinct)
        first = cells[0].as_py() or ""
        wordy = first.isalpha() and not missing.is_missing(first)
        if not wordy and (plain := self._plain(name, cells)) is not None:
            self._refuse_lists(name, cells)
            return Column("numeric", plain)
        distinct = _Distinct.of(cells)
        if not any(re.search(r"\d", text or "") for text in distinct.texts[:_PROBE].to_pylist()):
            return self._labels(name, distinct)
        if are_dates(distinct.texts):
            return Column("dates")
        if len(distinct.texts) <= _FEW and _are_codes(distinct.texts):
            return self._labels(name, distinct)
        values, words = self._marked(name, distinct)
        if not words.any():
            return Column("numeric", values[distinct.codes])
        counts = np.bincount(distinct.codes)
        figures = np.isfinite(values)
        word_rows, figure_rows = counts[words].sum(), counts[figures].sum()
        if figure_rows < word_rows and figures.sum() <= max(words.sum(), _FEW):
            return self._labels(name, distinct)
        # A word is a slip, or a remark on a measurement, unless it is one of a few levels that
        # recur (2, 3, 5more), or a code among codes (136A, A/5 21171, anything beside 007).
        graded = figures.sum() <= min(2 * _FEW, figure_rows / 2) and counts[words].max() > 1
        texts = distinct.texts.filter(words).to_pylist()
        coded = all(map(_CODE.fullmatch, texts)) or (
            len(texts) > _FEW and 9 * word_rows >= figure_rows
        )
        padded = pc.any(pc.match_substring_regex(distinct.texts, r"^0\d")).as_py()
        if not (graded or padded or (coded and are_whole(values))):
            raise self._stray_word(name, distinct, words)
        notice = (
            f"column {quoted(name)} mixes numbers with words such as "
            f"{quoted(distinct.texts[int(words.argmax())])}, so it is read as text"
        )
        return attrs.evolve(self._labels(name, distinct), notice=Notice(notice, "mixed_column"))

    def numbers(self, name: str, cells: Cells) -> Floats:
        """The cells as numbers; dates as seconds since 1970."""
        if _are_numbers(cells):
            return np.asarray(cells.to_numpy(zero_copy_only=False), np.float64)
        cells = self._as_text(name, cells)
        if (plain := self._plain(name, cells)) is not None:
            return plain
        if are_dates(cells):
            with contextlib.suppress(pa.ArrowInvalid):  # ISO 8601 is read many times as fast.
                moments = numbers.nulled(cells).cast(pa.timestamp("us")).cast(pa.int64())
                return np.asarray(moments.to_numpy(zero_copy_only=False) / 1e6)
        distinct = _Distinct.of(cells)
        texts = numbers.nulled(distinct.texts).to_pylist()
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
        return np.asarray(values[distinct.codes])

    def distinct(self, name: str, cells: Cells) -> tuple[list[str | None], Ints]:
        """The different cells as text, and for each row the position of its own."""
        distinct = _Distinct.of(cells if _are_numbers(cells) else self._as_text(name, cells))
        texts = distinct.texts.to_pylist()
        if _are_numbers(cells):
            spell: Any = spelled if pa.types.is_floating(cells.type) else str
            texts = [None if value is None or value != value else spell(value) for value in texts]
        return texts, distinct.codes

    def _labels(self, name: str, distinct: _Distinct) -> Column:
        texts = distinct.texts.to_pylist()
        if self.table.in_memory:
            return code_exactly(texts, distinct.codes, ())
        return code_spellings(name, texts, distinct.codes, (), self.options.match_case)

    def _as_text(self, name: str, cells: Cells) -> Cells:
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp(cells.type.unit))
        elif pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
            raise DataError(
                f"column {quoted(name)} of {self.table.name} holds {cells.type}, "
                "which is neither numbers nor labels; give each value a column of its own"
            )
        return cells.cast(pa.string())

    def _plain(self, name: str, cells: Cells) -> Floats | None:
        """The quick way, for columns of bare numbers with nothing to settle."""
        if self.table.declared.get(name) == "numeric":  # A format with types has one notation.
            return numbers.read_plain(cells)
        if self.options.decimal != "," and (values := numbers.read_plain(cells)) is not None:
            may_group = self.table.commas or self._semicolons
            in_doubt = numbers.reads_either_way if may_group else numbers.seems_grouped
            return values if self.options.decimal == "." or not in_doubt(cells) else None
        if self.options.decimal != "." and (values := numbers.read_plain_comma(cells)) is not None:
            return None if numbers.reads_either_way(cells) else values
        return None

    def _marked(self, name: str, distinct: _Distinct) -> tuple[Floats, NDArray[np.bool_]]:
        """The value of each distinct text, and which of them are words."""
        bare = numbers.without_units(distinct.texts)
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
            # The columns that can be read in only one way settle it, if they agree.
            marks = self._marks if len(self._marks) == 1 else (self._earlier or self)._marks
            mark = min(marks) if len(marks) == 1 else None
            if mark is None and (
                self._semicolons or numbers.has(bare, ",") or numbers.seems_grouped(bare)
            ):
                index = int(unsure.argmax())
                raise DataError(
                    f"{self.table.place(distinct.first_row(unsure), name)}: "
                    f"{quoted(distinct.texts[index])} may mean {spelled(point[index])} or "
                    f"{spelled(comma[index])}, and nothing in the table settles it; set "
                    f"{setting('decimal', '.')} or {setting('decimal', ',')}"
                )
            values = comma if mark == "," else point
        return values, words

    @property
    def _semicolons(self) -> bool:
        """A lone point is a decimal point, except in the dialect made for the decimal comma."""
        return self.table.source.delimiter == ";"

    def _refuse_lists(self, name: str, cells: Cells) -> None:
        """Beside columns with a decimal point, "1,2" may be two answers to one question."""
        if self.options.decimal or not self.table.commas or self.table.source.delimiter != ",":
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
        own = dates.has_day_first(texts)
        if own is not None or self._earlier is None or name not in self._earlier.table.names:
            return own
        cells = self._as_text(name, as_arrow(self._earlier.table.cells(name)))
        return dates.has_day_first(numbers.nulled(pc.unique(cells)).to_pylist())

    @functools.cached_property
    def _earlier(self) -> "TextParser | None":
        return TextParser(self.precedent(), self.options) if self.precedent else None

    @functools.cached_property
    def _marks(self) -> set[str]:
        marks: set[str] = set()
        for cells in map(as_arrow, filter(is_text, self.table.columns)):
            if numbers.read_plain(cells) is not None:
                if "." not in marks and numbers.has(cells, "."):
                    marks.update([] if numbers.reads_either_way(cells) else ".")
            elif numbers.read_plain_comma(cells) is not None:
                marks.update([] if numbers.reads_either_way(cells) else ",")
            else:
                bare = pc.drop_null(numbers.without_units(pc.unique(cells)))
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
            if row == 0 and self.table.source.header:
                remedy = f"delete the line if it holds units or more names; else {remedy}"
        return DataError(f"{self.table.place(row, name)}: {quoted(text)} {problem}; {remedy}")


def _are_codes(texts: Cells) -> bool:
    """Like 2D and 3D, or '80s and '90s, whose letters are no unit."""
    some = pc.drop_null(numbers.nulled(texts)).to_pylist()
    return all(re.fullmatch(r"'?\d+[^\W\d]+", text) for text in some)


def _are_numbers(cells: Cells) -> bool:
    return bool(pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type))


def _are_amounts(texts: Cells) -> bool:
    """Whether the different strings of a frame's column are numbers that were never converted.

    A few integers are labels, and so are 007, and 1.1 beside 1.10, which numbers would not keep.
    """
    some = [text for text in texts[:_PROBE].to_pylist() if text and numbers.resembles_number(text)]
    if any(re.match(r"\s*0\d", text) for text in some):
        return False
    has_fractions = any(re.search(r"[.,]\d*[1-9]", text) for text in some)
    are_apart = len({re.sub(r"([.,]\d*?)0+$", r"\1", text) for text in some}) == len(some)
    return len(some) > _FEW or (has_fractions and are_apart and 2 * len(some) >= len(texts))


def are_dates(texts: Cells) -> bool:
    some = pc.drop_null(numbers.nulled(texts[:_PROBE])).to_pylist()
    return 2 * sum(map(dates.resembles_date, some)) > len(some)
