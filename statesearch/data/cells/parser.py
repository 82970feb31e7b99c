"""Typing a column of text."""

import contextlib
import functools
import re

import attrs
import numpy as np
import pyarrow as pa

from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.cells import dates, numbers
from statesearch.data.cells.column import Column, are_whole, code_labels, distinct, spelled
from statesearch.data.messages import quoted, setting
from statesearch.data.origin import ReadOptions
from statesearch.data.table import Cells, Table, as_arrow, kind_of
from statesearch.errors import DataError
from statesearch.notices import Notice

_FEW = 10
_PROBE = 200
_CODE = re.compile(r" *(?:\d+-?(?:[A-Z]{1,2}|[a-d])|(?:[A-Z]{1,3}|[a-z])-?\d+) *")


@attrs.define(slots=False)
class TextParser:
    """Parses the columns of one table, whose other columns may settle what `1,234` means.

    A column that is not plain is examined as its different `texts`, which its `codes` index.
    """

    table: Table
    options: ReadOptions
    precedent: Table | None = None

    def infer(self, name: str, cells: Cells) -> Column:
        """The kind that the cells suggest."""
        in_memory, notice = self.table.in_memory, None
        if not in_memory and (plain := self._plain(cells)) is not None:
            self._refuse_lists(name, cells)
            return Column("numeric", plain)
        texts, codes = distinct(cells)
        if are_dates(texts):
            return Column("dates")
        if _are_amounts(texts) if in_memory else _have_numbers(texts):
            values, words = self._dressed(name, texts, codes)
            if not words.any():
                return Column("numeric", values[codes])
            notice = self._mixed(name, texts, codes, values, words)
        column = code_labels(name, texts, codes, (), in_memory, self.options.match_case)
        return attrs.evolve(column, notice=notice or column.notice)

    def numbers(self, name: str, cells: Cells) -> Floats:
        """Any cells as numbers; dates as seconds since 1970."""
        has_one_notation = self.table.declared.get(name, kind_of(cells)) == "numeric"
        cells = _as_text(cells)
        if (plain := (numbers.read_plain if has_one_notation else self._plain)(cells)) is not None:
            return plain
        texts, codes = distinct(cells)
        if are_dates(texts):
            return self._seconds(name, numbers.nulled(texts), codes)[codes]
        with contextlib.suppress(pa.ArrowInvalid):  # True and false
            return np.asarray(numbers.nulled(texts).cast(pa.bool_()).cast(pa.float64()))[codes]
        values, words = self._dressed(name, texts, codes)
        if words.any():
            raise self._stray_word(name, texts, codes, words)
        return values[codes]

    def _plain(self, cells: Cells) -> Floats | None:
        """The quick way, for columns of bare numbers with nothing to settle."""
        in_doubt = numbers.may_group if self.table.commas else numbers.seems_grouped
        for mark in self.options.decimal or ".,":
            if (values := numbers.read_plain(cells, mark)) is not None:
                return values if self.options.decimal or not in_doubt(cells) else None
        return None

    def _dressed(self, name: str, texts: Cells, codes: Ints) -> tuple[Floats, Mask]:
        """The value of each text, and which of them are words."""
        if (plain := self._plain(texts)) is not None:
            return plain, np.zeros(len(texts), bool)
        bare = numbers.without_units(texts)
        point, comma = (numbers.read_marked(bare, self.options.decimal or mark) for mark in ".,")
        lead = np.isnan(comma)[codes].sum() - np.isnan(point)[codes].sum()
        values, present = point if lead >= 0 else comma, np.asarray(bare.is_valid())
        words, unsure = present & np.isnan(values), present & (point != comma)
        if lead or words.any() or not unsure.any():
            return values, words
        # A lone point is a decimal point, except in the dialect made for the decimal comma.
        in_doubt = self.table.source.delimiter == ";" or numbers.has(bare, ",")
        if self._mark or not (in_doubt or numbers.seems_grouped(bare)):
            return comma if self._mark == "," else point, words
        at = codes[unsure[codes].argmax()]
        problem = f"may mean {spelled(point[at])} or {spelled(comma[at])}, and nothing in the table"
        remedy = f"set {setting('decimal', '.')} or {setting('decimal', ',')}"
        raise self._fault(name, texts, codes, at, f"{problem} settles it; {remedy}")

    def _mixed(
        self, name: str, texts: Cells, codes: Ints, values: Floats, words: Mask
    ) -> Notice | None:
        """Refuse words among numbers, unless all are labels. A close call has a notice."""
        counts, figures = np.bincount(codes), np.isfinite(values)
        word_rows, figure_rows = counts[words].sum(), counts[figures].sum()
        if figure_rows < word_rows and figures.sum() <= max(words.sum(), _FEW):
            return None
        # A word is a slip, or a remark on a measurement, unless it is one of a few levels that
        # recur (2, 3, 5more), or a code among codes (136A, A/5 21171, anything beside 007).
        graded = figures.sum() <= min(2 * _FEW, figure_rows / 2) and counts[words].max() > 1
        found = texts.filter(words).to_pylist()
        are_many = len(found) > _FEW and 9 * word_rows >= figure_rows
        coded = (are_many or all(map(_CODE.fullmatch, found))) and are_whole(values)
        if not (graded or coded or numbers.has(texts, r"^0\d")):
            raise self._stray_word(name, texts, codes, words)
        text = f"column {quoted(name)} mixes numbers with words such as {quoted(found[0])}"
        return Notice(f"{text}, so it is read as text", "mixed_column")

    def _refuse_lists(self, name: str, cells: Cells) -> None:
        """Beside columns with a decimal point, "1,2" may be two answers to one question."""
        if self.options.decimal or not self.table.commas or self.table.source.delimiter != ",":
            return
        if numbers.has(cells[:_PROBE], ",") and "." in self._marks:
            texts, codes = distinct(cells)
            at = next(at for at, text in enumerate(texts.to_pylist()) if "," in text)
            problem = "may be one number or a list, as other columns have a decimal point; "
            problem += f"name the column in {setting('numeric')} or {setting('categorical')}"
            raise self._fault(name, texts, codes, at, problem)

    def _seconds(self, name: str, texts: Cells, codes: Ints) -> Floats:
        with contextlib.suppress(pa.ArrowInvalid):  # ISO 8601 is read many times as fast.
            return np.asarray(np.divide(texts.cast(pa.timestamp("us")).cast(pa.int64()), 1e6))
        written, day_first = dates.with_colons(texts.to_pylist()), self.options.day_first
        # The user settles it; else these dates do, or those of the table that they add to.
        day_first = dates.has_day_first(written) if day_first is None else day_first
        if day_first is None and self.precedent and name in self.precedent.positions:
            earlier = _as_text(as_arrow(self.precedent.cells(name))).unique()
            day_first = dates.has_day_first(numbers.nulled(earlier).to_pylist())
        seconds = np.full(len(texts), np.nan)
        for at, text in enumerate(written):
            try:
                seconds[at] = dates.read_seconds(text, day_first) if text else np.nan
            except ValueError as error:
                raise self._fault(name, texts, codes, at, str(error)) from None
        return seconds

    @functools.cached_property
    def _mark(self) -> str | None:
        """The decimal mark on which this table's columns agree, or else the earlier table's."""
        if len(self._marks) == 1:
            return min(self._marks)
        return TextParser(self.precedent, self.options)._mark if self.precedent else None

    @functools.cached_property
    def _marks(self) -> set[str]:
        """The decimal marks of the columns that can be read in only one way."""
        marks = set()
        for cells in self.table.columns:
            if cells is not None and kind_of(cells) == "text":
                fit = numbers.fitting_marks(as_arrow(cells))
                marks.update(fit if len(fit) == 1 else [])
        return marks

    def _stray_word(self, name: str, texts: Cells, codes: Ints, words: Mask) -> DataError:
        at = codes[words[codes].argmax()]
        remedy = "correct it, empty the cell, or name the column in "
        remedy += f"{setting('categorical')} or {setting('ignore')}"
        problem = "is no number;"
        if numbers.resembles_number(texts[at].as_py()):
            problem = "is not written like the column's other numbers;"
        elif at == codes[0] and self.table.source.header:
            problem += " delete the line if it holds units or more names; else"
        return self._fault(name, texts, codes, at, f"{problem} {remedy}")

    def _fault(self, name: str, texts: Cells, codes: Ints, at: int, problem: str) -> DataError:
        """The error for the first cell that holds one of the texts."""
        place = self.table.place(int((codes == at).argmax()), name)
        return DataError(f"{place}: {quoted(texts[at])} {problem}")


def _as_text(cells: Cells) -> Cells:
    if pa.types.is_timestamp(cells.type):
        cells = cells.cast(pa.timestamp(cells.type.unit))  # In UTC
    return cells.cast(pa.string())


def _some(texts: Cells) -> list[str]:
    """The first few that are not missing."""
    return list(filter(None, numbers.nulled(texts[:_PROBE]).to_pylist()))


def are_dates(texts: Cells) -> bool:
    some = _some(texts)
    return 2 * sum(map(dates.resembles_date, some)) > len(some)


def _have_numbers(texts: Cells) -> bool:
    """Whether any has a digit, unless they are a few like 2D and 3D, whose letters are no unit."""
    some = _some(texts)
    are_codes = len(texts) <= _FEW and all(re.fullmatch(r"'?\d+[^\W\d]+", text) for text in some)
    return not are_codes and any(re.search(r"\d", text) for text in some)


def _are_amounts(texts: Cells) -> bool:
    """Whether the different strings of a frame's column are numbers that were never converted.

    A few integers are labels, and so are 007, and 1.1 beside 1.10, which numbers would not keep.
    """
    some = list(filter(numbers.resembles_number, _some(texts)))
    if any(re.match(r"0\d", text) for text in some):
        return False
    has_fractions = any(re.search(r"[.,]\d*[1-9]", text) for text in some)
    are_apart = len({re.sub(r"([.,]\d*?)0+$", r"\1", text) for text in some}) == len(some)
    return len(some) > _FEW or (has_fractions and are_apart and 2 * len(some) >= len(texts))
